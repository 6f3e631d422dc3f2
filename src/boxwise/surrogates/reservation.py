"""The part of the budget that is reserved for pending trials."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boxwise.history.history import History
from boxwise.maths.numerics import Array
from boxwise.surrogates.cost_fitting import CostFit
from boxwise.surrogates.costs import ScaledCosts
from boxwise.surrogates.elapsed import elapsed_costs
from boxwise.surrogates.multistage_tuning import MULTISTAGE_TUNING
from boxwise.surrogates.pending import PENDING_TUNING, PendingCosts, ProbedRegions
from boxwise.surrogates.request import AskRequest

_NOISE_SAMPLE = 50  # recent measured trials; at those, the cost model's sd is mostly noise


@dataclass(frozen=True)
class Reservation:
    """Costs are in the user's unit."""

    cost_fit: CostFit
    request: AskRequest
    unreserved_cost: float  # what pending trials with known costs will cost beyond their `expected_cost`

    @cached_property
    def available(self) -> float:
        """The most that the next trial may cost, once enough is reserved for the pending ones."""
        history = self._history
        if not self._is_uncertain or not history.settings.budget:
            return history.available - self.unreserved_cost
        unspent = history.available + sum(history.trials[number].expected_cost or 0.0 for number in history.pending)
        if self._pending_costs is None:
            return unspent - float(np.nansum(self._elapsed))
        # A trial that can be interrupted cannot break the budget, so it need not hold up the other workers.
        tuning = PENDING_TUNING
        quantile = tuning.interruptible_quantile if self.request.interruptible else tuning.reserved_quantile
        return unspent - self._pending_costs.total(quantile)

    @cached_property
    def probed(self) -> ProbedRegions | None:
        """Regions whose cost is unmeasured, and that already have a pending trial."""
        history = self._history
        if not self._is_uncertain or not history.settings.budget:
            return None
        return ProbedRegions.from_features(self._pending_features, self._measured_features, history.space.layout)

    def overdue_costs(self) -> dict[int, float]:
        """The likely full cost of each new trial that has run well past its prediction, by trial number."""
        pending, history = self._pending_costs, self._history
        if pending is None or not pending.is_overdue.any():
            return {}
        likely = zip(history.pending, (pending.medians() / self._work_shares).tolist(), pending.is_overdue, strict=True)
        return {number: cost for number, cost, is_overdue in likely if is_overdue and not history.trials[number].curve}

    @property
    def _history(self) -> History:
        return self.cost_fit.history

    @property
    def _is_uncertain(self) -> bool:
        settings = self._history.settings
        has_limit = settings.budget or settings.min_gain_per_cost
        return bool(self._history.pending and has_limit) and not settings.cost_is_known

    @cached_property
    def _elapsed(self) -> Array:
        return elapsed_costs(self._history, self.request.handed_out)

    @property
    def _pending_features(self) -> Array:
        return self.cost_fit.observations.features[list(self._history.pending)]

    @cached_property
    def _measured_features(self) -> Array:
        fit, history = self.cost_fit, self._history
        numbers = fit.observations.costed()[0]
        numbers = np.union1d(numbers, fit.step_costs.numbers) if fit.steps_of else numbers
        measured, earlier = fit.observations.features[numbers], fit.observations.earlier.costs
        # Until this study has measured a cost, those of a warm start have an unknown scale.
        return (
            np.vstack([earlier[0], measured]) if earlier and (len(numbers) or history.settings.cost_prior) else measured
        )

    @cached_property
    def _work_shares(self) -> Array:
        """For each pending trial, the work up to the step at which it will pause, over the work of the longest run."""
        history = self._history
        if self.cost_fit.steps_of is None:
            return np.ones(len(history.pending))
        work, longest = self.cost_fit.step_costs.curve.work, max(history.most_steps, 1)
        return work(np.array([history.trials[n].until or longest for n in history.pending])) / work(np.array(longest))

    @cached_property
    def _pending_costs(self) -> PendingCosts | None:
        """None unless costs are learned, and at least one has been measured."""
        if not self._is_uncertain:
            return None
        history, costs, features = self._history, self.cost_fit.measured, self._pending_features
        trials = [history.trials[number] for number in history.pending]
        whole = costs.whole if isinstance(costs, ScaledCosts) else costs
        log, predicted, _ = whole.predict(features, features)  # learned costs read only the features
        if not predicted.all():
            return None
        is_resumed = np.array([bool(trial.curve and trial.expected_cost) for trial in trials])
        predicted = np.where(is_resumed, [t.expected_cost or 0.0 for t in trials], predicted * self._work_shares)
        sd, measured = (
            np.where(is_resumed, MULTISTAGE_TUNING.later_steps_sd, log.sd),
            self._measured_features[-_NOISE_SAMPLE:],
        )
        noise = float(whole.predict(measured, measured).log.sd.min(initial=np.inf))
        return PendingCosts(predicted, sd, noise, self._elapsed, len(self._measured_features))
