"""Starting and resuming trials. Each call reads the history, makes a decision (decide.py) and logs it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from boxwise.errors import InputError, one_of
from boxwise.history.events import Enqueued, Event, Released, Resumed, Started, Stopped
from boxwise.history.history import History
from boxwise.history.trials import UNFINISHED, State, StopReason, Trial, copy_trial
from boxwise.maths.threads import one_blas_thread
from boxwise.study.add_events import check_trial_limit
from boxwise.study.baseline import decide_baseline, resume_baseline
from boxwise.study.decide import Decision, decide, decide_extension
from boxwise.study.leases import expire_leases
from boxwise.study.state import StudyState
from boxwise.study.tell_events import find_trial
from boxwise.study.user_functions import UserFunctions
from boxwise.surrogates.fitted import Surrogates
from boxwise.surrogates.request import AskRequest
from boxwise.values import finite_number, format_params, to_builtin, whole_number

_MAX_BATCH = 2000


class TrialSuggester:
    """Implements `Study.ask`, `Study.ask_batch` and `Study.extend`."""

    def __init__(self, state: StudyState) -> None:
        self._state = state

    def ask(self, request: AskRequest, lease: float | None = None) -> Trial | None:
        if lease is not None and not (finite_number(lease) or 0) > 0:
            raise InputError(f"lease is {lease!r}; give a number of seconds above 0")

        def choose(history: History) -> Decision:
            check_trial_limit(history, 1)
            surrogates = self._surrogates(history, request)
            return decide_baseline(surrogates, self._state.functions()) or decide(surrogates, self._state.parts())

        with self._state.lock:
            expire_leases(self._state)
            return self._grant(choose, request.owner, lease and float(lease))

    def ask_batch(self, size: int, same: Sequence[str], fixed: Mapping[str, Any] | None) -> list[Trial]:
        if whole_number("size", size) > _MAX_BATCH:
            raise InputError(f"size is {size:,}; ask for at most {_MAX_BATCH:,} trials at once")
        same, batch = [same] if isinstance(same, str) else list(same), list[Trial]()
        with self._state.lock:
            space = self._state.history.space
            names = dict.fromkeys([*space.layout.names, *space.fill({}).params])
            for name in same:
                if name not in names:
                    raise InputError(f"same names {name!r}, which is not a parameter; {one_of(name, names)}")
            while len(batch) < size and (trial := self.ask(parse_request(fixed))):
                batch.append(trial)
                # A baseline may have values that no other trial can share.
                if space.contains(trial.params, trial.row) and not self._state.functions().ruled_out_by(trial.params):
                    fixed = {**(fixed or {}), **{name: trial.params[name] for name in same if name in trial.params}}
        return batch

    def extend(self, trial: Trial | int, resume: bool, new: bool) -> Trial | None:
        with self._state.lock:
            history = self._state.history
            number = find_trial(history, trial).number
            if (assignment := history.paused.get(number)) is None:
                return None
            request = AskRequest(assignment.owner, new=new, resumable=None if resume else frozenset([number]))

            def choose(history: History) -> Decision:
                if number not in history.paused:  # another process has just resumed it
                    return None
                if resumed := resume_baseline(history, request, number):
                    return resumed
                return decide_extension(self._surrogates(history, request), self._state.parts(), number)

            return self._grant(choose, assignment.owner, assignment.lease)

    def _surrogates(self, history: History, request: AskRequest) -> Surrogates:
        """The models for this request, which also know which pending trials this process is running."""
        started_here = (number for number in history.pending if self._state.stopwatch.elapsed(number) is not None)
        # A worker never receives the result of a trial that was asked for by hand, which has no owner.
        running = frozenset(number for number in started_here if history.pending[number].owner or not request.owner)
        return self._state.surrogates(replace(request, handed_out=running))

    def _grant(self, choose: Callable[[History], Decision], owner: str | None, lease: float | None) -> Trial | None:
        """Log the decision and return its trial. `choose` runs again if another process's write conflicts with it."""

        def build_events(history: History) -> list[Event]:
            with one_blas_thread():
                decision = choose(history)
            if isinstance(decision, Started | Resumed):
                overhead = stopwatch.unlogged_overhead
                return [replace(decision, at=time.time(), overhead=overhead, owner=owner, lease=lease)]
            return [] if decision is None else stop_events(history, decision)

        with self._state.stopwatch as stopwatch:
            match self._state.journal.decide(build_events):
                case [Started() | Resumed() as event]:
                    trial = self._state.journal.history.trials[event.number if isinstance(event, Resumed) else -1]
                    stopwatch.start_trial(trial.number, event.overhead)
                    return copy_trial(trial)
            return None


def parse_request(
    fixed: Mapping[str, Any] | None,
    owner: str | None = None,
    new: bool = True,
    resume: bool = True,
    whole: bool = False,
    interruptible: bool = False,
) -> AskRequest:
    """Check the arguments of `Study.ask`."""
    if not isinstance(fixed or {}, Mapping):
        raise InputError(f"fixed is {fixed!r:.60}; give a dict of parameters and their values")
    if not isinstance(owner, str | None):
        raise InputError(f"owner is {owner!r:.60}; give the worker's name as a string")
    return AskRequest(
        owner=owner,
        fixed=to_builtin(fixed or {}, or_text=True),
        new=new,
        resumable=None if resume else frozenset(),
        whole=whole,
        interruptible=bool(interruptible),
    )


def enqueue_events(history: History, params: Mapping[str, Any], functions: UserFunctions) -> list[Event]:
    point = functions.formulas().fill(params) if history.settings.where else history.space.fill(params)
    if reason := functions.ruled_out_by(point.params):
        raise InputError(f"{reason} rules out ({format_params(point.params)}); enqueue params that it allows")
    return [Enqueued(*point)]


def rewind_events(history: History, trial: Trial | int, step: int) -> list[Event]:
    run = find_trial(history, trial)
    if run.steps is None or run.state not in UNFINISHED:
        problem = "has no steps" if run.steps is None else f"is {run.state}"
        raise InputError(f"trial {run.number} {problem}; only a pending or paused trial with steps can be rewound")
    if whole_number("step", step) > len(run.curve):
        raise InputError(f"step is {step}; give a step that trial {run.number} has reached, from 0 to {len(run.curve)}")
    if run.state == State.PAUSED:
        return [Released(run.number, int(step))]
    owner, at, lease = history.pending[run.number]
    until = max(run.until or 0, int(step) + 1)
    cost = run.expected_cost and run.expected_cost * (until - step) / ((run.until or 0) - run.step)
    return [Resumed(run.number, int(step), until, at, cost, owner=owner, lease=lease)]


def stop_events(history: History, reason: StopReason) -> list[Event]:
    return [] if reason == history.stop_reason else [Stopped(str(reason), reason.kind, reason.evidence)]
