"""Rules that bound the regret: how far the best trial may still be from the maximum. They ignore cost."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtr

from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.acquisition.maxima import support_features
from boxwise.acquisition.scores import acquisition_from_formula
from boxwise.history.trials import StopReason
from boxwise.maths.formulas import Partials, ucb_width
from boxwise.maths.numerics import Array, normal_tail
from boxwise.options import between, positive
from boxwise.stopping.base import MedianRule, WarmupRule, record_statistic

_FIRST_PATHS, _MAX_PATHS = 64, 1000


def _completed_features(context: Context) -> Array:
    return context.observations.features[~np.isnan(context.observations.scores)]


def confidence_gap(context: Context) -> float:
    """The highest upper bound anywhere, minus the highest lower bound of a trial, in the objective's units."""
    posterior, width = context.objective, ucb_width(context.dimensions, context.n_model_trials + 1)
    tried = posterior.predict(_completed_features(context))
    untried = context.maximize(
        acquisition_from_formula(lambda mean, sd, _: Partials(mean + width * sd, 1.0, width)), affordable=False
    )
    upper, lower = max(untried.value, (tried.mean + width * tried.sd).max()), (tried.mean - width * tried.sd).max()
    return float(np.ptp(posterior.to_score(np.array([upper, lower]))))


@dataclass(frozen=True, kw_only=True)
class UCBLCB(WarmupRule):
    """Stop when a confidence bound on the regret is small. Its name is `"ucb-lcb"`.

    The regret is the distance from the best trial's value to the optimum. Its bound is the highest upper confidence
    bound anywhere, minus the highest lower confidence bound of a trial. Cost is ignored.

    Parameters
    ----------
    threshold : float, default 0.01
        The rule stops when the bound is at most this, in the objective's units.
    wait : int, default 20
        The rule does not stop in the first `wait` trials after the initial design, or while all values are equal.

    Examples
    --------
    >>> import boxwise as bw
    >>> rule = bw.stopping.UCBLCB(threshold=0.05, wait=3)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=100, stopping=rule, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2, cost=1)
    >>> study.stop_reason.kind
    'converged'
    """

    threshold: float = positive(0.01)

    def check(self, context: Context) -> StopReason | None:
        if not self._is_ready(context) or (gap := confidence_gap(context)) > self.threshold:
            return None
        text = f"the regret is probably under {gap:.3g}, which is within the threshold of {self.threshold:g}"
        return StopReason(text, "converged", {"statistic": gap, "threshold": self.threshold})


@dataclass(frozen=True, kw_only=True)
class SRGapMedian(MedianRule):
    """Stop when the latest result has hardly changed the expected regret. Its name is `"srgap-med"`.

    The statistic is a bound on that change:

    `|change in the best mean| + E max(f(new incumbent) - f(old incumbent), 0) + old confidence gap * sqrt(KL / 2)`

    It compares the old and new incumbents, where the authors' code compares the last two trials. Cost is ignored.

    Parameters
    ----------
    factor : float, default 0.01
        The rule stops when the statistic is under this share of its early median.
    wait : int, default 20
        The number of trials after the initial design that give the early median. The rule does not stop during them.

    Raises
    ------
    InputError
        When the study is created, if its model is not `gp`.

    Examples
    --------
    >>> import boxwise as bw
    >>> rule = bw.stopping.SRGapMedian(factor=0.5, wait=3)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=100, stopping=rule, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2, cost=1)
    >>> study.stop_reason.kind
    'converged'
    """

    _meaning = "the bound on the last trial's change in expected regret"

    def validate(self, setup: StudySpec) -> None:
        setup.needs_joint_model()

    def _statistic(self, context: Context) -> float | None:
        posterior, numbers = context.joint, np.flatnonzero(~np.isnan(context.observations.scores))
        means = posterior.predict(_completed_features(context)).mean
        best = float(posterior.to_score(means.max(keepdims=True))[0])
        now: dict[str, Any] = {"best": best, "incumbent": int(numbers[means.argmax()]), "gap": confidence_gap(context)}
        before, *later = record_statistic((self, "state"), context, now, last=2)
        if not later:
            return None
        bound = abs(best - before["best"]) + before["gap"] * math.sqrt(max(posterior.latest_information, 0) / 2)
        if now["incumbent"] != before["incumbent"]:
            pair, contrast = context.observations.features[[now["incumbent"], before["incumbent"]]], np.array([1, -1])
            sd = math.sqrt(max(contrast @ posterior.covariance(pair, pair) @ contrast, 1e-14))
            z = np.array([contrast @ posterior.predict(pair).mean / sd])
            bound += posterior.unit * sd * math.exp(normal_tail(z).log_h[0])
        return float(bound)


@dataclass(frozen=True, kw_only=True)
class PRB(WarmupRule):
    """Probabilistic regret bound: stop when the best trial is probably near the optimum. Its name is `"prb"`.

    It draws 64 functions from the posterior, and up to 1,000 if the first 64 do not rule out a stop. Cost is ignored.

    Parameters
    ----------
    epsilon : float, default 0.1
        The regret to accept, in the objective's units.
    confidence : float, default 0.95
        The share of the drawn functions in which the regret must be at most `epsilon`.
    wait : int, default 20
        The rule does not stop in the first `wait` trials after the initial design, or while all values are equal.

    Examples
    --------
    >>> import boxwise as bw
    >>> rule = bw.stopping.PRB(epsilon=0.05, wait=3)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=100, stopping=rule, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2, cost=1)
    >>> study.stop_reason.kind
    'converged'
    """

    epsilon: float = positive(0.1)
    confidence: float = between(0, 1, 0.95)

    def check(self, context: Context) -> StopReason | None:
        if not self._is_ready(context):
            return None
        posterior, tried = context.objective, _completed_features(context)
        features = np.vstack([tried[posterior.predict(tried).mean.argmax()], support_features(context)])
        within = np.empty(0, dtype=bool)
        for count in (_FIRST_PATHS, _MAX_PATHS - _FIRST_PATHS):
            values = posterior.paths(context.rng(f"regret {count}"), count)(features, False)[0]
            within = np.append(
                within, posterior.to_score(values.max(axis=0)) - posterior.to_score(values[0]) <= self.epsilon
            )
            if bdtr(within.sum(), len(within), self.confidence) < 1e-3:  # clearly too few, so skip the other draws
                return None
        if (share := float(within.mean())) < self.confidence:
            return None
        text = f"the regret is at most {self.epsilon:g} in {share:.0%} of posterior draws"
        return StopReason(text, "converged", {"statistic": share, "threshold": self.confidence})
