"""What the callbacks of all experiment trackers share: what is logged of a trial, and when."""

import logging
import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from boxwise.errors import BoxwiseError, InputError
from boxwise.execution.folders import study_id
from boxwise.history.history import History
from boxwise.history.masking import masked, masked_data
from boxwise.history.trials import State, Trial
from boxwise.study import Study
from boxwise.study.optimize import Observer
from boxwise.study.tell_events import find_trial
from boxwise.values import Params, count_of

logger = logging.getLogger("boxwise")

_PATIENCE = 100.0  # seconds without progress after which a search no longer waits; W&B's own limit is 90
_SILENT_WAIT = 5.0  # seconds
_FAILURES_IN_A_ROW = 3  # then the tracker is down, and it is not just refusing one trial


@dataclass(frozen=True)
class TrackedTrial:
    """A trial as plain data, without secrets."""

    study: str
    number: int
    state: State
    params: Params
    metrics: dict[str, float]  # the objectives only if it is complete, so that a paused run never ranks as a result
    curve_name: str
    curve: list[tuple[int, float]]  # steps from 1, and their values
    details: dict[str, Any]
    started: float
    ended: float

    @property
    def name(self) -> str:
        return f"trial-{self.number}"


def tracked(history: History, trial: Trial) -> TrackedTrial:
    names = [objective.name for objective in history.objectives]
    results = dict(zip(names, trial.values.values(), strict=True)) if trial.state == State.COMPLETE else {}
    outcomes = {name: value for name, value in trial.outcomes.items() if name not in names}
    own = {"cost": trial.cost, "stderr": trial.stderr, "steps": len(trial.curve) or None}
    details = {"number": trial.number, "state": str(trial.state), "origin": trial.origin}
    details |= {"error": trial.error} if trial.error else {}
    details |= {"notes": trial.notes} if trial.notes else {}
    if trial.constraints and trial.state == State.COMPLETE:
        details["feasible"] = trial.feasible
    return TrackedTrial(
        study_id(history),
        trial.number,
        trial.state,
        masked_data(trial.params),
        {masked(name): value for name, value in (own | outcomes | results).items() if value is not None},
        f"curve/{masked(names[0])}",
        [(step, value) for step, value in enumerate(trial.curve, 1) if value is not None],
        masked_data(details),
        trial.started,
        trial.finished or max((spell.finished for spell in trial.spells), default=trial.started),
    )


def optional_text(name: str, value: Any) -> str | None:
    if value is None or (isinstance(value, str) and value):
        return value
    raise InputError(f"{name} is {masked(repr(value)):.60}; give text, or leave it out")


class TrackerCallback(Observer):
    """A thread does the logging, so that a tracker that is slow or down neither delays the search nor ends it."""

    _TRACKER = ""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[tuple[str, int], TrackedTrial] = {}
        self._failures: Counter[tuple[str, int]] = Counter()
        self._is_writing = self._has_news = False
        self._error = ""

    @abstractmethod
    def _write(self, trial: TrackedTrial) -> None:
        """Create the trial's run, or bring it up to date."""

    def __call__(self, study: Study, trial: Trial) -> None:
        self._add(study.history, [trial])

    def on_search_end(self, study: Study, trials: list[Trial]) -> None:
        self._add(study.history, trials)
        if problem := self._wait():
            logger.warning("%s. They are in the study. To log them later, call the callback's log(study).", problem)

    def log(self, study: Study, *trials: Trial | int) -> None:
        """Log trials now, and wait for the tracker. A trial that is logged again keeps its run.

        Parameters
        ----------
        study : Study
            The study, which need not be running.
        *trials : Trial or int
            Its trials or their numbers. By default, all of them. Pending trials are left out.

        Raises
        ------
        BoxwiseError
            If the tracker did not take every trial.
        """
        if not isinstance(study, Study):
            raise InputError(f"study is a {type(study).__name__}; give a Study, as from bw.load")
        history = study.history
        self._add(history, [find_trial(history, trial) for trial in trials] or history.trials)
        if problem := self._wait():
            raise BoxwiseError(problem)

    def _add(self, history: History, trials: Iterable[Trial]) -> None:
        new = [tracked(history, trial) for trial in trials if trial.state != State.PENDING]
        with self._changed:
            self._waiting |= {(one.study, one.number): one for one in new}
            self._has_news = True
            if self._waiting and not self._is_writing:
                self._is_writing = True
                threading.Thread(target=self._write_waiting, name=f"boxwise {self._TRACKER}", daemon=True).start()

    def _wait(self) -> str:
        """What is left unlogged and why, or nothing."""
        with self._changed:
            if not self._changed.wait_for(lambda: not self._is_writing, min(_SILENT_WAIT, _PATIENCE)):
                logger.warning("Waiting for %s to take %s.", self._TRACKER, count_of(len(self._waiting), "trial"))
            while self._is_writing and self._changed.wait(_PATIENCE):
                pass
            why = "it does not answer" if self._is_writing else self._error
            return f"{self._TRACKER} lacks {count_of(len(self._waiting), 'trial')}: {why}" if self._waiting else ""

    def _write_waiting(self) -> None:
        while True:
            with self._changed:
                if not self._has_news:
                    self._is_writing = False
                    self._changed.notify_all()
                    return
                self._has_news, keys = False, sorted(self._waiting, key=self._failures.__getitem__)
            in_a_row = 0
            for key in keys:
                in_a_row = 0 if self._try(key) else in_a_row + 1
                if in_a_row == _FAILURES_IN_A_ROW:
                    break

    def _try(self, key: tuple[str, int]) -> bool:
        trial = self._waiting[key]
        try:
            self._write(trial)
        except Exception as error:
            is_first, self._error = not self._error, masked(f"{type(error).__name__}: {error}").rstrip(".")
            self._failures[key] += 1
            if is_first:
                logger.warning(
                    "%s did not take trial %d, which will be tried again: %s", self._TRACKER, key[1], self._error
                )
            return False
        with self._changed:
            if self._waiting[key] is trial:
                del self._waiting[key]
            self._changed.notify_all()
        return True
