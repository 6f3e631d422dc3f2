import json
import math
import shlex
import socket
import subprocess
import sys
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState, create_trial

import boxwise as bw
from boxwise.sheets.databases import table_names
from boxwise.sheets.sources import read_earlier_results
from tests.report.test_browser import browser  # noqa: F401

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


def ran(value, params=None, distributions=None, **fields):
    trial = create_trial(value=value, params=params or {"x": 0.5}, distributions=distributions or {"x": UNIT}, **fields)
    trial.datetime_start -= timedelta(minutes=1)
    trial.datetime_complete = trial.datetime_start + timedelta(minutes=1)
    return trial


def made(*trials, **settings):
    study = optuna.create_study(**settings)
    study.add_trials(trials)
    return study


@pytest.mark.parametrize("name", [None, "a b#.db", "o.log"])
def test_a_study_is_read_whole_and_left_as_it_is(name, tmp_path):
    theirs = tuned(name and storage_at(tmp_path / name))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    imported = bw.import_trials(source := tmp_path / name if name else theirs)
    study, kept = imported.study, [trial for trial in theirs.trials[:12] if trial.number != 3]
    assert study.history.space.parameters == {
        "lr": bw.Float(1e-5, 1e-1, log=True),
        "opt": bw.Choice(["adam", "sgd", None]),
        "warm_up": bw.Int(0, 100, step=10, when={"opt": ["sgd"]}),
    }
    assert [trial.params for trial in study.trials] == [trial.params for trial in kept]
    assert [trial.cost for trial in study.trials] == [trial.duration.total_seconds() for trial in kept]
    assert [list(trial.curve) for trial in study.trials] == [list(one.intermediate_values.values()) for one in kept]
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


def test_a_file_with_several_studies_needs_a_name(boxwise, tmp_path):
    for name, direction in (("first", "minimize"), ("second", "maximize")):
        made(ran(1.0), storage=storage_at(tmp_path / "o.db"), study_name=name, direction=direction)
    assert "choose with --optuna-study; use one of 'first', 'second'" in boxwise("import", "a.db", "o.db")[2]
    assert "did you mean 'second'" in boxwise("import", "a.db", "o.db", "--optuna-study", "secnd")[2]
    assert "to maximize the value" in boxwise("import", "a.db", "sqlite:///o.db", "--optuna-study", "second")[1]
    assert "is to minimize value, not to maximize" in boxwise("import", "a.db", "o.db", "--optuna-study", "first")[2]
    assert "is a boxwise study" in boxwise("import", "b.db", "a.db")[2]
    assert "there is no file" in boxwise("import", "b.db", "sqlite:///none.db")[2]
    assert "holds no boxwise study" in boxwise("import", "o.db", "a.db")[2]
    assert {path.name for path in tmp_path.iterdir()} == {"a.db", "o.db"}


def test_a_damaged_journal_is_named(tmp_path):
    (path := tmp_path / "o.log").write_text('{"op_code":0}\nnot json\n{}\n')
    with pytest.raises(bw.StorageError, match="is damaged"):
        bw.import_trials(path)


def test_a_space_that_changed_covers_every_trial():
    wide, sizes = FloatDistribution(0.5, 3), IntDistribution(1, 50)
    trials = [
        ran(1.0, {"x": 0.25, "k": "a", "n": 7}, {"x": UNIT, "k": CategoricalDistribution(["a", "b"]), "n": sizes})
    ]
    trials += [ran(2.0, {"x": 2.5, "n": n, "new": 0.5}, {"x": wide, "n": sizes, "new": UNIT}) for n in (20, 30)]
    study = bw.import_trials(made(*trials[:1])).study
    with pytest.raises(bw.InputError, match=r"trial 0: x is 2.5.*params="):
        bw.import_trials(made(*trials[1:]), study)
    study = bw.import_trials(made(*trials)).study
    assert [trial.params for trial in study.trials] == [trial.params for trial in trials]
    assert study.history.space.parameters == {
        "x": bw.Float(0, 3),
        "n": bw.Int(1, 50),
        "new": bw.Float(0, 1, default=bw.ABSENT),
        "k": bw.Choice(["a", "b"], default=bw.ABSENT),
    }


