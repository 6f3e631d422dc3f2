"""A study as one process holds it: its journal, its settings with the code that is not stored, and its beliefs."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Unpack

import numpy as np

from boxwise.acquisition.candidates import DEFAULT_EFFORT, THOROUGH_EFFORT, CandidateSearch
from boxwise.acquisition.context import Context
from boxwise.history.events import Configured, Event, to_record
from boxwise.history.history import History
from boxwise.history.trials import Recommendation, copy_trial
from boxwise.maths.numerics import Array, Indices
from boxwise.maths.threads import one_blas_thread
from boxwise.policies.per_cost import NextTrialOption, next_trial_options
from boxwise.spaces import Space, SpaceLike, as_space
from boxwise.storage import Location, open_store, without_password
from boxwise.storage.journal import Journal
from boxwise.study.registry import MissingPartError, Parts
from boxwise.study.settings import Settings, SettingsUpdate, check_direction
from boxwise.study.user_functions import UserFunctions
from boxwise.surrogates.fitted import Surrogates, fit_objective
from boxwise.surrogates.observations import Observations
from boxwise.surrogates.purchases import PurchaseLedger
from boxwise.surrogates.request import AskRequest


class StudyBase:
    def __init__(
        self,
        space: SpaceLike | None,
        *,
        direction: str | None = None,
        storage: Location | None = None,
        name: str | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        check_direction(direction)
        changes = SettingsUpdate(settings)
        searched = None if space is None and storage is not None else as_space(space or {})
        self._journal = Journal(open_store(storage, name, create=searched is not None), searched, direction)
        history = self._journal.history
        self._observations = Observations(history)
        self._given_parts: dict[str, Any] = {}
        self._given_functions = UserFunctions(history.space, history.settings, {})
        self._kept_prices: PurchaseLedger | None = None
        self._lock = threading.RLock()
        self.storage, self.name = without_password(storage), name
        self._configure(changes)

    def configure(self, **settings: Unpack[Settings]) -> None:
        """Change settings, such as `budget`, for the rest of the study."""
        self._configure(SettingsUpdate(settings))

    def reshape(self, space: SpaceLike, *, keep_results: bool = False) -> None:
        """Search another space from now on, keeping every trial. One that is now outside it cannot be the best.

        With `keep_results`, a pool lists only what may run next, so a trial whose row is gone can still be the best.
        """
        self._configure(SettingsUpdate({}), as_space(space), bool(keep_results))

    def close(self) -> None:
        """Release the database. Nothing is lost without this, since every result is written as it arrives."""
        with self._lock, closing(self._journal.store):
            self._journal.flush()

    @property
    def history(self) -> History:
        """The study's whole state, for reading only."""
        with self._lock:
            return self._journal.sync()

    @contextmanager
    def context(self) -> Iterator[Context]:
        """What the next decision would see, for reading only. The study waits while this is open."""
        with self._lock, one_blas_thread():
            self._journal.sync()
            yield Context(CandidateSearch(self._surrogates(strict=False), DEFAULT_EFFORT))

    @property
    def recommended(self) -> Recommendation | None:
        """The finished trial that the model believes is best, which discounts a lucky one. None before any result."""
        with self._lock, one_blas_thread():
            history = self.history
            if history.best is None:
                return None
            observations = self._observed()
            try:
                posterior = fit_objective(self._parts()["model"], history, observations)
            except MissingPartError:
                return None
            trial = history.trials[observations.scored()[0][posterior.recommended]]
            trial = trial if history.is_eligible(trial) else history.best
            prediction = posterior.predict(observations.features[[trial.number]])
            predicted = history.sign * float(posterior.to_score(prediction.mean)[0])
            return Recommendation(**vars(copy_trial(trial)), predicted=predicted)

    def prospects(self) -> dict[int, float]:
        """The paused trials by number, each with the score that it may reach: larger is more promising."""
        with self.context() as context:
            paused = context.runs.paused
            return dict(zip(paused.numbers.tolist(), (paused.mean + paused.sd).tolist(), strict=True))

    def next_trial_options(self) -> list[NextTrialOption]:
        """The next trials that no other beats in both expected improvement and cost, cheapest first."""
        with self._lock, one_blas_thread():
            self._journal.sync()
            return next_trial_options(Context(CandidateSearch(self._surrogates(), THOROUGH_EFFORT)))

    def _configure(self, changes: SettingsUpdate, space: Space | None = None, keep_results: bool = False) -> None:
        def plan(history: History) -> list[Event]:
            stored = Configured(seed=secrets.randbits(32)) if self._journal.is_new else history.settings
            settings = changes.apply_to(stored, history.space, history)
            functions[:] = [self._given_functions.updated(history.space, settings, changes)]
            functions[0].check()
            is_news = self._journal.is_new or to_record(settings) != to_record(stored)
            if is_news or changes.parts or self._journal.is_reshaping:
                Parts(settings, self._given_parts | changes.parts).validate(history.space)
            return [settings] if is_news else []

        functions: list[UserFunctions] = []
        with self._lock:
            self._journal.write(plan) if space is None else self._journal.reshape(space, plan, keep_results)
            self._given_parts, self._given_functions = self._given_parts | changes.parts, functions[0]

    def _parts(self) -> Parts:
        return Parts(self._journal.history.settings, self._given_parts)

    def _functions(self) -> UserFunctions:
        history = self._journal.history
        self._given_functions = self._given_functions.updated(history.space, history.settings)
        return self._given_functions

    def _observed(self) -> Observations:
        if self._observations.history is not self._journal.history:  # the space has changed
            self._observations = Observations(self._journal.history)
        self._observations.update()
        return self._observations

    def _surrogates(self, request: AskRequest | None = None, strict: bool = True) -> Surrogates:
        """Unless `strict`, code that this process was not given is done without, so that any study can be read."""
        history, functions = self._journal.history, self._functions()
        request = request or AskRequest()
        settings, parts = history.settings, self._parts() if strict else self._parts().with_default_parts()

        def has(name: str, is_function: bool) -> bool:
            return strict or not is_function or name in functions.given

        def longest(points: Array) -> Indices:
            return np.full(len(points), max(history.most_steps, 1))

        steps_of = functions.steps if has("steps", settings.steps_function) else longest
        prices = self._prices() if has("cost", settings.cost_function) else None
        return Surrogates(
            history,
            self._observed(),
            parts["model"],
            parts["cost_model"],
            prices.for_new_trial() if prices else None,
            request,
            functions.passes_where if settings.where_function and has("where", True) else None,
            steps_of if settings.has_steps else None,
            settings.has_steps and hasattr(parts["policy"], "advance") and not request.whole,
            prices.unreserved_cost() if prices else 0.0,
        )

    def _prices(self) -> PurchaseLedger | None:
        history, costs, kept = self._journal.history, self._functions().costs(), self._kept_prices
        if not kept or kept.history is not history or kept.costs is not costs:
            self._kept_prices = PurchaseLedger(history, costs) if costs else None
        return self._kept_prices
