"""A study as one process holds it: its journal, its settings with the code that is not stored, and its beliefs."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Unpack

import numpy as np

from boxwise.context import THOROUGH, USUAL, Context
from boxwise.control.functions import Functions
from boxwise.control.parts import MissingPartError, Parts
from boxwise.control.prices import Prices
from boxwise.control.settings import Changes, Settings, check_direction
from boxwise.inference.beliefs import Beliefs, Request, fit_objective
from boxwise.inference.observations import Observations
from boxwise.maths.numerics import Array, Indices
from boxwise.maths.threads import one_blas_thread
from boxwise.policies.per_cost import FrontPoint, improvement_front
from boxwise.record.events import Configured, Event, to_record
from boxwise.record.history import History
from boxwise.record.trials import Recommendation, Trial, changed
from boxwise.spaces import Space, SpaceLike, as_space
from boxwise.storage import Location, open_store, without_password
from boxwise.storage.journal import Journal
from boxwise.values import plain


class OpenStudy:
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
        changes = Changes(settings)
        searched = None if space is None and storage is not None else as_space(space or {})
        self._journal = Journal(open_store(storage, name, create=searched is not None), searched, direction)
        history = self._journal.history
        self._observations = Observations(history)
        self._given_parts: dict[str, Any] = {}
        self._given_functions = Functions(history.space, history.settings, {})
        self._kept_prices: Prices | None = None
        self._lock = threading.RLock()
        self.storage, self.name = without_password(storage), name
        self._configure(changes)

    def configure(self, **settings: Unpack[Settings]) -> None:
        """Change settings, such as `budget`, for the rest of the study."""
        self._configure(Changes(settings))

    def reshape(self, space: SpaceLike, *, keep_results: bool = False) -> None:
        """Search another space from now on, keeping every trial. One that is now outside it cannot be the best.

        With `keep_results`, a pool lists only what may run next, so a trial whose row is gone can still be the best.
        """
        self._configure(Changes({}), as_space(space), bool(keep_results))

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
            yield Context(self._beliefs(strict=False), USUAL)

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
            belief = posterior.predict(observations.features[[trial.number]])
            predicted = history.sign * float(posterior.to_score(belief.mean)[0])
            return Recommendation(**vars(own_copy(trial)), predicted=predicted)

    def prospects(self) -> dict[int, float]:
        """The paused trials by number, each with the score that it may reach: larger is more promising."""
        with self.context() as context:
            paused = context.runs.paused
            return dict(zip(paused.numbers.tolist(), (paused.mean + paused.sd).tolist(), strict=True))

    def pareto_front(self) -> list[FrontPoint]:
        """The next trials that no other beats in both expected improvement and cost, cheapest first."""
        with self._lock, one_blas_thread():
            self._journal.sync()
            return improvement_front(Context(self._beliefs(), THOROUGH))

    def _configure(self, changes: Changes, space: Space | None = None, keep_results: bool = False) -> None:
        def plan(history: History) -> list[Event]:
            stored = Configured(seed=secrets.randbits(32)) if self._journal.is_new else history.settings
            settings = changes.over(stored, history.space, history)
            functions[:] = [self._given_functions.updated(history.space, settings, changes)]
            functions[0].check()
            is_news = self._journal.is_new or to_record(settings) != to_record(stored)
            if is_news or changes.parts or self._journal.is_reshaping:
                Parts(settings, self._given_parts | changes.parts).validate(history.space)
            return [settings] if is_news else []

        functions: list[Functions] = []
        with self._lock:
            self._journal.write(plan) if space is None else self._journal.reshape(space, plan, keep_results)
            self._given_parts, self._given_functions = self._given_parts | changes.parts, functions[0]

    def _parts(self) -> Parts:
        return Parts(self._journal.history.settings, self._given_parts)

    def _functions(self) -> Functions:
        history = self._journal.history
        self._given_functions = self._given_functions.updated(history.space, history.settings)
        return self._given_functions

    def _observed(self) -> Observations:
        if self._observations.history is not self._journal.history:  # the space has changed
            self._observations = Observations(self._journal.history)
        self._observations.update()
        return self._observations

    def _beliefs(self, request: Request | None = None, strict: bool = True) -> Beliefs:
        """Unless `strict`, code that this process was not given is done without, so that any study can be read."""
        history, functions = self._journal.history, self._functions()
        request = request or Request()
        settings, parts = history.settings, self._parts() if strict else self._parts().readable()

        def has(name: str, is_function: bool) -> bool:
            return strict or not is_function or name in functions.given

        def longest(points: Array) -> Indices:
            return np.full(len(points), max(history.most_steps, 1))

        steps_of = functions.steps if has("steps", settings.steps_function) else longest
        prices = self._prices() if has("cost", settings.cost_function) else None
        return Beliefs(
            history,
            self._observed(),
            parts["model"],
            parts["cost_model"],
            prices.to_quote() if prices else None,
            request,
            functions.permits if settings.where_function and has("where", True) else None,
            steps_of if settings.has_steps else None,
            settings.has_steps and hasattr(parts["policy"], "advance") and not request.whole,
            prices.unreserved() if prices else 0.0,
        )

    def _prices(self) -> Prices | None:
        history, costs, kept = self._journal.history, self._functions().costs(), self._kept_prices
        if not kept or kept.history is not history or kept.costs is not costs:
            self._kept_prices = Prices(history, costs) if costs else None
        return self._kept_prices


def own_copy(trial: Trial) -> Trial:
    """Objectives pop and change their params, which must not rewrite the history."""
    return changed(trial, params=plain(trial.params), outcomes=dict(trial.outcomes))
