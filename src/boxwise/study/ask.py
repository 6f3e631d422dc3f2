"""The half of ask and tell that hands work out: each call reads the log, decides, and appends."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from boxwise.errors import InputError, one_of
from boxwise.history.events import Enqueued, Event, Finished, Released, Resumed, Started, Stopped
from boxwise.history.history import History
from boxwise.history.trials import UNFINISHED, State, StopReason, Trial, copy_trial
from boxwise.maths.threads import one_blas_thread
from boxwise.study.add_events import check_trial_limit
from boxwise.study.decide import Decision, decide, decide_extension
from boxwise.study.tell import TellMixin
from boxwise.study.tell_events import find_trial
from boxwise.surrogates.fitted import Surrogates
from boxwise.surrogates.request import AskRequest
from boxwise.values import finite_number, format_params, to_builtin, whole_number

_MAX_BATCH = 2000


class AskTell(TellMixin):
    def ask(
        self,
        *,
        lease: float | None = None,
        fixed: Mapping[str, Any] | None = None,
        owner: str | None = None,
        new: bool = True,
        resume: bool = True,
        whole: bool = False,
        interruptible: bool = False,
    ) -> Trial | None:
        """The next trial, or None if nothing is worth starting. If that is final, `stop_reason` says why.

        With `lease`, the trial is lost unless it is told or renewed within so many seconds. `fixed` holds some
        parameters at given values. `owner` names a worker: a run that it pauses is its alone until it is released.
        `interruptible=True` promises that running trials are ended once the budget is used up, so that one which
        runs late need not hold up the next.

        With steps, `new=False` only finishes the paused runs that may yet win, `resume=False` only starts new ones,
        and `whole=True` grants all the steps at once.
        """
        if lease is not None and not (finite_number(lease) or 0) > 0:
            raise InputError(f"lease is {lease!r}; give a number of seconds above 0")
        if not isinstance(fixed or {}, Mapping):
            raise InputError(f"fixed is {fixed!r:.60}; give a dict of parameters and their values")
        if not isinstance(owner, str | None):
            raise InputError(f"owner is {owner!r:.60}; give a worker's name as text")
        request = AskRequest(owner, to_builtin(fixed or {}, or_text=True), new, None if resume else frozenset(), whole)
        request = replace(request, interruptible=bool(interruptible))

        def choose(history: History) -> Decision:
            check_trial_limit(history, 1)
            return decide(self._beliefs_now(history, request), self._parts())

        with self._lock:
            self._journal.write(self._lapsing)
            return self._grant(choose, owner, lease and float(lease))

    def ask_batch(self, size: int, *, same: Sequence[str] = (), fixed: Mapping[str, Any] | None = None) -> list[Trial]:
        """Up to `size` trials to run side by side. They share one value, the best, of each parameter in `same`."""
        if whole_number("size", size) > _MAX_BATCH:
            raise InputError(f"size is {size:,}; ask for at most {_MAX_BATCH:,} trials at once")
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
            number = find_trial(history, trial).number
            if (grant := history.paused.get(number)) is None:
                return None

            def choose(history: History) -> Decision:
                request = AskRequest(grant.owner, new=new, resumable=None if resume else frozenset([number]))
                return (
                    decide_extension(self._beliefs_now(history, request), self._parts(), number)
                    if number in history.paused
                    else None
                )

            return self._grant(choose, grant.owner, grant.lease)

    def rewind(self, trial: Trial | int, step: int = 0) -> Trial:
        """Say from which step a run can go on, since it has lost its state or has only a checkpoint.

        Steps that it runs again are charged again. A paused run is released by its owner, for anyone to resume.
        """

        def plan(history: History) -> list[Event]:
            run = find_trial(history, trial)
            if run.steps is None or run.state not in UNFINISHED:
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
        for number in (find_trial(history, trial).number for trial in trials):
            if (grant := history.pending.get(number) or history.paused.get(number)) and grant.lease:
                by_length.setdefault(grant.lease, []).append(number)
        for seconds, numbers in by_length.items():
            self._journal.store.renew(numbers, seconds)

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Try these params next, unless they have been tried or the budget cannot pay for them."""

        def plan(history: History) -> list[Event]:
            point, where = history.space.fill(params), self._functions().given.get("where")
            if where and not where(dict(point.params)):
                raise InputError(f"where rules out ({format_params(point.params)}); enqueue params that it allows")
            return [Enqueued(*point)]

        with self._lock:
            self._journal.write(plan)

    def record_stop(self, reason: StopReason) -> None:
        """For whatever drives `ask` and `tell`: log why it ended, as `stop_reason`."""
        with self._lock:
            self._journal.write(lambda history: _stopping(history, reason))

    def _beliefs_now(self, history: History, request: AskRequest) -> Surrogates:
        ours = frozenset(n for n in history.pending if self._stopwatch.since_handed_out(n) is not None)
        # A named worker's loop never hears from a trial that was asked for by hand.
        ours = frozenset(n for n in ours if history.pending[n].owner or not request.owner)
        return self._surrogates(replace(request, handed_out=ours))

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
                    return copy_trial(trial)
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


def _stopping(history: History, reason: StopReason) -> list[Event]:
    return [] if reason == history.stop_reason else [Stopped(str(reason), reason.kind, reason.evidence)]
