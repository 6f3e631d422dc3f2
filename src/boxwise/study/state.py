"""What one process holds for a study: the journal, the user's code, which is never stored, and caches."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from boxwise.acquisition.candidates import DEFAULT_EFFORT, CandidateSearch, SearchEffort
from boxwise.acquisition.context import Context
from boxwise.history.events import Configured, Event, to_record
from boxwise.history.history import History
from boxwise.maths.numerics import Array, Indices
from boxwise.maths.threads import one_blas_thread
from boxwise.spaces import Space
from boxwise.storage.journal import EventBuilder, Journal
from boxwise.study.registry import Parts
from boxwise.study.settings import SettingsUpdate
from boxwise.study.stopwatch import Stopwatch
from boxwise.study.user_functions import UserFunctions
from boxwise.study.warm_start import warm_start_events
from boxwise.surrogates.fitted import Surrogates
from boxwise.surrogates.observations import Observations
from boxwise.surrogates.purchases import PurchaseLedger
from boxwise.surrogates.request import AskRequest


class StudyState:
    """Hold `lock` to use `journal`, `functions`, `observations`, `ledger` or `surrogates`. The rest take it."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.lock = threading.RLock()
        self.stopwatch = Stopwatch()
        history = journal.history
        self._given_parts: dict[str, Any] = {}
        self._functions = UserFunctions(history.space, history.settings, {})
        self._observations = Observations(history)
        self._ledger: PurchaseLedger | None = None

    @property
    def history(self) -> History:
        """The latest history, including what other processes have written."""
        with self.lock:
            return self.journal.sync()

    def write(self, build_events: EventBuilder) -> None:
        with self.lock:
            self.journal.write(build_events)

    def close(self) -> None:
        with self.lock, closing(self.journal.store):
            self.journal.flush()

    def configure(self, update: SettingsUpdate, space: Space | None = None, keep_results: bool = False) -> None:
        """Check and store new settings, and a new `space` if one is given. After an error, nothing has changed."""
        functions = self._functions

        def build_events(history: History) -> list[Event]:
            nonlocal functions
            stored = Configured(seed=secrets.randbits(32)) if self.journal.is_new else history.settings
            settings = update.apply_to(stored, history.space, history)
            functions = self._functions.updated(history.space, settings, update)
            functions.check()
            if settings.where and self.journal.is_reshaping:
                functions.formulas().check()
            has_changed = self.journal.is_new or to_record(settings) != to_record(stored)
            if has_changed or update.parts or self.journal.is_reshaping:
                Parts(settings, self._given_parts | update.parts).validate(history.space)
            earlier = [] if update.warm_start is None else warm_start_events(update.warm_start, history, settings)
            return [settings, *earlier] if has_changed else earlier

        with self.lock:
            if space is None:
                self.journal.write(build_events)
            else:
                self.journal.reshape(space, build_events, keep_results)
            self._given_parts, self._functions = self._given_parts | update.parts, functions
            if update.warm_start:  # now, so that the first trial is not charged for this fit
                with one_blas_thread():
                    self.observations().earlier.sources()

    @contextmanager
    def context(self, effort: SearchEffort = DEFAULT_EFFORT, *, strict: bool = False) -> Iterator[Context]:
        """The models for the latest history. The study is locked while this is open."""
        with self.lock, one_blas_thread():
            self.journal.sync()
            yield Context(CandidateSearch(self.surrogates(AskRequest(), strict=strict), effort))

    def parts(self) -> Parts:
        return Parts(self.journal.history.settings, self._given_parts)

    def functions(self) -> UserFunctions:
        history = self.journal.history
        self._functions = self._functions.updated(history.space, history.settings)
        return self._functions

    def observations(self) -> Observations:
        if self._observations.history is not self.journal.history:  # the space has changed
            self._observations = Observations(self.journal.history)
        self._observations.update()
        return self._observations

    def ledger(self) -> PurchaseLedger | None:
        """The known costs and the purchases made so far. None if cost is learned."""
        history, costs, cached = self.journal.history, self.functions().costs(), self._ledger
        if not cached or cached.history is not history or cached.costs is not costs:
            self._ledger = PurchaseLedger(history, costs) if costs else None
        return self._ledger

    def surrogates(self, request: AskRequest, *, strict: bool = True) -> Surrogates:
        """The models for one decision. They are fitted on first use.

        If the study needs user code that this process was not given, `strict` raises an error. Otherwise a default
        takes its place, so that any stored study can be read.
        """
        history, functions = self.journal.history, self.functions()
        settings, parts = history.settings, self.parts() if strict else self.parts().with_default_parts()

        def can_use(name: str, is_function: bool) -> bool:
            return strict or not is_function or name in functions.given

        def longest_run(points: Array) -> Indices:
            return np.full(len(points), max(history.most_steps, 1))

        passes_where = functions.passes_formulas if settings.where else None
        if settings.where_function and can_use("where", True):
            passes_where = functions.passes_where
        steps_of = functions.steps if can_use("steps", settings.steps_function) else longest_run
        ledger = self.ledger() if can_use("cost", settings.cost_function) else None
        # Only the model of curves learns from runs that were stopped early and will not be finished.
        has_partial_runs = not request.whole or (bool(history.paused) and request.resumable == frozenset())
        can_pause = settings.has_steps and settings.steps != 1  # a run of one step is a whole trial
        return Surrogates(
            history=history,
            observations=self.observations(),
            model=parts["model"],
            cost_model=parts["cost_model"],
            known_costs=ledger.for_new_trial() if ledger else None,
            request=request,
            passes_where=passes_where,
            formulas=functions.formulas() if settings.where else None,
            steps_of=steps_of if settings.has_steps else None,
            is_multistage=can_pause and hasattr(parts["policy"], "advance") and has_partial_runs,
            unreserved_cost=ledger.unreserved_cost() if ledger else 0.0,
        )
