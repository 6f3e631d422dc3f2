import importlib
import math
import pickle
import sys
import threading
import time
from datetime import datetime, timedelta

import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.samplers import RandomSampler
from optuna.trial import TrialState, create_trial

import boxwise as bw
from boxwise.integrations.optuna import BoxwisePruner, BoxwiseSampler, BoxwiseStopper

optuna.logging.set_verbosity(optuna.logging.ERROR)

UNIT = {"x": FloatDistribution(0, 1), "y": FloatDistribution(0, 1)}


def bowl(trial):
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    trial.set_user_attr("cost", price(trial.params))
    return (x - 0.3) ** 2 + (y - 0.7) ** 2


def price(params):
    return 1 + 4 * params["x"]


def training(trial):
    """Sixteen steps at a cost of 1 each, on a curve whose order shows early."""
    final = (trial.suggest_float("x", 0, 1) - 0.3) ** 2 + (trial.suggest_float("y", 0, 1) - 0.7) ** 2
    for step in range(1, 17):
        trial.report(final + 1 / step, step)
        trial.set_user_attr("cost", step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return final + 1 / 16


def create(storage=None, pruner=None, direction=None, **terms):
    sampler = BoxwiseSampler(**{"seed": 0} | terms)
    return optuna.create_study(
        sampler=sampler, storage=storage, pruner=pruner, direction=direction, study_name="s", load_if_exists=True
    )


def paid(study):
    return sum(trial.user_attrs.get("cost", 0) for trial in study.trials)


def inside(study):
    return study.sampler.as_boxwise(study)


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_finds_the_optimum_and_a_seed_repeats_the_search(direction, sign):
    first, again = create(direction=direction), create(direction=direction)
    for study in (first, again):
        study.optimize(lambda trial: sign * bowl(trial), n_trials=20)
    assert abs(first.best_value) < 1e-3
    assert [trial.params for trial in first.trials] == [trial.params for trial in again.trials]


def test_from_the_same_history_it_suggests_what_a_native_study_does():
    study, native = create(budget=200), bw.Study({"x": bw.Float(0, 1), "y": bw.Float(0, 1)}, budget=200, seed=0)
    study.add_trial(create_trial(params={"x": 0.5, "y": 0.5}, distributions=UNIT, value=0.08, user_attrs={"cost": 3}))
    native.add({"x": 0.5, "y": 0.5}, 0.08, cost=3)
    study.optimize(bowl, n_trials=15)
    for trial in study.trials[1:]:
        asked = native.ask()
        assert asked.params == trial.params
        native.tell(asked, trial.value, trial.user_attrs["cost"])


@pytest.mark.parametrize("cost", [None, "cost", price])
def test_a_budget_ends_optimize_with_no_callback(cost):
    study = create(budget=50, cost=cost)
    study.optimize(bowl, n_trials=200)
    assert 45 < paid(study) <= 50
    assert inside(study).spent == pytest.approx(paid(study))
    assert study.sampler.stop_reason.kind == "budget"
    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE}


def test_a_duration_counts_seconds_and_ignores_an_attribute_called_cost():
    study = create(budget="1h")
    study.optimize(lambda trial: time.sleep(0.01) or bowl(trial), n_trials=4)
    costs = [trial.cost for trial in inside(study).trials if trial.state == "complete"]
    for cost, trial in zip(costs, study.trials, strict=True):
        assert 0.01 <= cost < trial.duration.total_seconds()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": "dollars"}, r"set_user_attr\('dollars'"),
        ({"cost": lambda params: params["z"]}, "cost function needs 'z'"),
        ({"pruner": BoxwisePruner(lambda params: params["z"])}, "steps function needs 'z'"),
    ],
)
def test_a_missing_cost_is_named_and_the_result_is_kept(options, message):
    study = create(budget=10, **options)
    with pytest.raises(bw.InputError, match=message):
        study.optimize(bowl, n_trials=3)
    assert study.trials[0].state == TrialState.COMPLETE


