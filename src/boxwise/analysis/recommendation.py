"""The trial to use, and what to expect of it."""

import numpy as np
from scipy.special import ndtri

from boxwise.analysis.prediction import INTERVAL
from boxwise.history.trials import Recommendation, Trial, copy_trial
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
        prediction = posterior.predict(observations.features[[trial.number]])
        scores = posterior.to_score(prediction.mean + _SIDES * prediction.sd)
    predicted, *ends = (history.sign * scores).tolist()
    return Recommendation(
        **vars(copy_trial(trial)), predicted=predicted, low=min(ends), high=max(ends), indistinguishable=tuple(rivals)
    )
