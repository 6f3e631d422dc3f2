"""The expected-gain model shared by the stopping rule, the advice and the forecast.

    E gain(extra) = scale * log(1 + extra / spend)

That is how the best of a random search grows, and its slope at 0 is the gain per cost that the stop compares with the
user's price. The surrogate's own best EI per cost can be ten times off on real tasks, so `scale` is about the geometric
mean of it and of the gap between the top results. benchmarks/forecast.py fits the exponents to real continuations.

That gain is in the best observed value. Once noise has been measured, only the share of it that is not luck counts.
With several objectives, it is a share of the front's hypervolume.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.acquisition.improvement import PredictedGain
from boxwise.acquisition.multistage import MultiStageAcquisition
from boxwise.acquisition.optimize import Optimum
from boxwise.acquisition.scores import AcquisitionFunction
from boxwise.history.hypervolume import ObservedVolume
from boxwise.history.trials import State
from boxwise.maths.numerics import Array
from boxwise.maths.pareto import non_dominated

MIN_RESULTS = 8
_MIN_TRIALS_WITHOUT_SIGNAL, _TRIALS_PER_PARAMETER = 50, 10
_MIN_FINISHED_RUNS = 2
_RUNS_PER_RESULT = 2  # an unfinished run says less than a result
_N_TOP_GAPS, _N_FOLDS = 4, 4
_MODEL_RATIO_BOUNDS = (0.01, 1000.0)  # so that one absurd score or prediction cannot dominate
_PLATEAU = 1e-3  # the range of the results, as a share of their size
_MIN_COST = 1e-4  # of the usual cost: free trials must not divide by zero


class GainFeatures(NamedTuple):
    """Ratios with no unit. As exponents, the same fields make a product of powers."""

    constant: float  # the intercept, stored as e so that log(feature) = 1
    model_ratio: float  # the surrogate's best EI per cost, times the spend, over the gap between the top results
    results: float  # their number, in tens
    age: float  # the share of the results that came after the top ones
    ties: float  # the number of results that equal the best


class GainModel(NamedTuple):
    scale: GainFeatures  # exponents that give the scale of the gain, in units of top_gap()
    odds: GainFeatures  # exponents that give the odds of any gain, for each unit of log(1 + extra / spend)
    tail: float  # given a gain, its size is proportional to an exponential variable to this power


FITTED = GainModel(
    scale=GainFeatures(constant=-0.63, model_ratio=0.45, results=-0.33, age=-0.81, ties=-0.97),
    odds=GainFeatures(constant=0.11, model_ratio=0.35, results=-1.04, age=-1.06, ties=-0.91),
    tail=1.7,
)
# Of the gain that those exponents give, the share that a front realises. `benchmarks/versus front` measures it.
FRONT_GAIN_SHARE = 0.3


@dataclass(frozen=True)
class GainEstimate:
    """Gains and costs are in the user's units."""

    features: GainFeatures
    gap: float
    spend: float
    model_rate: float  # the surrogate's own best EI per cost
    next_cost: float  # of the trial that has that rate
    signal_share: float = 1.0  # of a gain in the observed value, the part that is not luck

    @property
    def rate(self) -> float:
        """The expected gain for each unit of cost that is spent next."""
        return self.signal_share * self.gap * float(power_product(np.array(self.features), FITTED.scale)) / self.spend


class _TopResults(NamedTuple):
    n_results: int
    gap: float  # the typical step between the top ones
    position: float  # their mean, in order of arrival
    ties: int


def predicted_gain(context: Context, point: Array) -> PredictedGain:
    return context.improvement.predicted(context.outlook(point[None]))


def estimate_gain(context: Context, thorough: bool = True) -> GainEstimate | None:
    """None if nothing can run. Call it only once `is_too_early` is false.

    A maximum of EI per cost that was missed would end a study too soon, so `thorough` also searches widely for it.
    """
    if (found := _best_run(context) if context.is_multistage else _best_trial(context, thorough)) is None:
        return None
    (rate, next_cost, signal_share), spend = found, _spend(context)
    top = _top_of_front(context) if context.history.has_several_objectives else _top_scores(_scores(context))
    gap = top.gap or rate * next_cost or math.ulp(0.0)
    features = GainFeatures(
        constant=math.e,
        model_ratio=float(np.clip(rate * spend / gap, *_MODEL_RATIO_BOUNDS)),
        results=top.n_results / 10,
        age=1 - top.position / top.n_results,
        ties=float(top.ties),
    )
    gap *= FRONT_GAIN_SHARE if context.history.has_several_objectives else 1.0
    return GainEstimate(features, gap, spend, rate, next_cost, signal_share)


def power_product(features: Array, exponents: GainFeatures) -> Array:
    """For features of shape (..., 5)."""
    product: Array = np.exp(np.log(features) @ np.array(exponents))
    return product


def is_too_early(context: Context, min_results: int = MIN_RESULTS) -> bool:
    """Whether there are too few different results to estimate a gain. The most common value counts once."""
    history, patience = context.history, max(max_trials_without_signal(context), min_results)
    if history.best is None or not (context.runs.has_model if context.is_multistage else context.has_model):
        return True
    complete, results = history.states[State.COMPLETE], context.observations.results
    if complete >= patience:
        return False
    if history.has_several_objectives and not (context.has_model and context.surrogates.front(False).volume):
        return True  # no result is within the thresholds yet
    if context.is_multistage:
        latest = context.runs.latest_scores
        has_few_runs = len(np.unique(latest)) < _RUNS_PER_RESULT * min_results and len(latest) < patience
        return has_few_runs or len(results) < _MIN_FINISHED_RUNS
    ties = int(np.unique(_result_table(context), axis=0, return_counts=True)[1].max()) - 1
    return complete - ties < min_results or is_on_plateau(context)


