"""Functions drawn from a Gaussian process prior."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from boxwise.acquisition.optimize import gradient_ascent
from boxwise.bench.problems.base import Problem, cube, linear_cost, vector
from boxwise.history.trials import Result
from boxwise.maths.numerics import Array, Scores
from boxwise.models import GP
from boxwise.models.gp.stationary import STATIONARY_KERNELS, frequencies
from boxwise.options import ValidatedOptions, among, between, positive

_N_FOURIER_FEATURES = 1024


@dataclass(frozen=True)
class PriorSample(ValidatedOptions):
    """A function drawn with random Fourier features, with variance 1. Each seed gives a different one."""

    d: int = between(1, 100, 8)
    lengthscale: float = positive(0.1)
    kernel: str = among(*STATIONARY_KERNELS)

    def problem(self, seed: int) -> Problem:
        function = _SamplePath(self, seed)
        return Problem(
            space=cube(self.d),
            evaluate=lambda params: Result(float(function(vector(params)[None], False).values[0])),
            known_cost=linear_cost,
            budget=(50 if self.d < 32 else 25) * self.d,
            trials=25 * self.d,
            regret=lambda _, value: max(_maximum(self, seed) - value, 0.0),
            true_model=GP(kernel=self.kernel, warp=False, lengthscale=self.lengthscale, noise=1e-4, mean=0, sd=1),
        )


class _SamplePath:
    def __init__(self, family: PriorSample, seed: int) -> None:
        rng = np.random.default_rng([seed, family.d])
        self._frequencies = (
            frequencies(STATIONARY_KERNELS[family.kernel], rng, family.d, _N_FOURIER_FEATURES) / family.lengthscale
        )
        self._phases = rng.uniform(0, 2 * np.pi, _N_FOURIER_FEATURES)
        self._weights = rng.normal(0, (2 / _N_FOURIER_FEATURES) ** 0.5, _N_FOURIER_FEATURES)

    def __call__(self, points: Array, gradient: bool) -> Scores:
        angles = points @ self._frequencies + self._phases
        angles = angles.astype("f4") if len(points) > 1 else angles  # only the search for the maximum asks for many
        slopes = -(np.sin(angles) * self._weights) @ self._frequencies.T if gradient else None
        return Scores(np.cos(angles) @ self._weights, slopes)


@cache
def _maximum(family: PriorSample, seed: int) -> float:
    """As in the paper: gradient ascent from the best 20 d of 1024 d random points. For large d, a lower bound."""
    function, d = _SamplePath(family, seed), family.d
    batches = np.random.default_rng(seed).random((d, 1024, d))
    values = np.concatenate([function(batch, False).values for batch in batches])
    starts = batches.reshape(-1, d)[np.argsort(-values)[: 20 * d]]
    maximizers = gradient_ascent(function, starts, np.full(starts.shape, family.lengthscale), iterations=80)
    assert maximizers is not None
    return float(function(maximizers, False).values.max())
