"""The knowledge gradient."""

from dataclasses import dataclass

import numpy as np

from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.acquisition.maxima import support_features
from boxwise.acquisition.scores import AcquisitionFunction, Outlook
from boxwise.maths.numerics import Array, Scores, normal_tail
from boxwise.options import between
from boxwise.policies.model_based import ScoredPolicy

_BLOCK = 128


@dataclass(frozen=True)
class KnowledgeGradient(ScoredPolicy):
    """How far one result is expected to raise the highest posterior mean, among itself and some `contenders`."""

    contenders: int = between(1, 256, 32)

    def validate(self, setup: StudySpec) -> None:
        setup.needs_joint_model()

    def score(self, context: Context) -> AcquisitionFunction:
        support = support_features(context)
        posterior, prediction = context.joint, context.objective.predict(support)
        likeliest = np.argsort(-prediction.mean - 2 * prediction.sd, kind="stable")[: self.contenders - 1]
        rivals = np.union1d(likeliest, [prediction.mean.argmax()])

        def rise(outlook: Outlook) -> Scores:
            own = outlook.objective
            covariances = np.column_stack([posterior.covariance(outlook.features, support[rivals]), own.sd**2])
            slopes = covariances / np.sqrt(own.sd**2 + posterior.noise_variance)[:, None]
            means = np.column_stack([np.tile(prediction.mean[rivals], (len(slopes), 1)), own.mean])
            blocks = [slice(start, start + _BLOCK) for start in range(0, len(slopes), _BLOCK)]
            return Scores(np.concatenate([expected_rise(means[block], slopes[block]) for block in blocks]))

        return rise


def expected_rise(a: Array, b: Array) -> Array:
    """E max_i (a_i + b_i Z) - max_i a_i for each row: the sum of (b_next - b_i) h(-|z|) over the envelope's corners."""
    order = np.lexsort((a, b))
    a, b = np.take_along_axis(a, order, 1), np.take_along_axis(b, order, 1)
    rows = np.arange(len(a))
    line, total = np.where(b == b[:, :1], a, -np.inf).argmax(axis=1), np.zeros(len(a))
    # From the far left, walk each envelope to the steeper line that overtakes the present one first.
    while (steeper := b > b[rows, line, None]).any():
        gaps = b - b[rows, line, None]
        crossings = np.where(steeper, (a[rows, line, None] - a) / np.maximum(gaps, 1e-100), np.inf)
        onward = np.where(steeper.any(axis=1), crossings.argmin(axis=1), line)
        total += gaps[rows, onward] * np.exp(normal_tail(-np.minimum(np.abs(crossings[rows, onward]), 37.0)).log_h)
        line = onward
    return total
