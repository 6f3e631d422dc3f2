"""The trackers' callbacks. MLflow writes to a local SQLite file, and W&B is offline, so nothing is contacted."""

import json
import os
import shutil
import struct
import sys
import threading
from types import SimpleNamespace

import pytest

import boxwise as bw
from boxwise.integrations import tracker
from tests.execution.test_pausing import LINE, ONE, QUIET, STEPS, one_run, pausing_at
from tests.execution.test_report import fit

SECRET = "hunter2hunter2"


class Recording(tracker.TrackerCallback):
    """The smallest tracker, to test when trials are logged."""

    _TRACKER = "Memory"

    def __init__(self, check=lambda trial: None):
        super().__init__()
        self.check, self.states = check, {}

    def _write(self, trial):
        self.check(trial)
        self.states[trial.number] = trial.state


def run(callback, count=3):
    return bw.minimize(lambda params: params["x"], LINE, n_trials=count, callbacks=[callback], **QUIET)


def interrupt(callback):
    def train(params):
        if bw.current_trial().number == 2:
            callback.log(study, 0)  # the tracker's client is now in use
            raise KeyboardInterrupt
        fit(params, 1 if bw.current_trial().number == 0 else STEPS)

    study = pausing_at(bw.Study(LINE, steps=STEPS, budget=1000, seed=0), 4)
    with pytest.raises(KeyboardInterrupt):
        study.optimize(train, callbacks=[callback], progress=False)


def test_paused_and_lost_trials_are_logged_after_ctrl_c():
    interrupt(callback := Recording())
    assert callback.states == {0: "complete", 1: "paused", 2: "lost"}


def test_a_tracker_that_is_down_loses_nothing_and_catches_up(caplog):
    def refuse(trial):
        raise OSError(f"cannot open https://me:{SECRET}@localhost")

    study = run(callback := Recording(refuse), 5)
    assert [trial.state for trial in study.trials] == ["complete"] * 5
    assert (len(caplog.messages), "Memory lacks 5 trials: OSError" in caplog.text) == (2, True)
    assert SECRET not in caplog.text
    with pytest.raises(bw.BoxwiseError, match="lacks 5 trials"):
        callback.log(study)
    callback.check = lambda trial: None
    study.optimize(lambda params: 1.0, n_trials=1, callbacks=[callback], progress=False)
    assert sorted(callback.states) == list(range(6))


def test_trials_that_a_tracker_refuses_do_not_hold_back_the_others():
    run(callback := Recording(lambda trial: 1 / (trial.number > 2)), 5)
    assert sorted(callback.states) == [3, 4]


def test_a_tracker_that_hangs_does_not_hold_up_the_search(monkeypatch, caplog):
    monkeypatch.setattr(tracker, "_PATIENCE", 0.01)
    answer = threading.Event()
    assert len(run(Recording(lambda trial: answer.wait())).trials) == 3
    assert "lacks 3 trials: it does not answer" in caplog.text
    answer.set()


def test_a_tracker_does_not_make_an_endless_search_acceptable():
    with pytest.raises(bw.InputError, match="nothing would end this search"):
        bw.minimize(lambda params: sys.exit("it began"), LINE, callbacks=[Recording()], **QUIET)


def test_log_takes_the_trials_of_ask_and_tell():
    study, callback = bw.Study(LINE), Recording()
    study.add({"x": 0.5}, 1.0, cost=1)
    callback.log(study, study.tell(study.ask(), 2.0, cost=1))
    assert callback.states == {1: "complete"}
    study.ask()
    callback.log(study)
    assert sorted(callback.states) == [0, 1]
    with pytest.raises(bw.InputError, match="give a Study"):
        callback.log("tune.db")


@pytest.fixture(scope="session")
def empty_mlflow_store(tmp_path_factory):
    """Creating the tables takes seconds."""
    import mlflow

    file = tmp_path_factory.mktemp("mlflow") / "empty.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(file.parent)
        mlflow.MlflowClient(f"sqlite:///{file}").search_experiments()
    return file