def test_a_resumed_study_keeps_its_spend_and_runs_nothing_past_the_budget(db):
    create(f"sqlite:///{db}", budget=30).optimize(bowl, n_trials=4)
    study = create(f"sqlite:///{db}", budget=30)
    study.optimize(bowl, n_trials=100)
    spent = paid(study)
    assert 25 < spent <= 30
    assert len({tuple(trial.params.values()) for trial in study.trials}) == len(study.trials)
    study = create(f"sqlite:///{db}", budget=spent)
    study.optimize(bowl, n_trials=100)
    assert paid(study) == spent
    study = create(f"sqlite:///{db}", budget=45)
    study.optimize(bowl, n_trials=100)
    assert 40 < paid(study) <= 45


def test_the_downtime_of_a_killed_trial_is_not_charged():
    storage = optuna.storages.InMemoryStorage()
    study = create(storage, budget="1h")
    study.optimize(bowl, n_trials=3)
    killed = study.ask(UNIT)
    storage.get_trial(killed._trial_id).datetime_start = datetime.now() - timedelta(days=1)
    storage.set_trial_state_values(killed._trial_id, TrialState.FAIL)  # as a heartbeat does
    resumed = inside(create(storage, budget="1h"))
    assert resumed.spent < 600
    assert resumed.trials[-1].state == "lost"


def test_a_pickled_study_goes_on():
    study = create(budget=40, pruner=BoxwisePruner())
    study.optimize(bowl, n_trials=5)
    copy = pickle.loads(pickle.dumps(study))
    copy.optimize(bowl, n_trials=100)
    assert 35 < paid(copy) <= 40


def test_one_sampler_serves_one_study_after_another():
    sampler = BoxwiseSampler(budget=20, seed=0)
    for _ in range(2):
        study = optuna.create_study(sampler=sampler)
        study.optimize(bowl, n_trials=100)
        assert 15 < paid(study) <= 20


def test_conditions_are_learned_from_the_trials():
    def objective(trial):
        if trial.suggest_categorical("model", ["linear", "net"]) == "linear":
            return 1 + trial.suggest_float("alpha", 1e-3, 1, log=True)
        layers = trial.suggest_int("layers", 1, 3)
        return sum((trial.suggest_float(f"width{i}", 0, 1) - 0.2) ** 2 for i in range(layers)) + 0.5 / layers

    study = create(budget=60, cost=lambda params: params["layers"] if params["model"] == "net" else 1)
    study.optimize(objective, n_trials=100)
    conditions = {name: parameter.when for name, parameter in inside(study).history.space.parameters.items()}
    assert conditions["alpha"] == {"model": ["linear"]}
    assert conditions["width0"] == {"model": ["net"]}
    assert conditions["width2"] == {"layers": [3]}
    assert study.best_value < 0.3
    assert sum(trial.params.get("layers", 1) for trial in study.trials) == pytest.approx(inside(study).spent)


def test_a_condition_on_a_float_and_a_new_parameter_are_searched_too():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return (x - 0.8) ** 2 + ((trial.suggest_float("z", 0, 1) - 0.1) ** 2 if x > 0.5 else 0.5)

    study = create()
    study.optimize(lambda trial: 1 + bowl(trial), n_trials=5)
    study.optimize(objective, n_trials=35)
    assert study.best_value < 0.01


def test_a_range_that_depends_on_another_parameter_is_searched_by_position():
    def objective(trial):
        top = trial.suggest_float("top", 1, 100)
        return (top / 100 - 0.5) ** 2 + (trial.suggest_float("part", 0, top) / top - 0.9) ** 2

    study = create()
    study.optimize(objective, n_trials=10)
    mirror = inside(study)
    study.optimize(objective, n_trials=15)
    assert inside(study) is mirror
    assert study.best_value < 1e-3


def test_a_range_that_is_moved_keeps_the_history_and_its_cost():
    def objective(trial, low, high):
        trial.set_user_attr("cost", 1)
        return (trial.suggest_float("x", low, high) - 12) ** 2

    study = create(budget=22)
    study.optimize(lambda trial: objective(trial, 0, 10), n_trials=10)
    study.optimize(lambda trial: objective(trial, 8, 20), n_trials=100)
    assert len(study.trials) == 22
    assert sum(trial.state == "complete" for trial in inside(study).trials) == 22
    assert study.best_value < 0.1


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_any_choices_work_and_none_is_repeated_until_all_are_tried():
    choices = [None, True, "a", math.nan, (1, 2), min]
    study = create()
    study.optimize(lambda trial: len(str(trial.suggest_categorical("c", choices))), n_trials=8)
    assert len({str(trial.params["c"]) for trial in study.trials[:6]}) == 6


