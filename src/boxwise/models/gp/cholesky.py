"""The inverse Cholesky factor of a kernel matrix, extended by new rows where that is quicker than factoring again."""

import logging
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from boxwise.maths.numerics import Array
from boxwise.models.gp.kernels import Kernel

logger = logging.getLogger("boxwise")

BLOCK = 32  # rows
_MIN_ROWS = 6 * BLOCK  # below this, factoring is as quick as extending
_MAX_ATTEMPTS = 10  # to factor a covariance, each with 100 times the noise

_latest: list[tuple[Any, Array]] = []  # at most one: the inputs of the latest large factor, and the factor


def whitener_of(kernel: Kernel, noises: Array) -> Array:
    """The inverse factor of K + diag(noises).

    A large one is always built in two parts: the rows up to a multiple of BLOCK, and the rest. The first part is the
    same for many decisions, and is cached. The result is the same with or without the cache, so a seed still repeats.
    """
    n = len(noises)
    if n < _MIN_ROWS or not isinstance(kernel, Kernel):
        return inverse_cholesky(kernel(kernel.features)[0], noises)
    m = n // BLOCK * BLOCK
    head = kernel.on(kernel.features[:m])
    key = (head.identity, noises[:m].tobytes())
    whitener = next((factor for cached, factor in _latest[:] if cached == key), None)
    if whitener is None:
        whitener = inverse_cholesky(head(head.features)[0], noises[:m])
        _latest[:] = [(key, whitener)]
    return extend(whitener, kernel(kernel.features[m:])[0], noises[m:]) if m < n else whitener


def extend(whitener: Array, covariance: Array, noise: Array | float) -> Array:
    """Add k rows to an inverse factor of n. `covariance` has shape (k, n + k): the new points with all points."""
    n, size = len(whitener), covariance.shape[1]
    whitened = blas.dtrmm(1.0, whitener, covariance[:, :n].T, lower=1).T
    corner = inverse_cholesky(covariance[:, n:] - whitened @ whitened.T, noise)
    extended = np.empty((size, size), order="F")
    extended[:n, :n], extended[:n, n:], extended[n:, n:] = whitener, 0.0, corner
    extended[n:, :n] = blas.dtrmm(-1.0, whitener, corner @ whitened, side=1, lower=1)
    return extended


def inverse_cholesky(covariance: Array, noise: Array | float) -> Array:
    """The inverse of the lower Cholesky factor of covariance + noise I, with more noise if rounding demands it."""
    for _ in range(_MAX_ATTEMPTS):
        matrix = covariance.T.copy(order="F")
        np.einsum("ii->i", matrix)[:] += noise
        factor, failed = lapack.dpotrf(matrix, lower=1, overwrite_a=1)
        if not failed:
            inverse: Array = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
            return inverse
        noise = np.maximum(noise, max(100 * float(np.min(noise)), 1e-10))
        logger.info("the covariance of %d points is singular; adding %g to its diagonal", len(matrix), np.min(noise))
    raise np.linalg.LinAlgError("the covariance is not finite")
