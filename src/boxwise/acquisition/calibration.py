"""The gains that the model predicts, set against those that the study has seen.

A model fitted to a few real scores can be wrong by a wide factor either way, and a stop rests on that one number.
"""

import math
from typing import NamedTuple

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.maths.numerics import Array, normal_tail, round_mantissa

_LUCKIEST = 3.0  # one result counts for at most this many of the gains that it promised
_MAX_TRUST = 2.0
N_TOP_GAPS = 4  # gaps between the top scores
_MAX_PULL = math.log(10)  # a run of like results must not silence a model that sees a large gain elsewhere


class PredictedGain(NamedTuple):
    """What the model expects of one trial."""

    expected_gain: float | None = None  # over the best so far, in the user's units
    chance: float | None = None  # of any gain


def predicted_gain(context: Context, point: Array) -> PredictedGain:
    posterior, prediction = context.objective, context.outlook(point[None]).objective
    at_z = normal_tail((prediction.mean - posterior.best) / prediction.sd)
    h = float(np.exp(at_z.log_h[0]))
    gain = float(prediction.sd[0]) * h * posterior.unit
    return PredictedGain(gain, h / float(at_z.h_over_cdf[0])) if 0 < gain < math.inf else PredictedGain()


def calibration_ratio(context: Context) -> float:
    """Gains that arrived over gains that were promised, each in the size that it was to have, starting from 1 in 1."""
    observations = context.observations
    promised, chances = observations.predicted_gains
    bests = np.fmax.accumulate(np.where(observations.broke_constraint, np.nan, observations.scores))
    settled = ~np.isnan(promised + observations.scores)[1:]
    with np.errstate(over="ignore"):
        arrived = np.nan_to_num(np.diff(bests)[settled]) * chances[1:][settled] / promised[1:][settled]
    return min((1 + np.minimum(arrived, _LUCKIEST).sum()) / (1 + chances[1:][settled].sum()), _MAX_TRUST)


def empirical_gain_rate(context: Context) -> float:
    """The gain per cost that the results alone suggest, in the user's units.

    A new best takes about as much spend as there has been, and passes the old by about the gap between the top scores.
    """
    observations, history = context.observations, context.history
    top, costs = np.unique(observations.results)[-N_TOP_GAPS - 1 :], observations.costed()[1]
    usual = float(costs.mean()) if len(costs) else context.costs.unit
    spend = usual * len(set(observations.attempts()[0].tolist()) - history.paused.keys()) + history.charged_overhead
    spend += sum(history.trials[number].cost or 0.0 for number in history.paused)
    return (float(top[-1]) - float(top[0])) / (len(top) - 1) / spend if spend and len(top) > 1 else math.inf


def calibrate_log_rate(context: Context, log_rate: float) -> float:
    """A log gain per cost in the model's units, times the trust in the model, and then drawn towards the record's.

    It goes half way while promises are kept, and further as they are broken.
    """
    kept = float(round_mantissa(np.array(calibration_ratio(context))))
    trusted = log_rate + math.log(kept)
    if trusted == -math.inf:
        return trusted
    pull = (1 - min(kept, 1) / 2) * (context.log_rate(empirical_gain_rate(context)) - trusted)
    return trusted + min(max(pull, -_MAX_PULL), _MAX_PULL)