def test_constraints_attributes_and_crashes():
    crashed = ran(None, state=TrialState.FAIL)
    crashed.datetime_complete += timedelta(days=2)
    trials = [
        ran(1.0, system_attrs={"constraints": [0.5]}, user_attrs={"usd": 3, "f1": 0.2}),
        ran(2.0, system_attrs={"constraints:memory": -1.0}, user_attrs={"usd": 4, "f1": 0.1}),
        crashed,
    ]
    study = bw.import_trials(made(*trials)).study
    assert (study.trials[0].constraints["0"], study.trials[1].constraints["memory"]) == (0.5, -1)
    assert [(trial.cost, trial.cost_source) for trial in study.trials[1:]] == [(60, "reported"), (60, "estimated")]
    study = bw.import_trials(made(*trials), cost="usd", maximize="f1").study
    assert [(trial.value, trial.cost) for trial in study.trials] == [(0.2, 3), (0.1, 4), (None, None)]


def test_reports_are_a_curve_only_where_they_fit():
    trials = [ran(value, intermediate_values={0: 9.0, 1: 8.0 - value}) for value in (0.1, 0.2, 0.3)]
    imported = bw.import_trials(made(*trials))
    assert (imported.added[0].curve, imported.added[0].notes) == ((), {"intermediate_values": [9.0, 7.9]})
    assert "are of another metric" in str(imported)
    pruned = made(ran(0.5, intermediate_values={0: 0.7, 1: 0.5}, state=TrialState.PRUNED))
    [trial] = bw.import_trials(pruned, bw.Study({"x": bw.Float(0, 1)}, steps=5, budget=9)).added
    assert (trial.state, trial.curve, trial.steps) == ("paused", (0.7, 0.5), 5)
    assert "do not fit the study's steps" in str(bw.import_trials(pruned, bw.Study({"x": bw.Float(0, 1)}, steps=1)))


def test_several_objectives_are_named_by_their_directions():
    theirs = made(*(ran(None, values=pair) for pair in ([1, 1], [2, 3], [2, 2])), directions=["minimize", "maximize"])
    assert bw.import_trials(theirs).study.objectives == {"values_0": "minimize", "values_1": "maximize"}
    study = bw.import_trials(theirs, maximize="accuracy", minimize="size").study
    assert [trial.values for trial in study.best_trials] == [{"accuracy": 3, "size": 2}, {"accuracy": 1, "size": 1}]
    assert bw.import_trials(theirs, study).added == []
    assert bw.import_trials(theirs, maximize="values_1").study.best.notes == {"values_0": 2}
    with pytest.raises(bw.InputError, match="no objective or user attribute 'size'"):
        bw.import_trials(theirs, minimize="size")


def ours(**settings):
    space = {
        "lr": bw.Float(1e-3, 1, log=True),
        "share": bw.Choice([1, 1.0, True]),
        "layers": bw.Choice([(8, 8), None]),
        "n": bw.Int(0, 9, step=2, when={"layers": [None]}),
    }
    study = bw.Study(space, objectives={"accuracy": "maximize", "size": "minimize"}, constraints="heat<=5", **settings)
    for accuracy, heat, layers in ((0.7, 1, (8, 8)), (0.9, 2, None), (0.99, 6, None)):
        params = {"lr": accuracy, "share": 1.0, "layers": layers, "n": 4}
        result = bw.Result({"accuracy": accuracy, "size": 10 * heat}, outcomes={"heat": heat}, stderr=0.01)
        study.add(params, result, cost=heat, notes={"gradient": math.nan})
    study.add_trials([bw.Trial(0, params, state, cost=1.0, error="no memory") for state in ("failed", "lost")])
    study.add_trials([bw.Trial(0, params)])
    study.reshape(space | {"lr": bw.Float(1e-3, 0.95, log=True)})
    return study