def is_on_plateau(context: Context) -> bool:
    """Whether all results so far are almost equal, so that they say nothing about how large a gain could be.

    It is no plateau if the range of the results exceeds min_gain_per_cost * spend, however large the values are.
    """
    history, results = context.history, context.observations.results
    if (
        history.has_several_objectives
        or len(results) < 2
        or history.states[State.COMPLETE] >= max_trials_without_signal(context)
    ):
        return False
    spread, price = float(results.max()) - float(results.min()), history.settings.min_gain_per_cost
    return spread < _PLATEAU * abs(float(results.max())) and not (price and spread > price * _spend(context))


def max_trials_without_signal(context: Context) -> int:
    """The number of trials after which to give up, if all values are equal or none is feasible."""
    return max(_MIN_TRIALS_WITHOUT_SIGNAL, _TRIALS_PER_PARAMETER * context.dimensions)


def top_gap(scores: Array) -> float:
    """The typical step between the top scores, robust to one near tie or one penalty. 0 if all are equal."""
    drops = scores.max() - np.unique(scores)[-2::-1][:_N_TOP_GAPS]
    return float(np.exp(np.median(np.log(drops / np.arange(1, len(drops) + 1))))) if len(drops) else 0.0


def log_ei_per_cost(context: Context) -> AcquisitionFunction:
    return context.improvement.log_expected(cost_exponent=1.0)


def rate_in_users_units(context: Context, log_rate: float) -> float:
    return math.exp(log_rate) * context.improvement.unit / context.costs.unit


def _best_trial(context: Context, thorough: bool) -> tuple[float, float, float] | None:
    history, candidates, acquisition = context.history, context.candidates, log_ei_per_cost(context)
    is_left = candidates.allowed
    if history.pending and not is_left.any():  # only the pending trials can still gain
        pending = [history.trials[number] for number in history.pending]
        candidates = context.outlook(history.space.locate([t.params for t in pending], [t.row for t in pending]))
        is_left = np.ones(len(pending), dtype=bool)
    log_rates = np.where(is_left, acquisition(candidates).values, -np.inf)
    best = Optimum(candidates.points[log_rates.argmax()], float(log_rates.max()))
    if thorough and not context.search.is_enumerated:
        best = max(best, context.thorough().maximize(acquisition), key=lambda found: found.value)
    if best.value == -math.inf:
        return None
    average = context.surrogates.noise_average if context.surrogates.has_measured_noise else None
    signal_share = average.signal_share(history.space.features(best.point[None])[0]) if average else 1.0
    return rate_in_users_units(context, best.value), context.costs.expected(best.point) or 0.0, signal_share


def _best_run(context: Context) -> tuple[float, float, float] | None:
    if not len((acquisition := MultiStageAcquisition(context)).runs):
        return None
    position, rate = acquisition.best_rate()
    return rate * context.runs.unit, float(acquisition.runs.remaining_cost[position]), 1.0


def _result_table(context: Context) -> Array:
    return context.observations.score_table[context.observations.result_numbers]


def _top_scores(scores: Array) -> _TopResults:
    position = float(np.argsort(-scores, kind="stable")[:_N_TOP_GAPS].mean())
    with np.errstate(over="ignore"):
        return _TopResults(len(scores), top_gap(scores), position, int(np.count_nonzero(scores == scores.max())))


def _top_of_front(context: Context) -> _TopResults:
    """The gap is the rate at which hypervolume is lost as results are left out, as the top gap is for one value."""
    observed = ObservedVolume.of(context.history)
    assert observed is not None
    order, front = np.arange(len(observed.points)), np.flatnonzero(non_dominated(observed.points))
    kept = np.mean([observed.volume(order[order % _N_FOLDS != fold]) for fold in range(_N_FOLDS)])
    whole = observed.volume(front)
    gap = max(whole - float(kept), 0.0) / (whole or 1.0) / math.log(_N_FOLDS / (_N_FOLDS - 1))
    ties = len(front) // len(np.unique(observed.points[front], axis=0))
    return _TopResults(len(order), gap, float(front.mean()), ties)


def _scores(context: Context) -> Array:
    """Of the feasible results, oldest first. A paused run that is behind counts at its predicted final score."""
    if not context.is_multistage:
        return context.observations.results
    history, paused, curves = context.history, context.runs.paused, context.runs.posterior
    scores = {one.number: history.sign * (one.value or 0.0) for one in history.trials if history.is_eligible(one)}
    behind = paused[paused.mean < context.runs.best]
    scores |= zip(behind.numbers.tolist(), curves.warps.to_score(curves.warp, behind.mean).tolist(), strict=True)
    return np.array([scores[number] for number in sorted(scores)])


def _spend(context: Context) -> float:
    """What the evidence so far has cost. A trial that was not charged, or failed quickly, counts at the usual cost."""
    observations, history = context.observations, context.history
    costs = observations.costed()[1]
    usual = max(float(costs.mean()), _MIN_COST * context.costs.unit) if len(costs) else context.costs.unit
    finished = len(set(observations.attempts()[0].tolist()) - history.paused.keys())
    return usual * finished + history.charged_overhead + sum(history.trials[n].cost or 0.0 for n in history.paused)
