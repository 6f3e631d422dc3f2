"""Array types, and the normal-tail functions behind expected improvement and the Gittins index.

With phi and Phi the standard normal density and distribution function, h(z) = phi(z) + z Phi(z) = E max(Z + z, 0).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

LINEAR_ABOVE = 20.0  # h(z) - z is under 1e-90 from here on
_ASYMPTOTIC_BELOW = -1e3  # 1 + z Phi/phi cancels to about 1/z^2, and has lost six digits here
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class NormalTail(NamedTuple):
    """log h(z), and the ratios that its derivatives need. They stay finite where phi and Phi underflow."""

    log_h: Array
    h_over_cdf: Array
    pdf_over_cdf: Array


def normal_tail(z: Array) -> NormalTail:
    capped = np.minimum(z, LINEAR_ABOVE)
    mills = math.sqrt(math.pi / 2) * erfcx(capped * -math.sqrt(0.5))  # Phi / phi
    h_over_pdf = 1 + capped * mills
    if (far := z < _ASYMPTOTIC_BELOW).any():
        h_over_pdf[far] = z[far] ** -2.0 * (1 - 3 * z[far] ** -2.0)
    log_h = np.log(h_over_pdf) - 0.5 * capped * capped - _LOG_SQRT_2PI
    h_over_cdf = h_over_pdf / mills
    if (linear := z > LINEAR_ABOVE).any():
        log_h[linear], h_over_cdf[linear] = np.log(z[linear]), z[linear]
    return NormalTail(log_h, h_over_cdf, 1 / mills)


_KNOTS = np.sinh(np.linspace(math.asinh(-60), math.asinh(LINEAR_ABOVE), 4096))
_LOG_H_AT_KNOTS = normal_tail(_KNOTS).log_h


def inverse_log_h(target: Array) -> tuple[Array, NormalTail]:
    """The z with log h(z) = target, for finite targets up to log(LINEAR_ABOVE), and `normal_tail` at the last iterate.

    Newton's method converges from anywhere because log h is concave and increasing. From the table it takes one step.
    """
    z = np.interp(target, _LOG_H_AT_KNOTS, _KNOTS)
    for _ in range(100):
        at_z = normal_tail(z)
        step = (target - at_z.log_h) * at_z.h_over_cdf
        z += step
        if np.abs(step).max(initial=0.0) < 1e-5:  # the error left is about step^2 / 4 of z's own size
            break
    return z, at_z


def round_mantissa(x: Array) -> Array:
    """Round to 24 significant bits.

    A change of units alters the last bits of a ratio, which can lead the optimizer to a different suggestion. Rounding
    every ratio before a model sees it prevents that.
    """
    mantissa, exponent = np.frexp(x)
    rounded: Array = np.ldexp(np.rint(mantissa * 2.0**24), exponent - 24)
    return rounded


class Scores(NamedTuple):
    """A function's values at m points, and optionally its gradients."""

    values: Array  # (m,), and minus infinity where a point must not be chosen
    gradient: Array | None = None  # (m, d)