@pytest.mark.filterwarnings("ignore:Fixed parameter")
def test_enqueued_values_are_run_and_learned_from():
    study = create(budget=80)
    study.optimize(bowl, n_trials=12)
    for params in ({"x": 0.9}, {"x": 0.31, "y": 0.71}, {"x": 1.5, "y": 0.5}):
        study.enqueue_trial(params)
    study.optimize(bowl, n_trials=100)
    assert study.trials[12].params == {"x": 0.9, "y": pytest.approx(0.7, abs=0.3)}
    learned = [trial.params for trial in inside(study).trials if trial.state == "complete"]
    assert learned == [trial.params for trial in study.trials]
    assert 75 < paid(study) <= 80


@pytest.mark.parametrize("failure", [RuntimeError, optuna.TrialPruned, math.nan, math.inf])
def test_failures_are_charged_and_avoided(failure):
    def objective(trial):
        value = bowl(trial)
        if trial.params["y"] > 0.4:
            return value
        if isinstance(failure, float):
            return failure
        raise failure

    study = create(budget=70)
    study.enqueue_trial({"x": 0.5, "y": 0.1})
    study.optimize(objective, n_trials=100, catch=RuntimeError)
    assert inside(study).spent == pytest.approx(paid(study))
    assert inside(study).trials[0].state == "failed"
    assert sum(trial.params["y"] <= 0.4 for trial in study.trials) < len(study.trials) / 4
    assert study.best_value < 0.01


def test_constraints_steer_the_search():
    def objective(trial):
        value = bowl(trial)
        trial.set_constraint("x", 0.6 - trial.params["x"])
        return value

    study = create()
    study.optimize(objective, n_trials=30)
    assert 0.6 <= study.best_params["x"] < 0.65


def test_threads_share_a_budget_and_never_a_point():
    together = threading.Barrier(3, timeout=60)

    def objective(trial):
        value = bowl(trial)
        if trial.number < 6:
            together.wait()
        return value

    study = create(budget=80, cost=price)
    study.optimize(objective, n_trials=200, n_jobs=3)
    ran = [tuple(trial.params.values()) for trial in study.trials if trial.params]
    assert len(set(ran)) == len(ran)
    assert 65 < paid(study) <= 80


def test_workers_with_one_seed_see_each_others_plans():
    storage = optuna.storages.InMemoryStorage()
    one, other = create(storage), create(storage)
    one.optimize(bowl, n_trials=8)
    first, second = one.ask(), other.ask()
    first.suggest_float("x", 0, 1)
    bowl(second)
    bowl(first)
    assert first.params != second.params
    assert [trial.params for trial in inside(other).trials if trial.state == "pending"] == [first.params, second.params]


@pytest.mark.parametrize("has_ended", [False, True])
def test_workers_that_choose_at_the_same_moment_do_not_run_the_same_point(has_ended):
    storage = optuna.storages.InMemoryStorage()
    create(storage).optimize(bowl, n_trials=8)
    one, other = create(storage), create(storage)
    first, second = one.ask(), other.ask()
    frozen = storage.get_trial(second._trial_id)
    space = other.sampler.infer_relative_search_space(other, frozen)
    value = bowl(first)
    if has_ended:
        one.tell(first, value)
    assert other.sampler.sample_relative(other, frozen, space) != first.params


@pytest.mark.slow
def test_processes_share_one_storage_and_one_budget(db, python):
    code = f"""
import optuna, multiprocessing
from boxwise.integrations.optuna import BoxwiseSampler
def work():
    study = optuna.load_study(study_name="s", storage="sqlite:///{db}", sampler=BoxwiseSampler(
        seed=0, budget=40, cost=lambda params: 1))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1) ** 2 + trial.suggest_int("n", 0, 50), n_trials=100)
if __name__ == "__main__":
    workers = [multiprocessing.Process(target=work) for _ in range(3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    assert [worker.exitcode for worker in workers] == [0] * 3
"""
    study, script = create(f"sqlite:///{db}"), db.with_name("workers.py")
    script.write_text(code)
    result = python(script)
    assert result.returncode == 0, result.stderr
    ran = [tuple(trial.params.values()) for trial in study.trials if trial.state == TrialState.COMPLETE]
    assert len(set(ran)) == len(ran)
    assert 38 <= len(ran) <= 42


