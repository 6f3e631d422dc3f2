"""The trial to use, and what to expect of it."""

import numpy as np
from scipy.special import ndtri

from boxwise.analysis.prediction import INTERVAL
from boxwise.history.front import best_compromise, threshold_scores
from boxwise.history.trials import Recommendation, Trial, copy_trial
from boxwise.maths.numerics import Array
from boxwise.maths.pareto import non_dominated
from boxwise.models.base import Posterior
from boxwise.surrogates.leaders import rate_leaders
from boxwise.surrogates.observations import Observations

_SIDES = ndtri([0.5, *INTERVAL])


def recommendation(observations: Observations, posterior: Posterior, best: Trial) -> Recommendation:
    history = observations.history
    rivals: list[int] = []
    average = getattr(posterior, "noise_average", None)
    if average and average.is_deterministic:
        trial, scores = best, np.full(len(_SIDES), history.score(best))
    elif average:
        leaders = rate_leaders(observations, average)
        top, rivals = (int(leaders.mean.argmax()), leaders.indistinguishable.tolist()) if average.is_noisy else (0, [])
        trial = history.trials[leaders.numbers[top]] if top else best
        with np.errstate(over="ignore", invalid="ignore"):
            scores = leaders.mean[top] + np.append(0.0, _SIDES[1:] * leaders.sd[top])
    else:
        trial = history.trials[observations.scored()[0][posterior.recommended]]
        trial = trial if history.is_eligible(trial) else best
        scores = _predicted_scores(observations, posterior, trial)
    return _with_prediction(trial, history.sign * scores, rivals)


def recommended_compromise(observations: Observations, posteriors: list[Posterior], best: Trial) -> Recommendation:
    """For several objectives. `best` is the compromise among the observed values, which stands unless one is noisy."""
    history, numbers = observations.history, observations.result_numbers
    numbers = numbers[(observations.score_table[numbers] >= threshold_scores(history)).all(axis=1)]
    scores, is_noisy = observations.score_table[numbers], False
    for objective, posterior in enumerate(posteriors):
        if (average := getattr(posterior, "noise_average", None)) and average.is_noisy:
            scores[:, objective], is_noisy = average.predict(observations.features[numbers])[0], True
    if is_noisy:
        best = history.trials[numbers[best_compromise(scores, scores[non_dominated(scores)], np.ones(len(posteriors)))]]
    return _with_prediction(best, history.sign * _predicted_scores(observations, posteriors[0], best), [])


def _predicted_scores(observations: Observations, posterior: Posterior, trial: Trial) -> Array:
    prediction = posterior.predict(observations.features[[trial.number]])
    return posterior.to_score(prediction.mean + _SIDES * prediction.sd)


def _with_prediction(trial: Trial, values: Array, rivals: list[int]) -> Recommendation:
    predicted, *ends = values.tolist()
    return Recommendation(
        **vars(copy_trial(trial)), predicted=predicted, low=min(ends), high=max(ends), indistinguishable=tuple(rivals)
    )
