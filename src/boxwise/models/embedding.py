"""One-hot encoding of features, for models that cannot handle categorical columns."""

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.spaces import FeatureLayout

_MAX_COLUMNS = 256  # for one Choice; with more values than that, some share a column


class OneHotEmbedding:
    """Ordered columns are centred, and a Choice becomes a column for each value, with different values 1 apart."""

    def __init__(self, layout: FeatureLayout) -> None:
        self._categorical = layout.categorical
        self._widths = np.minimum(layout.levels[layout.categorical] + 1, _MAX_COLUMNS).astype(int)  # one for "inactive"
        ordered, categorical = np.flatnonzero(~layout.categorical), np.flatnonzero(layout.categorical)
        self.sources = np.concatenate([ordered, np.repeat(categorical, self._widths)])  # the feature behind each column

    def __call__(self, features: Array) -> Array:
        ordered = features[:, ~self._categorical] - 0.5
        embedded = np.zeros((len(features), len(self.sources)))
        embedded[:, : ordered.shape[1]] = ordered
        starts = ordered.shape[1] + np.cumsum(self._widths) - self._widths
        hot = starts + features[:, self._categorical].astype(int) % self._widths
        np.put_along_axis(embedded, hot, 0.5**0.5, axis=1)
        return embedded

    def pull_back(self, gradient: Array) -> Array:
        """Convert a gradient with respect to the embedded columns to one with respect to the features."""
        by_features = np.zeros((len(gradient), len(self._categorical)))
        by_features[:, ~self._categorical] = gradient[:, : np.count_nonzero(~self._categorical)]
        return by_features
