"""Samples of the objective's maximum, for the policies and stopping rules that need them."""

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.maths.numerics import Array

_N_SUPPORT = 512  # random points, and at most as many trials, that are added to the candidates


def support_features(context: Context) -> Array:
    """The features of a finite set of points, tried or not, that stands for the whole space."""
    points, observations = context.search.all_points, context.observations
    if points is None:
        points = np.vstack([context.candidates.points, context.space.sample(context.rng("support"), _N_SUPPORT)])
    return np.vstack([context.space.features(points), observations.features[observations.ranked()[:_N_SUPPORT]]])


def sample_maxima(context: Context, count: int, features: Array | None = None) -> Array:
    """The maxima of `count` posterior samples. Each is above the highest posterior mean, as the expected maximum is."""
    features = support_features(context) if features is None else features
    maxima: Array = context.objective.paths(context.rng("maxima"), count)(features, False)[0].max(axis=0)
    return np.maximum(maxima, float(context.objective.predict(features).mean.max()) + 1e-4)
