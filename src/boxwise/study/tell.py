"""The half of ask and tell that takes results in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from boxwise.errors import InputError, StorageError
from boxwise.history.events import Event
from boxwise.history.history import History
from boxwise.history.masking import masked
from boxwise.history.trials import Result, State, Trial, copy_trial, replace_trial
from boxwise.study.add_events import add_events
from boxwise.study.base import StudyBase
from boxwise.study.raw_result import RawResult
from boxwise.study.stopwatch import Stopwatch
from boxwise.study.tell_events import TellEvents, correction_events, find_trial, note_events, tell_events

Value = float | Result | None
Outcomes = Mapping[str, float | None] | None
ReportedCosts = float | Sequence[float] | None


class TellMixin(StudyBase):
    def tell(
        self,
        trial: Trial | int,
        value: Value | Sequence[Value],
        cost: ReportedCosts = None,
        *,
        params: Mapping[str, Any] | None = None,
        constraints: Any = None,
        outcomes: Outcomes = None,
        notes: Any = None,
        seconds: ReportedCosts = None,
        reached: int | None = None,
        finished: bool = False,
    ) -> Trial:
        """Record a result durably. None, NaN or an infinity is a failure.

        Without `cost`, the known cost is charged, or else `seconds`, which are by default those since `ask`. `params`
        gives the values that ran, where they differ from those suggested. `outcomes` are other measurements, by name.

        With steps, give a value and a cost for each step granted, or the last value and the total cost. `reached` is
        the last step run, if that is not `trial.until`. `finished` says that the run has ended by itself.
        """
        raw = RawResult(
            State.COMPLETE, value, cost, seconds, None, notes, constraints, params, False, reached, finished
        )
        return self._tell(trial, replace(raw, outcomes=outcomes).unpacked())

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
        return self._tell(trial, RawResult(State.FAILED, None, cost, seconds, text, notes, timed_out=bool(timed_out)))

    def abandon(
        self,
        trial: Trial | int,
        cost: float | None = None,
        *,
        error: str = "it was abandoned",
        seconds: float | None = None,
        timed_out: bool = False,
    ) -> Trial:
        """Give up a pending trial without blaming its params, and free the budget that it reserved.

        A run that has told some steps goes back to being paused. If it `timed_out`, its cost is a lower bound.
        """
        return self._tell(trial, RawResult(State.LOST, None, cost, seconds, str(error), timed_out=bool(timed_out)))

    def correct(
        self,
        trial: Trial | int,
        value: Value,
        cost: float | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        constraints: Any = None,
        outcomes: Outcomes = None,
        notes: Any = None,
    ) -> Trial:
        """Replace the value of a finished trial, and whatever else is given. The log keeps both versions."""
        raw = RawResult(
            State.COMPLETE, value, cost, notes=notes, constraints=constraints, params=params, outcomes=outcomes
        )
        return self._change(trial, lambda history: correction_events(history, trial, raw.unpacked()))

    def add(
        self,
        params: Mapping[str, Any],
        value: Value,
        cost: float | None = None,
        *,
        charge: bool = True,
        constraints: Any = None,
        outcomes: Outcomes = None,
        notes: Any = None,
    ) -> Trial:
        """Record a result from elsewhere. Its cost counts as spent unless `charge` is off."""
        raw = RawResult(State.COMPLETE, value, cost, notes=notes, constraints=constraints, outcomes=outcomes).unpacked()
        given: Any = params
        trial = Trial(
            0,
            given,
            raw.state,
            raw.value,
            raw.cost,
            raw.notes,
            constraints=raw.constraints,
            outcomes=raw.outcomes,
        )
        return self.add_trials([trial], charge=bool(charge))[0]

    def add_trials(self, trials: Iterable[Trial], *, charge: bool | None = None) -> list[Trial]:
        """Record trials from elsewhere, such as another study's: all or none. `charge` overrides their `charged`."""
        listed = list(trials)
        for other in (trial for trial in listed if not isinstance(trial, Trial)):
            raise InputError(f"trials holds {other!r:.60}; give bw.Trial objects, or use add()")
        listed = listed if charge is None else [replace_trial(trial, charged=charge) for trial in listed]
        with self._lock:
            self._journal.write(lambda history: add_events(history, listed, self._prices))
            everything = self._journal.history.trials
            return [copy_trial(trial) for trial in everything[len(everything) - len(listed) :]]

    def note(self, trial: Trial | int, notes: Any) -> None:
        """Attach notes to a trial at any time. A dict is merged into the notes that it has."""
        self._change(trial, lambda history: note_events(find_trial(history, trial).number, notes))

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch()

    def _change(self, trial: Trial | int, plan: Callable[[History], list[Event]], keep: bool = False) -> Trial:
        with self._lock:
            self._journal.write(plan, keep=keep)
            return copy_trial(find_trial(self._journal.history, trial))

    def _tell(self, given: Trial | int, raw: RawResult) -> Trial:
        number, plans = getattr(given, "number", given), list[TellEvents]()
        if raw.seconds is None and isinstance(number, int):
            raw = replace(raw, seconds=self._stopwatch.since_handed_out(number))

        def plan(history: History) -> list[Event]:
            plans.append(tell_events(history, given, raw, self._prices))
            return plans[-1].events

        with self._lock, self._stopwatch:
            try:
                trial = self._change(given, plan, keep=True)
            except StorageError as failure:
                outcome = f"trial {number} gave {masked(str(raw.error if raw.value is None else raw.value)):.2000}"
                raise StorageError(
                    f"{failure}. Not saved yet, so tell it again, or go on and it will be: {outcome}"
                ) from failure
            self._stopwatch.take_back(trial.number)
        if deferred_error := plans[-1].deferred_error:
            raise deferred_error
        return trial
