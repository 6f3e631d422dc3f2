"""The results that could be the best, rated with their luck taken out."""

from typing import NamedTuple

import numpy as np

from boxwise.maths.numerics import Array, Indices
from boxwise.models.gp.noise_average import NoiseAverage
from boxwise.surrogates.observations import Observations

_MAX_LEADERS = 1000
_MIN_PROBABILITY_BETTER = 0.1  # params with less are distinguishable from those of the best result


class Leaders(NamedTuple):
    """One entry for each distinct point, under the number of its best trial. The best observed one comes first."""

    numbers: Indices
    mean: Array  # of the noise-free score
    sd: Array
    indistinguishable: Indices  # the numbers of those that may really be better than the first


def rate_leaders(observations: Observations, average: NoiseAverage) -> Leaders:
    """The study must have a best result."""
    history = observations.history
    eligible = [number for number in observations.ranked().tolist() if history.is_eligible(history.trials[number])]
    numbers = np.array(eligible[:_MAX_LEADERS])
    numbers = numbers[np.sort(np.unique(observations.features[numbers], axis=0, return_index=True)[1])]
    features = observations.features[numbers]
    may_be_better = average.probability_better(features, features[0]) > _MIN_PROBABILITY_BETTER
    return Leaders(numbers, *average.predict(features), numbers[1:][may_be_better[1:]])
