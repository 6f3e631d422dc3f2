"""Cross-validation with folds as steps: the study chooses which candidate runs its next folds.

This is a plain ask/tell loop on joblib. It does not use `external_trials`, which reconciles a study with trials that
another library controls.
"""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from boxwise.history.trials import State, StopReason, Trial
from boxwise.study import Study
from boxwise.values import count_of

FoldResult = dict[str, Any]  # what scikit-learn's _fit_and_score returns

_MAX_FAILURES = 30  # candidates, while none has succeeded and there is no n_iter to end the search
_WANTED_RUNS, _MIN_RUNS = 40, 12  # of the baseline on every fold, that a budget should pay for
_MIN_TEST_ROWS = 1000  # on fewer, a search mostly selects luck


def affordable_folds(budget: float, fold_seconds: float, fold_rows: int) -> int:
    """How many folds leave enough candidates. A small table gives up some candidates for more test rows."""
    folds = budget / max(fold_seconds, 1e-6)
    for_rows = min(math.ceil(_MIN_TEST_ROWS / fold_rows), int(folds / _MIN_RUNS))
    return max(int(folds / _WANTED_RUNS), for_rows, 1)


@dataclass
class FoldScheduler:
    study: Study
    # Fits and scores a candidate on one fold, in any process. It gets the result of the first fold, if there is one.
    task: Callable[[Trial, int, FoldResult | None], Callable[[], FoldResult]]
    score_of: Callable[[FoldResult], float]
    n_iter: int | None
    on_result: Callable[[Trial], None]
    needs_first_fold: Callable[[Trial], bool]  # whether a candidate's other folds must wait for it
    first_fold: tuple[FoldResult, float] | None = (
        None  # of the first candidate, with its seconds, if it has already run
    )
    results: defaultdict[int, dict[int, FoldResult]] = field(default_factory=lambda: defaultdict(dict))
    _running: dict[int, Trial] = field(default_factory=dict)
    _seconds: dict[tuple[int, int], float] = field(default_factory=dict)
    _lock: Any = field(default_factory=threading.Lock)  # joblib draws tasks in a thread of its own

    def run(self, n_jobs: int | None, pre_dispatch: int | str, second_stage: Callable[[], bool] | None = None) -> None:
        """Run folds until the study stops. Then call `second_stage`, which may extend the budget, and go on.

        If that returns True, it has enqueued a candidate, which runs all its folds before any other starts.

        With a budget or a price on cost, a free worker starts at once. Otherwise folds run in synchronous rounds, which
        keeps a seeded search reproducible. Rounds are also used on a backend that cannot stream results, such as
        "multiprocessing".
        """
        settings = self.study.history.settings
        can_stream = get_active_backend()[0].supports_return_generator
        has_limit = settings.budget or settings.min_gain_per_cost
        folds_per_round = math.inf if can_stream and has_limit else effective_n_jobs(n_jobs)
        return_as = "generator_unordered" if can_stream else "list"
        with Parallel(n_jobs, pre_dispatch=pre_dispatch, batch_size=1, return_as=return_as) as parallel:
            self._search(parallel, folds_per_round)
            if second_stage:
                if second_stage() and (trial := self._ask()):
                    self._run_all(parallel, self._calls(trial, trial.until))
                    if (trial := self.study.history.trials[trial.number]).state == State.PAUSED:
                        self._run_all(parallel, self._calls(trial, trial.steps))
                self._search(parallel, folds_per_round)
            reason = self._stop_reason() or self.study.stop_reason
            while leader := self._fallback_candidate():
                self._run_all(parallel, self._calls(leader, leader.steps))
        if reason:
            self.study.record_stop(reason)

    def _search(self, parallel: Parallel, folds_per_round: float) -> None:
        while first := self._ask():
            self._run_all(parallel, self._tasks(first, folds_per_round))

    def _run_all(self, parallel: Parallel, calls: Iterable[Any]) -> None:
        for number, fold, result, seconds in parallel(calls):
            self._receive(number, fold, result, seconds)

    def _ask(self) -> Trial | None:
        with self._lock:
            history = self.study.history
            if self._all_failed():
                return None
            trial = self.study.ask(new=len(history.trials) != self.n_iter, whole=history.settings.steps == 1)
        return replace(trial, until=1) if trial and not trial.step and self.needs_first_fold(trial) else trial

    def _tasks(self, trial: Trial | None, folds_per_round: float) -> Iterator[Any]:
        while trial:
            yield from self._calls(trial, trial.until)
            folds_per_round -= (trial.until or 0) - trial.step
            trial = self._ask() if folds_per_round > 0 else None

    def _calls(self, trial: Trial, until: int | None) -> list[Any]:
        self._running[trial.number] = replace(trial, until=until)
        number, first = trial.number, self.results[trial.number].get(0)
        return [
            delayed(tuple)((number, fold, *self.first_fold))
            if self.first_fold and number == fold == 0
            else delayed(_timed)(number, fold, self.task(trial, fold, first))
            for fold in range(trial.step, until or 0)
        ]

    def _receive(self, number: int, fold: int, result: FoldResult, seconds: float) -> None:
        trial, results = self._running[number], self.results[number]
        results[fold], self._seconds[number, fold] = result, seconds
        if len(results) != trial.until:
            return
        scores = [math.nan if results[k]["fit_error"] else self.score_of(results[k]) for k in range(len(results))]
        with np.errstate(invalid="ignore"):
            means = np.cumsum(scores) / np.arange(1, len(scores) + 1)
        costs = [self._seconds.pop((number, k)) for k in range(trial.step, len(results))]
        with self._lock:
            updated = self.study.tell(trial, means[trial.step :].tolist(), seconds=costs, reached=len(results))
        self.on_result(updated)

    def _fallback_candidate(self) -> Trial | None:
        """There must be a best candidate, so if none has finished, finish the one that ran the most folds."""
        history = self.study.history
        partial = [] if history.best else [history.trials[number] for number in history.paused]
        return max(partial, key=lambda trial: (trial.step, trial.curve[-1]), default=None)

    def _all_failed(self) -> bool:
        history = self.study.history
        return history.states[State.FAILED] >= _MAX_FAILURES and not (history.best or history.paused or self.n_iter)

    def _stop_reason(self) -> StopReason | None:
        if self._all_failed():
            return StopReason(f"the first {_MAX_FAILURES} candidates failed", "failed")
        if len(self.study.history.trials) == self.n_iter:
            return StopReason(f"it reached n_iter, {count_of(self.n_iter, 'candidate')}", "n_trials")
        return None


def _timed(number: int, fold: int, task: Callable[[], FoldResult]) -> tuple[int, int, FoldResult, float]:
    start = time.perf_counter()
    return number, fold, task(), time.perf_counter() - start
