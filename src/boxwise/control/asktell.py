"""Ask and tell: each call reads the log, decides, and appends."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from boxwise.control.decision import Decision, decide, extension
from boxwise.control.opened import OpenStudy, own_copy
from boxwise.control.settings import whole_number
from boxwise.control.telling import Plan, Told, adding, correcting, look_up, noting, telling
from boxwise.errors import InputError, StorageError, one_of
from boxwise.inference.beliefs import Request
from boxwise.maths.threads import one_blas_thread
from boxwise.record.events import Enqueued, Event, Finished, Released, Resumed, Started, Stopped
from boxwise.record.history import History
from boxwise.record.trials import CostSource, Result, State, StopReason, Trial
from boxwise.values import finite_number, plain

MOST_TRIALS = 1_000_000
_LARGEST_BATCH = 2000

Value = float | Result | None
Costs = float | Sequence[float] | None


class AskTell(OpenStudy):
    def ask(
        self,
        *,
        lease: float | None = None,
        fixed: Mapping[str, Any] | None = None,
        owner: str | None = None,
        new: bool = True,
        resume: bool = True,
        whole: bool = False,
    ) -> Trial | None:
        """The next trial, or None if nothing is worth starting. Unless trials are pending, `stop_reason` says why.

        With `lease`, the trial is lost unless it is told or renewed within so many seconds. `fixed` holds some
        parameters at given values. `owner` names a worker: a run that it pauses is its alone until it is released.

        With steps, `new=False` only finishes the paused runs that may yet win, `resume=False` only starts new ones,
        and `whole=True` grants all the steps at once.
        """
        if lease is not None and not (finite_number(lease) or 0) > 0:
            raise InputError(f"lease is {lease!r}; give a number of seconds above 0")
        if not isinstance(fixed or {}, Mapping):
            raise InputError(f"fixed is {fixed!r:.60}; give a dict of parameters and their values")
        request = Request(owner, plain(fixed or {}), new, None if resume else frozenset(), whole)

        def choose(history: History) -> Decision:
            _check_room(history, 1)
            return decide(self._beliefs(request), self._parts())

        with self._lock:
            self._journal.write(self._lapsing)
            return self._grant(choose, owner, lease and float(lease))

    def ask_batch(self, size: int, *, same: Sequence[str] = (), fixed: Mapping[str, Any] | None = None) -> list[Trial]:
        """Up to `size` trials to run side by side. They share one value, the best, of each parameter in `same`."""
        if whole_number("size", size) > _LARGEST_BATCH:
            raise InputError(f"size is {size:,}; ask for at most {_LARGEST_BATCH:,} trials at once")
        same, batch = [same] if isinstance(same, str) else list(same), list[Trial]()
        with self._lock:
            space = self.history.space
            names = [*space.layout.names, *space.fill({}).params]
            for name in set(same) - set(names):
                raise InputError(f"same names {name!r}, no parameter; {one_of(name, dict.fromkeys(names))}")
            while len(batch) < size and (trial := self.ask(fixed=fixed)):
                batch.append(trial)
                fixed = {**(fixed or {}), **{name: trial.params[name] for name in same if name in trial.params}}
        return batch

    def extend(self, trial: Trial | int, *, resume: bool = True, new: bool = True) -> Trial | None:
        """For a paused run that cannot wait: more steps now, or None if it does not pay and should be ended.

        `resume=False` says that no other paused run will ever go on, and `new=False` that boxwise chooses no new ones.
        """
        with self._lock:
            history = self.history
            number = look_up(history, trial).number
            if (grant := history.paused.get(number)) is None:
                return None

            def choose(history: History) -> Decision:
                request = Request(grant.owner, new=new, resumable=None if resume else frozenset([number]))
                return extension(self._beliefs(request), self._parts(), number) if number in history.paused else None

            return self._grant(choose, grant.owner, grant.lease)

    def tell(
        self,
        trial: Trial | int,
        value: Value | Sequence[Value],
        cost: Costs = None,
        *,
        params: Mapping[str, Any] | None = None,
        constraints: Any = None,
        notes: Any = None,
        seconds: Costs = None,
        reached: int | None = None,
        finished: bool = False,
    ) -> Trial:
        """Record a result durably. None, NaN or an infinity is a failure.

        Without `cost`, the known cost is charged, or else `seconds`, which are by default those since `ask`. `params`
        gives the values that ran, where they differ from those suggested.

        With steps, give a value and a cost for each step granted, or the last value and the total cost. `reached` is
        the last step run, if that is not `trial.until`. `finished` says that the run has ended by itself.
        """
        told = Told(State.COMPLETE, value, cost, seconds, None, notes, constraints, params, False, reached, finished)
        return self._tell(trial, told.unpacked())

    def fail(
        self,
        trial: Trial | int,
        cost: float | None = None,
        *,
        error: object = None,
        notes: Any = None,
        seconds: float | None = None,
        timed_out: bool = False,
    ) -> Trial:
        """Record that a trial gave no result. It is charged, and the search keeps away from its params.

        If it `timed_out`, its cost is learned as a lower bound.
        """
        text = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else str(error or "it failed")
        return self._tell(trial, Told(State.FAILED, None, cost, seconds, text, notes, timed_out=bool(timed_out)))

    def abandon(
        self,
        trial: Trial | int,
        cost: float | None = None,
        *,
        error: str = "it was abandoned",
        seconds: float | None = None,
    ) -> Trial:
        """Give up a pending trial without blaming its params, and free the budget that it reserved.

        A run that has told some steps goes back to being paused.
        """
        return self._tell(trial, Told(State.LOST, None, cost, seconds, error))

    def correct(
        self,
        trial: Trial | int,
        value: Value,
        cost: float | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        constraints: Any = None,
        notes: Any = None,
    ) -> Trial:
        """Replace the value of a finished trial, and whatever else is given. The log keeps both versions."""
        told = Told(State.COMPLETE, value, cost, notes=notes, constraints=constraints, params=params).unpacked()
        return self._change(trial, lambda history: correcting(history, trial, told))

    def rewind(self, trial: Trial | int, step: int = 0) -> Trial:
        """Say from which step a run can go on, since it has lost its state or has only a checkpoint.

        Steps that it runs again are charged again. A paused run is released by its owner, for anyone to resume.
        """

        def plan(history: History) -> list[Event]:
            run = look_up(history, trial)
            if run.steps is None or run.state not in (State.PENDING, State.PAUSED):
                raise InputError(f"trial {run.number} is no unfinished run with steps, so it cannot be rewound")
            if whole_number("step", step) > len(run.curve):
                raise InputError(f"step is {step}; give one that trial {run.number} has told, up to {len(run.curve)}")
            if run.state == State.PAUSED:
                return [Released(run.number, int(step))]
            owner, at, lease = history.pending[run.number]
            until = max(run.until or 0, int(step) + 1)
            cost = run.expected_cost and run.expected_cost * (until - step) / ((run.until or 0) - run.step)
            return [Resumed(run.number, int(step), until, at, cost, owner=owner, lease=lease)]

        return self._change(trial, plan)

    def renew(self, *trials: Trial | int) -> None:
        """Start the leases of these trials afresh. Any thread may call it, even while another one asks."""
        history, by_length = self._journal.history, dict[float, list[int]]()
        for number in (look_up(history, trial).number for trial in trials):
            if (grant := history.pending.get(number) or history.paused.get(number)) and grant.lease:
                by_length.setdefault(grant.lease, []).append(number)
        for seconds, numbers in by_length.items():
            self._journal.store.renew(numbers, seconds)

    def add(
        self,
        params: Mapping[str, Any],
        value: Value,
        cost: float | None = None,
        *,
        charge: bool = True,
        constraints: Any = None,
        notes: Any = None,
    ) -> Trial:
        """Record a result from elsewhere. Its cost counts as spent unless `charge` is off."""
        told = Told(State.COMPLETE, value, cost, notes=notes, constraints=constraints).unpacked()
        given: Any = params
        trial = Trial(0, given, told.state, told.value, told.cost, told.notes, constraints=told.constraints)
        return self.add_trials([trial], charge=bool(charge))[0]

    def add_trials(self, trials: Iterable[Trial], *, charge: bool | None = None) -> list[Trial]:
        """Record trials from elsewhere, such as another study's: all or none. `charge` overrides their `charged`."""
        listed = [trial if charge is None else replace(trial, charged=charge) for trial in trials]

        def plan(history: History) -> list[Event]:
            _check_room(history, len(listed))
            numbered = enumerate(listed, len(history.trials))
            return [event for number, one in numbered for event in adding(history, number, one, self._known_cost)]

        with self._lock:
            self._journal.write(plan)
            everything = self._journal.history.trials
            return [own_copy(trial) for trial in everything[len(everything) - len(listed) :]]

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Try these params next, unless they have been tried or the budget cannot pay for them."""
        with self._lock:
            self._journal.write(lambda history: [Enqueued(*history.space.fill(params))])

    def note(self, trial: Trial | int, notes: Any) -> None:
        """Attach notes to a trial at any time. A dict is merged into the notes that it has."""
        self._change(trial, lambda history: noting(look_up(history, trial).number, notes))

    def record_stop(self, reason: StopReason) -> None:
        """For whatever drives `ask` and `tell`: log why it ended, as `stop_reason`."""
        with self._lock:
            self._journal.write(lambda history: _stopping(history, reason))

    @cached_property
    def _stopwatch(self) -> "_Stopwatch":
        return _Stopwatch()

    def _change(self, trial: Trial | int, plan: Callable[[History], list[Event]], keep: bool = False) -> Trial:
        with self._lock:
            self._journal.write(plan, keep=keep)
            return own_copy(look_up(self._journal.history, trial))

    def _grant(self, choose: Callable[[History], Decision], owner: str | None, lease: float | None) -> Trial | None:
        def plan(history: History) -> list[Event]:
            with one_blas_thread():
                decision = choose(history)
            if isinstance(decision, Started | Resumed):
                return [replace(decision, at=time.time(), overhead=stopwatch.unbilled, owner=owner, lease=lease)]
            return [] if decision is None else _stopping(history, decision)

        with self._stopwatch as stopwatch:
            match self._journal.decide(plan):
                case [Started() | Resumed() as granted]:
                    trial = self._journal.history.trials[getattr(granted, "number", -1)]
                    stopwatch.hand_out(trial.number, granted.overhead)
                    return own_copy(trial)
            return None

    def _lapsing(self, history: History) -> list[Event]:
        """A lease runs from its grant until it is first renewed, and by the store's clock after that."""
        now, grants = time.time(), (*history.pending.items(), *history.paused.items())
        overdue = {number for number, (_, at, lease) in grants if lease and at + lease < now}
        return [
            Released(trial.number, trial.step)
            if trial.curve
            else Finished(trial.number, State.LOST, now, error="its lease was not renewed")
            for trial in (history.trials[n] for n in sorted(overdue and overdue - self._journal.store.leased()))
        ]

    def _tell(self, given: Trial | int, told: Told) -> Trial:
        number, plans = getattr(given, "number", given), list[Plan]()
        if told.seconds is None and isinstance(number, int):
            told = replace(told, seconds=self._stopwatch.since_handed_out(number))

        def plan(history: History) -> list[Event]:
            plans.append(telling(history, given, told, self._known_cost))
            return plans[-1].events

        with self._lock, self._stopwatch:
            try:
                trial = self._change(given, plan, keep=True)
            except StorageError as failure:
                outcome = f"trial {number} gave {told.error if told.value is None else told.value!s:.2000}"
                raise StorageError(
                    f"{failure}. Not saved yet, so tell it again, or go on and it will be: {outcome}"
                ) from failure
            self._stopwatch.take_back(trial.number)
        if (complaint := plans[-1].complaint) and trial.cost_source == CostSource.ESTIMATED:
            raise complaint
        return trial


class _Stopwatch:
    """Times the trials that this process hands out, and its own work until a log entry carries those seconds."""

    def __init__(self) -> None:
        self._banked = self._since = 0.0
        self._handed_out: dict[int, float] = {}

    def __enter__(self) -> "_Stopwatch":
        self._since = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self._banked = self.unbilled

    @property
    def unbilled(self) -> float:
        return self._banked + time.perf_counter() - self._since

    def hand_out(self, number: int, billed: float) -> None:
        self._banked -= billed
        self._handed_out[number] = time.perf_counter()

    def since_handed_out(self, number: int) -> float | None:
        since = self._handed_out.get(number)
        return None if since is None else time.perf_counter() - since

    def take_back(self, number: int) -> None:
        self._handed_out.pop(number, None)


def _check_room(history: History, more: int) -> None:
    if len(history.trials) + more > MOST_TRIALS:
        raise InputError(f"a study holds at most {MOST_TRIALS:,} trials; start a new one, and add the best to it")


def _stopping(history: History, reason: StopReason) -> list[Event]:
    return [] if reason == history.stop_reason else [Stopped(str(reason), reason.kind, reason.evidence)]
