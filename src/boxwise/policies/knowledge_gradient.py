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
    """Choose the point whose result is expected to raise the highest posterior mean most. Its name is `"kg"`.

    The value is exact on a finite set: the point itself and the most promising candidates. This is not the one-shot
    method of BoTorch. Cost is ignored.

    Parameters
    ----------
    contenders : int, default 32
        The number of promising candidates over which the highest mean is taken.

    Raises
    ------
    InputError
        When the study is created, if its model is not `gp`.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.KnowledgeGradient(contenders=8)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    contenders: int = between(1, 256, 32)

    def validate(self, setup: StudySpec) -> None:
        setup.needs_joint_model()

    def score(self, context: Context) -> AcquisitionFunction:
        support = support_features(context)
        posterior, prediction = context.joint, context.objective.predict(support)
        promising = np.argsort(-prediction.mean - 2 * prediction.sd, kind="stable")[: self.contenders - 1]
        contenders = np.union1d(promising, [prediction.mean.argmax()])

        def rise(outlook: Outlook) -> Scores:
            own = outlook.objective
            covariances = np.column_stack([posterior.covariance(outlook.features, support[contenders]), own.sd**2])
            slopes = covariances / np.sqrt(own.sd**2 + posterior.noise_variance)[:, None]
            means = np.column_stack([np.tile(prediction.mean[contenders], (len(slopes), 1)), own.mean])
            blocks = [slice(start, start + _BLOCK) for start in range(0, len(slopes), _BLOCK)]
            return Scores(np.concatenate([expected_rise(means[block], slopes[block]) for block in blocks]))

        return rise


def expected_rise(a: Array, b: Array) -> Array:
    """E max_i (a_i + b_i Z) - max_i a_i for each row: the sum of (b_next - b_i) h(-|z|) over the envelope's corners."""
    order = np.lexsort((a, b))
    a, b = np.take_along_axis(a, order, 1), np.take_along_axis(b, order, 1)
    rows = np.arange(len(a))
    line, total = np.where(b == b[:, :1], a, -np.inf).argmax(axis=1), np.zeros(len(a))
    # Follow each upper envelope from the left: the next line is the steeper one that crosses this one first.
    while (steeper := b > b[rows, line, None]).any():
        gaps = b - b[rows, line, None]
        crossings = np.where(steeper, (a[rows, line, None] - a) / np.maximum(gaps, 1e-100), np.inf)
        following = np.where(steeper.any(axis=1), crossings.argmin(axis=1), line)
        total += gaps[rows, following] * np.exp(
            normal_tail(-np.minimum(np.abs(crossings[rows, following]), 37.0)).log_h
        )
        line = following
    return total