@pytest.fixture
def mlflow_store(empty_mlflow_store, tmp_path, monkeypatch):
    import mlflow

    from boxwise.integrations.mlflow import MLflowCallback

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(empty_mlflow_store, tmp_path / 'mlflow.db')}")
    client = mlflow.MlflowClient()

    def runs():
        found = client.search_runs([one.experiment_id for one in client.search_experiments()])
        return sorted((read(one) for one in found if "boxwise.number" in one.data.tags), key=lambda one: one.number)

    def read(one):
        tags = one.data.tags
        return SimpleNamespace(
            number=int(tags["boxwise.number"]),
            state=tags["boxwise.state"],
            failed=one.info.status == "FAILED",
            error=tags.get("boxwise.error"),
            params=one.data.params,
            metrics={name: value for name, value in one.data.metrics.items() if not name.startswith("curve/")},
            curve=sorted((at.step, at.value) for at in client.get_metric_history(one.info.run_id, "curve/value")),
            raw=one,
        )

    return SimpleNamespace(name="mlflow", callback=MLflowCallback, runs=runs)


def wandb_records(file):
    """An offline run is in LevelDB's log format: blocks of 32 KiB, which hold records or parts of them."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, parts = file.read_bytes(), 7, b""
    while (at := at + (-at % 32768 if -at % 32768 < 7 else 0)) < len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        parts, at = parts + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # a whole record, or its last part
            yield Record.FromString(parts)
            parts = b""


@pytest.fixture
def wandb_store(tmp_path, monkeypatch):
    import wandb

    from boxwise.integrations.wandb import WandbCallback

    monkeypatch.chdir(tmp_path)
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))

    def values(items):
        return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}

    def runs():
        """Files with one id are one run, as after `wandb sync`."""
        wandb.teardown()  # so that every file is flushed
        found = {}
        for file in sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"), key=os.path.getmtime):
            records = list(wandb_records(file))
            info = next(one.run for one in records if one.HasField("run"))
            summary = values(item for one in records for item in one.summary.update)
            rows = [values(one.history.item) for one in records if one.HasField("history")]
            if info.job_type == "trial":
                found[info.run_id] = SimpleNamespace(
                    number=summary["boxwise/number"],
                    state=summary["boxwise/state"],
                    failed=any(one.exit.exit_code for one in records),
                    error=summary.get("boxwise/error"),
                    params={name: str(value) for name, value in values(info.config.update).items() if name != "_wandb"},
                    metrics={name: value for name, value in summary.items() if "/" not in name and name[0] != "_"},
                    curve=[(row["_step"], row["curve/value"]) for row in rows],
                    raw=info,
                )
        return sorted(found.values(), key=lambda one: one.number)

    yield SimpleNamespace(name="wandb", callback=WandbCallback, runs=runs)
    wandb.teardown()


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.slow) for name in ("mlflow", "wandb")])
def store(request):
    return request.getfixturevalue(f"{request.param}_store")


def test_every_trial_is_a_run_and_only_a_complete_one_has_a_result(store):
    def train(params):
        assert bw.current_trial().number != 1, "diverged"
        fit(params)

    study = bw.minimize(train, LINE, steps=STEPS, budget=30, callbacks=[store.callback()], **QUIET)
    assert {trial.state for trial in study.trials} == {"complete", "paused", "failed"}
    for logged, trial in zip(store.runs(), study.trials, strict=True):
        assert (logged.state, logged.failed, logged.error) == (trial.state, trial.state == "failed", trial.error)
        assert logged.params == {"x": str(trial.params["x"])}
        assert logged.curve == list(enumerate(trial.curve, 1))
        assert logged.metrics.pop("value", None) == trial.value
        assert (logged.metrics.get("cost"), logged.metrics.get("steps", 0)) == (trial.cost, len(trial.curve))


def test_a_paused_trial_keeps_its_run_after_a_restart(store, db):
    study = one_run(4, storage=db)
    study.optimize(lambda params: study.stop() or fit(params), callbacks=[store.callback()], progress=False)
    assert [(one.state, len(one.curve)) for one in store.runs()] == [("paused", 4)]
    study = one_run(storage=db).optimize(fit, callbacks=[store.callback()], progress=False)
    store.callback().log(study)
    [logged] = store.runs()
    assert (logged.state, logged.curve) == ("complete", list(enumerate(study.best.curve, 1)))
    assert (logged.metrics["value"], logged.metrics["cost"]) == (study.best.value, study.best.cost)
    bw.minimize(fit, ONE, callbacks=[store.callback()], **QUIET)
    assert len(store.runs()) == 2


def test_the_client_survives_ctrl_c(store):
    interrupt(store.callback())
    assert [one.state for one in store.runs()] == ["complete", "paused", "lost"]


def test_each_objective_and_outcome_is_a_metric(store):
    result = bw.Result({"accuracy": 0.9, "latency": 12.0}, cost=3, outcomes={"memory": 7, "unknown": None}, stderr=0.1)
    study = bw.Study(ONE, objectives={"accuracy": "maximize", "latency": "minimize"})
    study.optimize(lambda params: result, callbacks=[store.callback()], progress=False)
    assert store.runs()[0].metrics == {"accuracy": 0.9, "latency": 12, "cost": 3, "memory": 7, "stderr": 0.1}


def test_no_secret_reaches_the_tracker_s_files(store, tmp_path, monkeypatch):
    def train(params):
        print(f"password={SECRET}")
        if params["x"]:
            raise ValueError(f"{params['data']} is gone")
        return bw.Result(1.0, notes={"password": SECRET})

    monkeypatch.setattr(sys, "argv", ["tune.py", "--api-key", SECRET])
    space = {"x": bw.Int(0, 1), "api_key": bw.Choice([SECRET]), "data": bw.Choice([f"s3://me:{SECRET}@bucket"])}
    bw.minimize(train, space, callbacks=[store.callback()], **QUIET)
    assert [(one.params["api_key"], one.params["data"]) for one in store.runs()] == [("***", "s3://me:***@bucket")] * 2
    assert [file for file in tmp_path.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()] == []


def test_a_store_that_cannot_be_written_costs_no_result(store, tmp_path, caplog):
    options = {"tracking_uri": "nonsense://"} if store.name == "mlflow" else {"project": "a/b"}
    assert [trial.state for trial in run(store.callback(**options)).trials] == ["complete"] * 3
    assert "lacks 3 trials" in caplog.text
    with pytest.raises(bw.InputError, match="tags is"):
        store.callback(tags="v2")


def test_the_command_logs_to_the_tracker_of_its_settings_file(store, boxwise, tmp_path):
    command = json.dumps([sys.executable, "-c", "print('loss={x}')"])
    settings = f'command = {command}\nminimize = "loss"\ntracker = "{store.name}"\n[params]\nx = "1..2"'
    (tmp_path / "tune.toml").write_text(settings)
    boxwise("run", tmp_path / "tune.toml")
    assert sorted(one.metrics["loss"] for one in store.runs()) == [1, 2]


@pytest.mark.slow
def test_mlflow_nests_trials_under_the_active_run_and_takes_any_name(mlflow_store):
    import mlflow

    with mlflow.start_run(experiment_id=mlflow.create_experiment("mine")) as parent:
        callbacks = [mlflow_store.callback(tags={"data": 2})]
        space = {"rate (%)": bw.Choice(["x" * 9000]), "../up": bw.Choice([(1, 2)])}
        bw.minimize(lambda params: 0.5, space, metric="ndcg@10", callbacks=callbacks, **QUIET)
        assert mlflow.active_run().info.run_id == parent.info.run_id
    [logged] = mlflow_store.runs()
    assert (logged.raw.info.experiment_id, logged.raw.data.tags["data"]) == (parent.info.experiment_id, "2")
    assert logged.raw.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert (logged.metrics["ndcg_10"], sorted(logged.params)) == (0.5, ["_/up", "rate ___"])


@pytest.mark.slow
def test_wandb_leaves_the_user_s_own_run_alone(wandb_store):
    import wandb

    with wandb.init(project="mine") as own:
        run(wandb_store.callback("tuning", tags=["v2"]), 1)
        assert wandb.run is own
        own.log({"still": 1})
    [logged] = wandb_store.runs()
    assert (logged.raw.project, sorted(logged.raw.tags)) == ("tuning", ["complete", "v2"])
