"""How the model of one objective among several differs from that of a single objective.

The default prior was fitted to measures of quality, near their best. A front also has measures of resources, such as
latency or size, and needs each objective over its whole range.
"""

from dataclasses import replace

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.models.gp.objective_prior import FITTED, ObjectivePrior

_NEGLIGIBLE = 1e-4  # of the upper quartile of the gaps to the best
_RESOURCE = {"range_height": 0.0, "ordinal_height": 0.0, "cost_height": -0.45}
_RESOURCE_CORRELATION = -0.5  # between score and cost, at which an objective counts fully as a resource
_PRIOR_RESULTS = 3  # shrinks that correlation towards 0
_FIXED_BEND = {"log_bend": 0.7, "log_bend_sd": 0.25}


def tied_at_best(scores: Array) -> Array:
    """Scores that differ from the best by too little to add volume, such as 1e-17 from 0, are made equal to it.

    The output warp would otherwise stretch those differences, and flatten all the others.
    """
    gaps = scores.max() / 2 - scores / 2
    return np.where(gaps < _NEGLIGIBLE * np.quantile(gaps, 0.75), scores.max(), scores)


def prior_among_several(scores: Array, costs: Array) -> ObjectivePrior:
    """`costs` are those of the same trials, and NaN where there is none to learn from."""
    # A resource gets worse with cost, and is best at the ends of the ranges.
    share = float(np.clip(_rank_correlation(scores, costs) / _RESOURCE_CORRELATION, 0, 1))
    changes = {name: (1 - share) * getattr(FITTED, name) + share * value for name, value in _RESOURCE.items()}
    # Ties at the best, as at the smallest size, would make the likelihood choose a warp that flattens everything else.
    has_ties = np.count_nonzero(scores == scores.max()) > 1
    return replace(FITTED, **changes, **(_FIXED_BEND if has_ties else {}))


def _rank_correlation(scores: Array, costs: Array) -> float:
    pairs = np.array([scores, costs])[:, ~np.isnan(costs)]
    ranks = np.array([np.searchsorted(np.sort(row), row) for row in pairs])  # scipy.stats takes long to import
    if (count := ranks.shape[1]) < 2 or not np.ptp(ranks, axis=1).all():
        return 0.0
    return float(np.corrcoef(ranks)[0, 1] * count / (count + _PRIOR_RESULTS))
