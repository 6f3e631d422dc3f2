import math

import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.storages.journal import JournalFileBackend

import boxwise as bw
from boxwise.sheets.sources import read_earlier_results

optuna.logging.set_verbosity(optuna.logging.ERROR)

UNIT = FloatDistribution(0, 1)


def storage_at(path):
    return (
        f"sqlite:///{path}" if path.suffix == ".db" else optuna.storages.JournalStorage(JournalFileBackend(str(path)))
    )


def training(trial):
    lr = trial.suggest_float("lr", 1e-5, 1e-1, log=True)
    if trial.number == 3:
        raise ValueError
    if trial.suggest_categorical("opt", ["adam", "sgd", None]) == "sgd":
        trial.suggest_int("warm_up", 0, 100, step=10)
    trial.set_user_attr("dollars", trial.number)
    for step in range(3):
        trial.report(lr + 2 - step, step)
        if trial.number == 5:
            raise optuna.TrialPruned
    return math.inf if trial.number == 7 else lr


def tuned(storage=None, **settings):
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(0), **settings)
    study.optimize(training, n_trials=12, catch=ValueError)
    study.ask()
    return study


def made(*trials, **settings):
    study = optuna.create_study(**settings)
    study.add_trials(trials)
    return study


@pytest.mark.parametrize("name", [None, "a b#.db", "o.log"])
def test_a_study_is_read_whole_and_left_as_it_is(name, tmp_path):
    theirs = tuned(name and storage_at(tmp_path / name))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    imported = bw.import_trials(source := tmp_path / name if name else theirs)
    study, ran = imported.study, [trial for trial in theirs.trials[:12] if trial.number != 3]
    assert study.history.space.parameters == {
        "lr": bw.Float(1e-5, 1e-1, log=True),
        "opt": bw.Choice(["adam", "sgd", None]),
        "warm_up": bw.Int(0, 100, step=10, when={"opt": ["sgd"]}),
    }
    assert [trial.params for trial in study.trials] == [trial.params for trial in ran]
    assert [trial.cost for trial in study.trials] == [trial.duration.total_seconds() for trial in ran]
    assert [list(trial.curve) for trial in study.trials] == [list(one.intermediate_values.values()) for one in ran]
    assert [study.trials[number].state for number in (4, 6)] == ["lost", "failed"]
    assert (study.best.value, study.best.notes, study.spent) == (theirs.best_value, theirs.best_trial.user_attrs, 0)
    assert "trial 3, 12, with no result" in str(imported)
    assert bw.import_trials(source, study).added == []
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert study.ask().state == "pending"


def test_earlier_results_come_in_their_own_space(tmp_path):
    (path := tmp_path / "a.csv").write_text("lr,other,loss\n5,1.5,0.1\n7,2.5,0.2\n")
    results = read_earlier_results(path, ["lr", "depth"], "loss", "minimize")
    assert [(trial.params, trial.value) for trial in results.trials] == [({"lr": 5}, 0.1), ({"lr": 7}, 0.2)]
    assert (
        read_earlier_results(tuned(direction="maximize"), ["x"], "loss", "minimize").definition.direction == "maximize"
    )
