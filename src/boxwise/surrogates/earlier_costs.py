"""The costs of earlier studies, as stand-ins for costs that this study has not measured yet."""

import numpy as np

from boxwise.maths.numerics import Array
from boxwise.models.embedding import OneHotEmbedding
from boxwise.models.gp.exact import ExactGP, OutputScalePrior
from boxwise.models.gp.hyperparameters import GPRegression, HyperparameterPrior, even_order, subsample_rows
from boxwise.spaces import FeatureLayout

_MAX_POINTS = 60
_RIDGE = 0.05
# In log cost. The first prior is for one study's costs, and the second for the change from one study to the next.
_COSTS = HyperparameterPrior(0.5, 1.0, 1.0, noise=0.1, noise_spread=1.0, scale=OutputScalePrior(0.25), trend=80.0)
_CHANGE = HyperparameterPrior(0.5, 1.0, 1.0, noise=1.0, noise_spread=1.0, scale=OutputScalePrior(0.05), trend=80.0)


def pool_costs(layout: FeatureLayout, studies: list[tuple[Array, Array]]) -> tuple[Array, Array] | None:
    """A sample of the features and costs of several studies, each rescaled to the typical one.

    The factors come from a regression, since a study that kept to cheap params did not run on a faster machine.
    """
    if not (studies := [study for study in studies if len(study[1])]):
        return None
    features, costs = (np.concatenate(parts) for parts in zip(*studies, strict=True))
    sizes = np.array([len(one) for _, one in studies])
    study = np.repeat(np.arange(len(studies)), sizes)
    if len(studies) > 1:
        columns = np.column_stack([OneHotEmbedding(layout)(features), np.log(costs)])
        means = np.add.reduceat(columns, sizes.cumsum() - sizes) / sizes[:, None]
        inputs, logs = np.split(columns - means[study], [-1], axis=1)
        slopes = np.linalg.solve(inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1]), inputs.T @ logs[:, 0])
        levels = means[:, -1] - means[:, :-1] @ slopes
        costs = costs * np.exp(np.median(levels) - levels)[study]
    rows = np.sort(even_order(np.arange(len(costs)))[:_MAX_POINTS])
    return features[rows], costs[rows]


def corrected_costs(layout: FeatureLayout, earlier: tuple[Array, Array], features: Array, costs: Array) -> Array:
    """The earlier costs as they would be now, given the costs above 0 that this study has measured.

    One measurement corrects their scale, since the data or the machine may have changed. More correct their shape.
    """
    rows, (earlier_features, earlier_costs) = subsample_rows(len(costs), _MAX_POINTS), earlier
    predicted = _gp(layout, _COSTS, earlier_features, np.log(earlier_costs)).predict(features[rows]).mean
    change = _gp(layout, _CHANGE, features[rows], np.log(costs[rows]) - predicted)
    corrected: Array = earlier_costs * np.exp(change.predict(earlier_features).mean)
    return corrected


def _gp(layout: FeatureLayout, prior: HyperparameterPrior, features: Array, logs: Array) -> ExactGP:
    regression = GPRegression(features, layout.categorical, logs[:, None], np.zeros((len(logs), 1)), prior)
    return regression.gp(prior.median(len(layout.names)))
