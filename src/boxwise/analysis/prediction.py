"""What a trial at given params would bring and cost."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from boxwise.acquisition.context import Context
from boxwise.analysis.forecast_features import top_gap
from boxwise.analysis.remaining_trials import expected_costs
from boxwise.errors import InputError
from boxwise.history.history import History
from boxwise.maths.numerics import Array
from boxwise.models.base import GaussianPrediction, Posterior
from boxwise.surrogates.costs import KnownCosts
from boxwise.surrogates.metric_bounds import infer_metric_bounds

INTERVAL = (0.1, 0.9)  # the quantiles that every `low` and `high` stand for
_OVERFIT = 20  # results: a model that is fitted to this many claims half the variance that it should


@dataclass(frozen=True)
class Prediction:
    """The median of a new result, an 80% interval for it, and the trial's expected cost if any cost is known."""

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


def predictions(context: Context, params: Iterable[Mapping[str, Any]]) -> list[Prediction] | None:
    if isinstance(params, Mapping | str) or not isinstance(params, Iterable):
        raise InputError(f"params is {params!r:.60}; give a list of dicts, one for each trial to predict")
    history, space, costs = context.history, context.history.space, context.costs
    checked = [space.check(one).params for one in params]
    if not context.has_model:
        return None
    if not checked:
        return []
    features = space.encode(checked)
    value, low, high = prediction_interval(context.objective, features, history)
    # Params need not be a pool's row, so they may have no point. Only known costs would read one.
    prices = costs.of(checked) if isinstance(costs, KnownCosts) else expected_costs(context, features, features)
    priced = [None] * len(checked) if prices is None else prices.tolist()
    return list(map(Prediction, value.tolist(), low.tolist(), high.tolist(), priced))


def prediction_interval(posterior: Posterior, features: Array, history: History) -> tuple[Array, Array, Array]:
    """The median of a new result at each point, and the low and high ends of its interval, in the user's units."""
    prediction = posterior.predict(features)
    results = history.sign * np.array([trial.value for trial in history.trials if trial.value is not None])
    variance = (prediction.sd**2 + getattr(posterior, "noise_variance", 0.0)) * (1 + _OVERFIT / len(results))
    spread = ndtri(INTERVAL[1]) * np.sqrt(variance)
    middle, low, high = (posterior.to_score(prediction.mean + side * spread) for side in (0, -1, 1))
    least = spread * top_gap(results)  # top results that nearly tie make the model's scale far too fine up there
    scores = [middle, np.minimum(low, middle - least), np.maximum(high, middle + least)]
    value, *ends = history.sign * np.clip(scores, *infer_metric_bounds(history)) + 0.0  # adding 0 turns -0.0 into 0.0
    return value, np.minimum(*ends), np.maximum(*ends)
