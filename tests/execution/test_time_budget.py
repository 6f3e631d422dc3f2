"""A budget of time holds while trials run."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest

import boxwise as bw
from boxwise.execution.leases import OwnerNames
from tests.execution.test_clusters import ray  # noqa: F401

LINE = {"x": bw.Float(0, 1)}

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
cloudpickle.register_pickle_by_value(sys.modules[__name__])


def with_a_result(left=1, **settings):
    """Most of its 20 s are spent, so a slow machine's delays are small beside them. The next trials are enqueued."""
    study = bw.Study(LINE, budget="20s", seed=0, **settings)
    study.tell(study.ask(whole=True), 1.0, seconds=0.1)
    study.fail(study.ask(whole=True), seconds=19.9 - left)
    for x in (0.25, 0.75):
        study.enqueue({"x": x})
    return study


def slow_steps(params):
    trial = bw.current_trial()
    for step in range(trial.step, 10_000):
        time.sleep(0.02)
        (trial.checkpoint / "state").write_text(str(step + 1))
        yield 1 / (step + 1)


@pytest.mark.parametrize("how", ["workers", "executor with a timeout"])
def test_trials_are_ended_at_the_budget_and_charged_but_not_marked_failed(how):
    study = with_a_result()
    with ThreadPoolExecutor(2) as pool:
        options = {"workers": 2} if how == "workers" else {"executor": pool, "timeout": "1h"}
        study.optimize(lambda params: time.sleep(20) or 0.0, progress=False, **options)
    assert {(trial.state, trial.timed_out) for trial in study.trials[2:]} == {("lost", True)}
    assert (20 if how == "workers" else 19) < study.spent <= 22  # the start of a process is not charged
    assert study.stop_reason.kind == "budget"


@pytest.mark.slow
def test_ray_cancels_its_tasks_at_the_budget(ray):  # noqa: F811
    study = with_a_result().optimize(lambda params: time.sleep(60) or 0.0, executor=ray, progress=False)
    assert {(trial.state, trial.timed_out) for trial in study.trials[2:]} == {("lost", True)}
    assert 20 <= study.spent <= 22


def test_no_trial_is_ended_before_there_is_a_result():
    study = bw.minimize(lambda params: time.sleep(0.5) or 1.0, LINE, budget="0.1s", timeout="1h", progress=False)
    assert [trial.state for trial in study.trials] == ["complete"]


@pytest.mark.parametrize("how", ["inline", "workers", "executor"])
def test_a_run_with_steps_is_paused_with_its_checkpoint(how):
    study = with_a_result(steps=10_000)
    with ThreadPoolExecutor(2) as pool:
        options = {"workers": {"workers": 2}, "executor": {"executor": pool}}.get(how, {})
        study.optimize(slow_steps, progress=False, **options)
    assert 20 <= study.spent <= 22
    assert study.stop_reason.kind == "budget"
    for run in study.trials[2:]:
        assert (run.state, run.step) == ("paused", len(run.curve))
        assert (study.folder(run) / "checkpoint" / "state").read_text() == str(run.step)


def test_an_inline_generator_without_steps_is_ended_between_its_yields():
    study = with_a_result().optimize(lambda params: (time.sleep(0.01) or 0.0 for _ in range(500)), progress=False)
    assert [(trial.state, trial.timed_out) for trial in study.trials[2:]] == [("lost", True)]
    assert 20 <= study.spent <= 22


def test_the_expired_trial_of_another_search_ends_no_trial_here():
    study = with_a_result(left=3)
    study.ask(lease=1, owner=OwnerNames().of(0).replace(" ", " 1 far.", 1))
    study.optimize(lambda params: time.sleep(2.5) or 0.0, n_trials=1, timeout="1h", progress=False)
    assert [trial.state for trial in study.trials] == ["complete", "failed", "lost", "complete"]
