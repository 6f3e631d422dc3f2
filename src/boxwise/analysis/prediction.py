"""The predicted result and cost of a trial at given params."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from boxwise.acquisition.context import Context
from boxwise.acquisition.gain import top_gap
from boxwise.analysis.remaining_trials import expected_costs
from boxwise.errors import InputError, one_of
from boxwise.history.history import History
from boxwise.maths.numerics import Array
from boxwise.models.base import GaussianPrediction, Posterior
from boxwise.surrogates.costs import KnownCosts
from boxwise.surrogates.metric_bounds import infer_metric_bounds, observed_scores

INTERVAL = (0.1, 0.9)  # the quantiles that every `low` and `high` stand for


@dataclass(frozen=True)
class Prediction:
    """The predicted result and cost of one trial, as returned by `Study.predict`.

    Attributes
    ----------
    value : float
        The median of a new result at these params, in the objective's units.
    low : float
        The low end of an 80% interval for that result. The interval includes noise.
    high : float
        The high end of that interval.
    cost : float or None
        The trial's expected cost. None while nothing is known about cost.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, cost=lambda params: 3.0, seed=0)
    >>> for i in range(11):
    ...     _ = study.add({"x": i / 10}, 5 + i)
    >>> [prediction] = study.predict([{"x": 0.45}])
    >>> prediction.low < 9.5 < prediction.high, prediction.cost
    (True, 3.0)
    """

    value: float
    low: float
    high: float
    cost: float | None


class FinalScoreModel(NamedTuple):
    """The posterior of a finished trial's score on the model's own scale, and the map from that scale to scores."""

    predict: Callable[[Array], GaussianPrediction]
    to_score: Callable[[Array], Array]


def uses_curves(context: Context) -> bool:
    """Whether to predict from learning curves. Few runs finish, so most of what is known is in the paused ones."""
    return bool(context.is_multistage and context.history.settings.steps and context.runs.has_model)


def final_score_model(context: Context) -> FinalScoreModel | None:
    """None until there are results that differ."""
    if uses_curves(context):
        curves = context.runs.posterior

        def at_last_step(features: Array) -> GaussianPrediction:  # the added columns mean "last step" and "new run"
            return curves.predict(np.column_stack([features, np.tile([1.0, -1.0], (len(features), 1))]))

        return FinalScoreModel(at_last_step, partial(curves.warps.to_score, curves.warp))
    if not context.has_model:
        return None
    posterior = context.without_fantasies().objective
    return FinalScoreModel(posterior.predict, posterior.to_score)


def predictions(
    context: Context, params: Iterable[Mapping[str, Any]], objective: str | None = None
) -> list[Prediction] | None:
    if isinstance(params, Mapping | str) or not isinstance(params, Iterable):
        raise InputError(f"params is {params!r:.60}; give a list of dicts, one for each trial to predict")
    history, space, costs = context.history, context.history.space, context.costs
    names = [one.name for one in history.objectives]
    if objective is not None and objective not in names:
        raise InputError(f"objective is {objective!r:.60}, which the study does not have; {one_of(objective, names)}")
    place, checked = names.index(objective or names[0]), [space.check(one).params for one in params]
    if not context.has_model:
        return None
    if not checked:
        return []
    features = space.encode(checked)
    posterior = context.surrogates.objectives[place] if place else context.objective
    value, low, high = prediction_interval(posterior, features, history, place)
    # Params that are not a row of a pool have no point. Learned costs read only features, so pass those twice.
    prices = costs.of(checked) if isinstance(costs, KnownCosts) else expected_costs(context, features, features)
    priced = [None] * len(checked) if prices is None else prices.tolist()
    return list(map(Prediction, value.tolist(), low.tolist(), high.tolist(), priced))


def prediction_interval(
    posterior: Posterior, features: Array, history: History, objective: int = 0
) -> tuple[Array, Array, Array]:
    """The median of a new result at each point, and the low and high ends of its interval, in the user's units."""
    prediction = posterior.predict(features)
    results, sign = np.array(observed_scores(history, objective)), history.objectives[objective].sign
    variance = prediction.sd**2 + getattr(posterior, "noise_variance", 0.0)
    spread = ndtri(INTERVAL[1]) * np.sqrt(variance)
    middle, low, high = (posterior.to_score(prediction.mean + side * spread) for side in (0, -1, 1))
    # If the top results nearly tie, the output warp makes intervals near them far too narrow.
    min_width = spread * top_gap(results)
    scores = [middle, np.minimum(low, middle - min_width), np.maximum(high, middle + min_width)]
    value, *ends = sign * np.clip(scores, *infer_metric_bounds(history, objective)) + 0.0  # adding 0 turns -0.0 to 0.0
    return value, np.minimum(*ends), np.maximum(*ends)
