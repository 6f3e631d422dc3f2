"""Leases: a trial is released if its worker neither reports nor renews it in time."""

import time
from collections.abc import Iterable

from boxwise.history.events import Event, Finished, Released
from boxwise.history.history import History
from boxwise.history.trials import State, Trial
from boxwise.storage.journal import Journal
from boxwise.study.state import StudyState
from boxwise.study.tell_events import find_trial


def renew_leases(journal: Journal, trials: Iterable[Trial | int]) -> None:
    """This does not take the study's lock, so that a slow `ask` in another thread cannot make a lease expire."""
    history, by_duration = journal.history, dict[float, list[int]]()
    for number in (find_trial(history, trial).number for trial in trials):
        if (assignment := history.pending.get(number) or history.paused.get(number)) and assignment.lease:
            by_duration.setdefault(assignment.lease, []).append(number)
    for seconds, numbers in by_duration.items():
        journal.store.renew(numbers, seconds)


def expire_leases(state: StudyState) -> None:
    """Mark each trial with an expired lease as lost, or as paused if it has reported some steps.

    A lease counts from the start of the trial until it is first renewed. After that the store's clock decides.
    """

    def build_events(history: History) -> list[Event]:
        now, assignments = time.time(), (*history.pending.items(), *history.paused.items())
        overdue = {number for number, (_, at, lease) in assignments if lease and at + lease < now}
        expired = overdue - state.journal.store.leased() if overdue else set()
        return [
            Released(trial.number, trial.step)
            if trial.curve
            else Finished(trial.number, State.LOST, now, error="its lease was not renewed")
            for trial in (history.trials[number] for number in sorted(expired))
        ]

    state.write(build_events)