def test_a_trial_reads_only_what_has_changed(monkeypatch):
    storage, reads = optuna.storages.InMemoryStorage(), []
    study = create(storage)
    study.optimize(bowl, n_trials=20)
    mirror, get_all, get_one = inside(study), storage.get_all_trials, storage.get_trial
    monkeypatch.setattr(storage, "get_trial", lambda number: reads.append(number) or get_one(number))
    monkeypatch.setattr(
        storage, "get_all_trials", lambda *a, **k: (got := get_all(*a, **k), reads.extend(t.number for t in got))[0]
    )
    study.sampler.infer_relative_search_space(study, get_one(19))
    study.tell(study.ask(UNIT), 1.0)
    assert set(reads) == {20}
    assert inside(study) is mirror


@pytest.mark.parametrize(
    "pruner", [optuna.pruners.PercentilePruner(10, 2), optuna.pruners.HyperbandPruner(1, 16)], ids=type
)
def test_trials_that_another_pruner_ends_are_charged_and_learned_from(pruner):
    study = create(pruner=pruner, budget=300)
    study.optimize(training, n_trials=300)
    pruned = study.get_trials(states=[TrialState.PRUNED])
    assert inside(study).spent == paid(study)
    assert 280 <= paid(study) <= 300
    assert sum(trial.state == "paused" for trial in inside(study).trials) == len(pruned) > 0


@pytest.mark.parametrize("steps", [None, *(pytest.param(one, marks=pytest.mark.slow) for one in (16, lambda _: 16))])
def test_the_pruner_fits_more_trials_into_a_budget(steps):
    study = create(pruner=BoxwisePruner(steps), budget=200)
    study.optimize(training, n_trials=300)
    assert inside(study).spent == paid(study) <= 200
    assert len(study.trials) > 1.5 * 200 / 16
    assert study.best_value < 1 / 16 + 0.01


def test_the_pruner_works_with_another_sampler():
    study = optuna.create_study(sampler=RandomSampler(0), pruner=BoxwisePruner())
    study.optimize(training, n_trials=25)
    finals = [(trial.params["x"] - 0.3) ** 2 + (trial.params["y"] - 0.7) ** 2 for trial in study.trials]
    assert paid(study) < 0.6 * 25 * 16
    assert study.best_trial.number == finals.index(min(finals))


def test_the_callback_stops_any_sampler_on_a_budget_or_a_price():
    study, stopper = optuna.create_study(sampler=RandomSampler(0)), BoxwiseStopper(budget=40)
    study.optimize(bowl, n_trials=200, callbacks=[stopper])
    assert 35 < paid(study) < 45
    assert stopper.stop_reason.kind == "budget"
    study, stopper = create(min_gain_per_cost=1e-3), BoxwiseStopper()
    study.optimize(bowl, n_trials=200, callbacks=[stopper])
    assert stopper.stop_reason.kind == "gain"
    assert 8 <= len(study.trials) < 40


def test_ask_and_tell_stop_when_told_to_and_may_go_on_regardless():
    study, stopper = create(budget=30, cost=price), BoxwiseStopper()
    while not (stopper.should_stop(study) or stopper.should_stop(study)):
        trial = study.ask()
        study.tell(trial, bowl(trial))
    assert 29 <= paid(study) <= 30
    assert study.ask(UNIT).params.keys() == UNIT.keys()
    assert stopper.should_stop(study)


def test_mistakes_are_named():
    with pytest.raises(bw.InputError, match="budget is 'soon'"):
        BoxwiseSampler(budget="soon")
    with pytest.raises(bw.InputError, match="steps is 0"):
        BoxwisePruner(0)
    with pytest.raises(bw.InputError, match="give BoxwiseStopper a budget"):
        BoxwiseStopper().should_stop(create())
    with pytest.raises(bw.InputError, match="2 objectives"):
        optuna.create_study(directions=["minimize"] * 2, sampler=BoxwiseSampler()).ask(UNIT)


@pytest.mark.parametrize("library", ["optuna", "sklearn", "ray"])
def test_a_missing_library_names_its_extra(library, monkeypatch):
    monkeypatch.delitem(sys.modules, f"boxwise.integrations.{library}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(bw.InputError, match=rf"pip install .*\[{library}\]"):
        importlib.import_module(f"boxwise.integrations.{library}")
