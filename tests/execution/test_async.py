"""Async objectives. They meet at events and barriers, so that no test depends on the machine's speed."""

import asyncio
import contextvars
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import boxwise as bw
from boxwise.execution.pools import event_loop

LINE = {"x": bw.Float(0, 1)}
QUIET = {"progress": False}


def new_study(**settings):
    return bw.Study(LINE, seed=0, **({"policy": "random"} | settings))


async def forever():
    await asyncio.Event().wait()


def test_trials_run_at_once_on_one_loop_that_later_searches_share():
    barrier = asyncio.Barrier(4)  # it belongs to the first loop that waits on it

    class Objective:
        async def __call__(self, params, cost):
            before = bw.current_trial().number
            await asyncio.wait_for(barrier.wait(), 60)
            return bw.Result(params["x"], cost=cost, notes={"numbers": [before, bw.current_trial().number]})

    async def notebook_cell():
        return new_study().optimize(partial(Objective(), cost=1), workers=4, n_trials=4, **QUIET)

    for study in (asyncio.run(notebook_cell()), asyncio.run(notebook_cell())):
        assert [trial.notes["numbers"] for trial in study.trials] == [[n, n] for n in range(4)]


@pytest.mark.parametrize("known", [None, lambda params: 1.0])
def test_the_budget_holds_with_more_workers_than_it_pays_for(known):
    paid = []

    async def objective(params):
        paid.append(1.0)
        await asyncio.sleep(0.02)
        return bw.Result(params["x"], cost=1.0)

    study = new_study(budget=10, cost=known).optimize(objective, workers=64, **QUIET)
    assert 9 <= sum(paid) == study.spent <= 10


@pytest.mark.parametrize(("cost", "expected"), [(1.0, False), (None, True)])
def test_only_a_trial_that_is_charged_by_the_clock_is_asked_for_as_interruptible(cost, expected, monkeypatch):
    async def objective(params):
        return bw.Result(params["x"], cost=cost)

    study, asked = new_study(budget=1000), []
    ask = study.ask
    monkeypatch.setattr(study, "ask", lambda **how: asked.append(how["interruptible"]) or ask(**how))
    study.optimize(objective, workers=2, n_trials=3, **QUIET)
    assert asked[1:] == [expected] * 2


def test_a_timeout_cancels_the_trial_and_keeps_the_cost_that_it_reports():
    async def objective(params):
        if (number := bw.current_trial().number) == 0:
            return bw.Result(1.0, cost=1)
        try:
            await forever()
        except asyncio.CancelledError:
            await asyncio.sleep(0)  # cleanup may wait
            if number == 1:
                raise bw.TrialError("stopped", cost=0.25) from None
            return bw.Result(0.0, cost=0.5)

    study = new_study().optimize(objective, workers=3, n_trials=3, timeout=0.5, **QUIET)
    found = [(trial.state, trial.timed_out, trial.cost) for trial in study.trials]
    assert found == [("complete", False, 1), ("failed", True, 0.25), ("failed", True, 0.5)]


def test_a_trial_that_ignores_cancellation_does_not_hold_up_the_search(monkeypatch, capsys):
    monkeypatch.setattr(event_loop, "GRACE_SECONDS", 0.05)
    release = threading.Event()

    async def objective(params):
        try:
            return await forever() if bw.current_trial().number == 0 else 1.0
        except asyncio.CancelledError:
            await asyncio.to_thread(release.wait)

    study = new_study().optimize(objective, n_trials=2, timeout=0.5)
    release.set()
    assert [trial.state for trial in study.trials] == ["failed", "complete"]
    assert "went on after it was cancelled" in capsys.readouterr().err


@pytest.mark.parametrize("how", ["deadline", "ctrl-c", "time budget"])
def test_the_end_of_a_search_cancels_running_trials(how):
    cleaned = []

    async def objective(params):
        if bw.current_trial().number == 0:
            return 1.0
        try:
            if how == "ctrl-c":
                os.kill(os.getpid(), signal.SIGINT)
            await forever()
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    limit = {"deadline": {"deadline": 1}, "time budget": {"budget": "1s"}}.get(how, {})
    study = bw.minimize(objective, LINE, policy="random", n_trials=2, **limit, **QUIET)
    assert ([trial.state for trial in study.trials], cleaned) == (["complete", "lost"], [True])


def test_a_generator_is_paused_and_resumed_in_one_task_and_always_cleaned_up():
    variable, opened, closed, paid = contextvars.ContextVar("run"), [], [], []

    async def objective(params):
        variable.set(number := bw.current_trial().number)
        opened.append(task := asyncio.current_task())
        try:
            for step in range(1, 9):
                await asyncio.sleep(0)
                assert (variable.get(), asyncio.current_task(), bw.current_trial().number) == (number, task, number)
                paid.append(1)
                yield bw.Result(params["x"] + 1 / step, cost=1)
        finally:
            await asyncio.sleep(0)
            closed.append(task)

    study = bw.minimize(objective, LINE, steps=8, budget=24, workers=2, seed=0, **QUIET)
    assert {trial.state for trial in study.trials} == {"complete", "paused"}
    assert study.best.curve == tuple(study.best.params["x"] + 1 / step for step in range(1, 9))
    assert (len(paid), set(closed)) == (study.spent, set(opened))
    assert study.spent <= 24


def test_errors_fail_their_trial_and_keep_their_cause():
    async def objective(params):
        raise asyncio.CancelledError if bw.current_trial().number == 0 else KeyError("quota")

    with pytest.raises(bw.NoSuccessError) as caught:
        (study := new_study()).optimize(objective, n_trials=2, **QUIET)
    assert isinstance(caught.value.__cause__, KeyError)
    assert [trial.error for trial in study.trials] == ["it was cancelled, but not by boxwise", "KeyError: 'quota'"]


def test_report_is_refused_since_it_would_stall_the_loop():
    async def objective(params):
        bw.current_trial().report(1.0)

    with pytest.raises(bw.InputError, match="make it an async generator"):
        new_study().optimize(objective, n_trials=2, **QUIET)


def test_a_function_that_returns_async_work_runs_in_the_other_pools():
    async def whole(params):
        return 2.0

    async def stepped(params):
        yield 3.0
        yield 2.0

    assert bw.minimize(lambda params: whole(params), LINE, n_trials=1, **QUIET).best.value == 2
    assert bw.minimize(lambda params: stepped(params), LINE, steps=2, n_trials=1, **QUIET).best.curve == (3, 2)
    with ThreadPoolExecutor(2) as executor:
        assert bw.minimize(whole, LINE, n_trials=2, executor=executor, **QUIET).best.value == 2


def test_an_awaited_search_uses_the_callers_loop_and_can_be_cancelled(db):
    study, loops, cleaned = new_study(storage=db), set(), []

    async def main():
        started = asyncio.Event()

        async def evaluate(params):
            loops.add(asyncio.get_running_loop())
            if bw.current_trial().number == 0:
                return 1.0
            started.set()
            try:
                await forever()
            finally:
                cleaned.append(True)

        async def callback(study, trial):
            loops.add(asyncio.get_running_loop())
            cleaned.append(trial.number)

        search = study.optimize_async(lambda params: evaluate(params), n_trials=9, callbacks=[callback], **QUIET)
        task = asyncio.create_task(search)
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert loops == {asyncio.get_running_loop()}

    asyncio.run(main())
    assert ([trial.state for trial in bw.load(db).trials], cleaned) == (["complete", "lost"], [0, True])
    assert study.stop_reason.kind == "interrupted"
    with pytest.raises(bw.InputError, match="nothing would end"):
        asyncio.run(study.optimize_async(forever))
