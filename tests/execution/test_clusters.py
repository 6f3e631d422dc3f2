"""Real clusters on this machine, each with a worker killed in the middle of a trial."""

import os
import sys
import time
from collections import Counter
from concurrent.futures import Future
from unittest.mock import Mock

import cloudpickle
import pytest

import boxwise as bw

pytestmark = pytest.mark.slow
cloudpickle.register_pickle_by_value(sys.modules[__name__])

LINE = {"x": bw.Float(0, 1)}
THREE = {"x": bw.Ordinal([1, 2, 3])}


@pytest.fixture(scope="module")
def dask():
    import dask
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    # Unless this file says where it runs, Ray asks the clouds' metadata addresses, even with its statistics off.
    (home := tmp_path_factory.getbasetemp() / "ray-home").mkdir(exist_ok=True)  # a later start needs the first's token
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps it on loopback
        import ray

        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)  # if it was imported before
        ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8)
        yield bw.RayExecutor()
        ray.shutdown()


@pytest.fixture(params=["dask", "dask's executor", "ray"])
def executor(request):
    engine = request.getfixturevalue(request.param.partition("'")[0])
    return engine.get_executor() if "executor" in request.param else engine


@pytest.fixture
def stopped_ray(monkeypatch):
    """Ray says that it is not running, and every way to start it fails the test."""
    import ray

    for starter in ("ray.init", "ray._private.worker.init", "ray._private.auto_init_hook.auto_init_ray"):
        monkeypatch.setattr(starter, lambda *_, **__: pytest.fail("it tried to start Ray"))
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    return ray


@pytest.mark.usefixtures("stopped_ray")
@pytest.mark.parametrize("workers", [None, 2])
def test_ray_is_never_started_unasked(workers):
    study = bw.Study(LINE)
    with pytest.raises(bw.InputError, match=r"call ray\.init\(\) first"):
        study.optimize(len, n_trials=1, executor=bw.RayExecutor(), workers=workers, progress=False)
    assert not study.trials
    with pytest.raises(bw.InputError, match=r"call ray\.init\(\) first"):
        bw.RayExecutor().submit(int)


def test_cancelling_a_task_after_shutdown_does_not_start_ray_again(stopped_ray, monkeypatch):
    executor = bw.RayExecutor()
    executor._task = Mock(**{"remote.return_value.future.return_value": Future()})
    with monkeypatch.context() as running:
        running.setattr(stopped_ray, "is_initialized", lambda: True)
        future = executor.submit(int)
    assert future.cancel()


def die_once(folder):
    if not (folder / "died").exists():
        (folder / "died").touch()
        os.kill(os.getpid(), 9)


def test_a_killed_worker_costs_no_result_and_marks_no_trial_failed(executor, tmp_path):
    def train(params):
        if bw.current_trial().number == 2:
            die_once(tmp_path)
        return bw.Result(params["x"], cost=1, notes={"pid": os.getpid(), "slot": bw.current_trial().slot})

    study = bw.minimize(train, LINE, budget=8, executor=executor, workers=2, progress=False)
    states = Counter(trial.state for trial in study.trials)
    assert (tmp_path / "died").exists()
    assert (states["complete"], states["failed"], study.spent) == (8, 0, 8)
    assert states["lost"] == isinstance(executor, bw.RayExecutor)  # Dask tries again by itself
    assert os.getpid() not in {trial.notes.get("pid") for trial in study.trials}


@pytest.mark.parametrize("engine", ["dask", "ray"])
def test_runs_resume_from_their_folders_on_any_worker(engine, request, tmp_path):
    def train(params):
        trial = bw.current_trial()
        state = int((trial.checkpoint / "state").read_text()) if trial.step else 0
        for _ in range(trial.step, 8):
            (trial.checkpoint / "state").write_text(str(state := state + 1))
            if state == 7:
                die_once(tmp_path)
            yield bw.Result(params["x"] + 1 / state, cost=1)

    how = {"executor": request.getfixturevalue(engine), "checkpoints": tmp_path, "progress": False}
    study = bw.minimize(train, LINE, steps=8, budget=50, seed=0, **how)
    assert (tmp_path / "died").exists()
    assert len(study.best.spells) > 1
    assert study.spent == sum(len(trial.curve) for trial in study.trials)
    for trial in study.trials:
        assert list(trial.curve) == [trial.params["x"] + 1 / step for step in range(1, len(trial.curve) + 1)]


@pytest.mark.parametrize("engine", ["dask", "ray"])
def test_params_that_always_kill_their_worker_or_hang_fail(engine, request):
    executor = request.getfixturevalue(engine)
    for bad, timeout in [(lambda: os.kill(os.getpid(), 9), None), (lambda: time.sleep(600), 1)]:
        study = bw.Study(THREE, seed=0)
        how = {"executor": executor, "workers": 1, "timeout": timeout, "progress": False}
        study.optimize(lambda params, bad=bad: bad() if params["x"] == 2 else 1.0, **how)
        assert [(one.params, one.timed_out) for one in study.trials if one.state == "failed"] == [
            ({"x": 2}, bool(timeout))
        ]
        assert study.stop_reason.kind == "exhausted"