@pytest.mark.parametrize("name", ["o.db", "o.log"])
def test_optuna_reads_an_export_and_so_does_import(name, tmp_path):
    study = ours()
    path = bw.export_trials(study, tmp_path / name)
    theirs = optuna.load_study(study_name="boxwise", storage=storage_at(path))
    assert (theirs.metric_names, [one.name for one in theirs.directions]) == (
        ["accuracy", "size"],
        ["MAXIMIZE", "MINIMIZE"],
    )
    assert [trial.state.name for trial in theirs.trials] == ["COMPLETE"] * 3 + ["FAIL", "FAIL", "RUNNING"]
    assert [trial.values for trial in theirs.best_trials] == [[0.7, 10], [0.9, 20]]
    assert theirs.trials[1].params == {"lr": 0.9, "share": "1.0", "layers": None, "n": 4}
    assert theirs.trials[1].user_attrs == {"gradient": "NaN", "heat": 2, "cost": 2}
    for trial in theirs.trials:
        trial._validate()
    copy = bw.import_trials(path).study
    fields = ("state", "values", "cost", "outcomes", "stderr", "error", "constraints")
    assert [[getattr(trial, one) for one in fields] for trial in copy.trials] == [
        [getattr(trial, one) for one in fields] for trial in study.trials[:5]
    ]
    assert [repr(trial.params) for trial in copy.trials] == [repr(trial.params) for trial in study.trials[:5]]
    assert bw.import_trials(path, study, params={"lr": bw.Float(1e-3, 1)}).added == []
    assert list(tmp_path.iterdir()) == [path]


def test_a_paused_run_is_exported_as_pruned(tmp_path):
    study = bw.Study({"x": bw.Float(0, 1)}, steps=3, budget=9)
    study.add_trials([bw.Trial(0, {"x": 0.5}, "paused", cost=2.0, steps=3, curve=(None, 0.5), step_costs=(1.0, 1.0))])
    [trial] = optuna.load_study(study_name=None, storage=storage_at(bw.export_trials(study, tmp_path / "o.log"))).trials
    assert (trial.state.name, trial.intermediate_values) == ("PRUNED", {2: 0.5})


def test_an_export_replaces_nothing_of_the_users(boxwise, tmp_path):
    ours(storage="a.db").close()
    mine = made(ran(1.0), storage=storage_at(tmp_path / "o.log"), study_name="mine")
    (tmp_path / "notes.log").write_text("typed")
    for target in (["notes.log"], ["a.db"], ["o.log", "--optuna-study", "mine"]):
        assert boxwise("export", "a.db", *target, "--overwrite")[0] == 2
    assert "run: optuna-dashboard o.log" in boxwise("export", "a.db", "o.log")[1]
    assert "--overwrite" in boxwise("export", "a.db", "o.log")[2]
    assert boxwise("export", "a.db", "o.log", "--overwrite")[0] == 0
    continued = optuna.load_study(study_name="boxwise", storage=storage_at(tmp_path / "o.log"))
    continued.ask()
    assert "so it is kept" in boxwise("export", "a.db", "o.log", "--overwrite")[2]
    assert (len(mine.trials), len(continued.trials), (tmp_path / "notes.log").read_text()) == (1, 7, "typed")


@pytest.mark.slow
def test_a_study_goes_to_postgres_and_back(postgres):
    url = postgres.new_database()
    with pytest.raises(bw.InputError, match="holds no Optuna study"):
        bw.import_trials(url)
    assert table_names(url) == []
    assert len(bw.import_trials(bw.export_trials(ours(), url)).study.best_trials) == 2


def wait_until_listening(server, port):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    pytest.fail("the dashboard did not start")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["o.db", "o.log"])
def test_optuna_dashboard_opens_an_export(name, boxwise, browser):  # noqa: F811
    ours(storage="a.db").close()
    program, *arguments = shlex.split(boxwise("export", "a.db", name)[1].partition("run: ")[2])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name(program), *arguments, "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(command) as server, browser.new_page() as page:
        try:
            errors, address = [], f"http://127.0.0.1:{port}"
            page.on("pageerror", errors.append)
            wait_until_listening(server, port)
            [listed] = page.request.get(f"{address}/api/studies").json()["study_summaries"]
            answer = page.request.get(f"{address}/api/studies/{listed['study_id']}").text()
            page.goto(f"{address}/dashboard/studies/{listed['study_id']}")
            page.locator("#graph-pareto-front .point").first.wait_for(timeout=120_000)
        finally:
            server.kill()
    shown = json.loads(answer, parse_constant=pytest.fail)
    assert (errors, shown["objective_names"]) == ([], ["accuracy", "size"])
    assert [trial["constraints"] for trial in shown["trials"][:3]] == [[-4], [-3], [1]]
    assert [trial["values"] for trial in shown["trials"][:3]] == [[0.7, 10], [0.9, 20], [0.99, 60]]
    assert {one["name"] for one in shown["union_search_space"]} == {"lr", "share", "layers", "n"}
