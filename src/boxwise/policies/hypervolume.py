"""Published baselines for several objectives. They ignore cost, except that a trial must fit the budget."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.acquisition.scores import AcquisitionFunction, acquisition_from_formula
from boxwise.maths.formulas import log_expected_improvement
from boxwise.maths.numerics import Array, round_mantissa
from boxwise.models.base import Data, Posterior
from boxwise.options import between
from boxwise.policies.model_based import ScoredPolicy


@dataclass(frozen=True)
class LogEHVI(ScoredPolicy):
    """Choose the point with the highest expected hypervolume improvement. Its name is `"logehvi"`.

    With one objective, this is `LogEI`. Cost is ignored.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, objectives={"a": "minimize", "b": "minimize"}, policy="logehvi")
    >>> _ = study.optimize(lambda p: {"a": p["x"], "b": (1 - p["x"]) ** 2}, n_trials=4, progress=False)
    >>> study.trials[-1].origin
    'logehvi'
    """

    several_objectives: ClassVar[bool] = True

    def score(self, context: Context) -> AcquisitionFunction:
        return context.log_ei


@dataclass(frozen=True)
class ParEGO(ScoredPolicy):
    """Draw weights for the objectives, and choose by the expected improvement of the result. Its name is `"parego"`.

    Each decision fits one model to the augmented Chebyshev scalarization of the results (Knowles, 2006). Each objective
    is first scaled to its range. Cost and `thresholds` are ignored.

    Parameters
    ----------
    augmentation : float, default 0.05
        The weight of the weighted sum, which is added to the worst weighted objective.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, objectives={"a": "minimize", "b": "minimize"}, policy="parego")
    >>> _ = study.optimize(lambda p: {"a": p["x"], "b": (1 - p["x"]) ** 2}, n_trials=4, progress=False)
    >>> study.trials[-1].origin
    'parego'
    """

    augmentation: float = between(0, 1, 0.05)

    several_objectives: ClassVar[bool] = True

    def score(self, context: Context) -> AcquisitionFunction:
        posterior, best = self._fit(context)
        return acquisition_from_formula(lambda mean, sd, _: log_expected_improvement(mean, sd, best), of=posterior)

    def scalarize(self, scores: Array, weights: Array) -> Array:
        """For scores of shape (n, k). Larger is better, in the scores and in the result."""
        spans = np.ptp(scores / 2, axis=0)
        losses = weights * round_mantissa((scores.max(axis=0) / 2 - scores / 2) / np.where(spans > 0, spans, 1.0))
        scalars: Array = -losses.max(axis=1) - self.augmentation * losses.sum(axis=1)
        return scalars

    def _fit(self, context: Context) -> tuple[Posterior, float]:
        """The model of this decision's scalarization, and the score to beat."""
        observations, history = context.observations, context.history
        numbers = np.flatnonzero(~np.isnan(observations.score_table).any(axis=1))
        weights = context.rng("weights").dirichlet(np.ones(len(history.objectives)))
        scalars, features = self.scalarize(observations.score_table[numbers], weights), observations.features[numbers]
        data = Data(features, scalars, history.space.layout, context.surrogates.fast_mode, seed=history.settings.seed)
        posterior = context.surrogates.model.fit(data, None)
        means, is_feasible = posterior.predict(features).mean, ~observations.broke_constraint[numbers]
        best = float(means[is_feasible].max(initial=means.min()))
        if history.pending:
            pending = observations.features[list(history.pending)]
            posterior, best = posterior.fantasize(pending), max(best, float(posterior.predict(pending).mean.max()))
        return posterior, best
