"""The objective's posterior, averaged over how much of the variation in the results is noise.

One MAP fit can explain noise by short length scales, and then believes the luckiest result. So the fit is averaged with
alternatives that range from no noise to almost nothing but noise, each weighted by its evidence. A repeat or a standard
error makes the evidence decisive.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from boxwise.maths.numerics import Array, Indices, Mask
from boxwise.models.base import Data
from boxwise.models.gp.exact import ExactGP
from boxwise.models.gp.hyperparameters import GPRegression
from boxwise.models.gp.warping import OutputWarps

# The prior probabilities of the hypotheses. The alternatives are by their ratio of noise variance to signal variance.
_PRIOR_NO_NOISE, _PRIOR_FIT = 0.5, 0.14
_PRIOR_BY_RATIO = {0.06: 0.06, 0.25: 0.06, 1.0: 0.06, 4.0: 0.04, 16.0: 0.04, 256.0: 0.1}
_MIN_WEIGHT = 1e-3  # as a share of the highest
_NOISY_PROBABILITY = 0.85
_NEGLIGIBLE_NOISE = 0.002  # as a share of the gain from a typical first trial to the best


def repeats_differ(features: Array, scores: Array) -> Mask:
    """For each observation that repeats the features of another, whether its score differs."""
    order = np.lexsort(features.T)
    features, scores = features[order], scores[order]
    differ: Mask = (scores[1:] != scores[:-1])[(features[1:] == features[:-1]).all(axis=1)]
    return differ


class _Hypothesis(NamedTuple):
    regression: GPRegression
    theta: Array
    probability: float
    mean_height: float = 1.0  # of the prior mean, which shrinks with the rest of the signal
    has_noise: bool = True


class _Member(NamedTuple):
    weight: float
    gp: ExactGP
    warp: int
    hypothesis: _Hypothesis


@dataclass(frozen=True)
class NoiseAverage:
    """Inputs are features, and predictions are of the noise-free score."""

    data: Data
    regression: GPRegression  # of the MAP fit
    theta: Array
    warps: OutputWarps
    warp: int
    input_warp: Callable[[Array], Array]
    prior_mean: Callable[[Array, Array], Array]  # of the features and the warped features
    evidence_rows: Indices  # not chosen by their scores, which would look like noise
    rows: Indices  # to condition on

    @property
    def is_deterministic(self) -> bool:
        """Whether all repeats, or all results, gave the same value, and no standard error says otherwise."""
        scores, differ = self.data.values, self._repeats_differ
        return self.data.stderrs is None and bool((len(differ) and not differ.any()) or scores.min() == scores.max())

    @cached_property
    def is_noisy(self) -> bool:
        """Whether the results show real noise. A small fitted noise may be only the model's error."""
        return self.is_noisy_with(_NOISY_PROBABILITY)

    def is_noisy_with(self, probability: float) -> bool:
        """Whether noise has at least this probability, and is large enough to matter."""
        if self.is_deterministic:
            return False
        scores = self.data.values
        first = np.sort(scores[:10])
        progress = float(scores.max()) - float(first[len(first) // 2])
        found = sum(member.weight for member in self._members if member.hypothesis.has_noise)
        return found >= probability and self.noise > _NEGLIGIBLE_NOISE * progress

    @cached_property
    def noise(self) -> float:
        """The standard deviation of repeated scores near the best."""
        return sum(member.weight * self._noise_of(member) for member in self._members)

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of the score."""
        weights = np.array([member.weight for member in self._members])
        with np.errstate(over="ignore", invalid="ignore"):
            low, middle, high = np.stack([self._score_range(member, features) for member in self._members], axis=1)
            mean = middle[0] + weights @ (middle - middle[0])
            sds = np.hypot((high - low) / 2, middle - mean)
            return mean, np.hypot.reduce(np.sqrt(weights)[:, None] * sds, axis=0)

    def probability_better(self, features: Array, than: Array) -> Array:
        """The probability that each row of `features` has a higher score than the one point `than`."""
        both, total = np.vstack([than, features]), np.zeros(len(features))
        inputs = self.input_warp(both)
        for member in self._members:
            mean, sd = self._latent(member, both)
            variance = sd[0] ** 2 + sd[1:] ** 2 - 2 * member.gp.covariance(inputs[1:], inputs[:1])[:, 0]
            total += member.weight * ndtr((mean[1:] - mean[0]) / np.sqrt(np.maximum(variance, 1e-14)))
        return total

    def signal_share(self, features: Array) -> float:
        """The share of the gain from a trial at this one point that is left when its result is noisy.

        An exact result moves the posterior mean by sd on average, and a noisy one by sd^2 / sqrt(sd^2 + noise^2).
        """
        share = 0.0
        for member in self._members:
            # Any sd beyond the prior's is that of the level, which all points share, so it is no gain.
            prior_variance = member.gp.amplitude * np.max(member.gp.kernel.variance(self.input_warp(features[None])))
            sd = min(float(self._latent(member, features[None])[1][0]), math.sqrt(prior_variance))
            signal = sd * self._unit(member)
            share += member.weight * signal / (math.hypot(signal, self._noise_of(member)) or 1.0)
        return share if math.isfinite(share) else 1.0

    def _latent(self, member: _Member, features: Array) -> tuple[Array, Array]:
        inputs = self.input_warp(features)
        mean, sd, *_ = member.gp.predict(inputs)
        return mean + member.hypothesis.mean_height * self.prior_mean(features, inputs), sd

    def _score_range(self, member: _Member, features: Array) -> Array:
        mean, sd = self._latent(member, features)
        return self.warps.to_score(member.warp, np.stack([mean - sd, mean, mean + sd]))

    def _unit(self, member: _Member) -> float:
        means = member.gp.fitted + member.hypothesis.mean_height * self._prior_means[self.rows]
        return self.warps.unit(member.warp, float(means.max()))

    def _noise_of(self, member: _Member) -> float:
        fitted = math.sqrt(member.gp.fitted_amplitude * member.gp.noise) * self._unit(member)
        return math.hypot(fitted, typical_stderr(self.data))

    @cached_property
    def _repeats_differ(self) -> Mask:
        return repeats_differ(self.data.features, self.data.values)

    @cached_property
    def _prior_means(self) -> Array:
        return self.prior_mean(self.data.features, self.regression.features)

    @cached_property
    def _members(self) -> list[_Member]:
        hypotheses = list(self._hypotheses())
        weights = softmax([self._log_weight(hypothesis) for hypothesis in hypotheses])
        weights[weights < _MIN_WEIGHT * weights.max()] = 0.0
        members = []
        for index in np.flatnonzero(weights).tolist():
            hypothesis = hypotheses[index]
            gp = hypothesis.regression.on(self.rows).gp(hypothesis.theta)
            warp = gp.column if self.data.stderrs is None else self.warp
            members.append(_Member(float(weights[index] / weights.sum()), gp, warp, hypothesis))
        return members

    def _log_weight(self, hypothesis: _Hypothesis) -> float:
        prior, kernel_only = self.regression.prior, hypothesis.theta.copy()
        kernel_only[-2] = math.log(prior.noise)  # the hypothesis's own probability stands for that of its noise
        evidence = hypothesis.regression.on(self.evidence_rows).gp(hypothesis.theta).log_evidence
        return evidence + prior.log_density(kernel_only)[0] + math.log(hypothesis.probability)

    def _hypotheses(self) -> Iterator[_Hypothesis]:
        regression, prior, has_stderrs = self.regression, self.regression.prior, self.data.stderrs is not None
        fit = _Hypothesis(regression, self.theta, _PRIOR_FIT)
        if prior.known_noise is not None:
            yield fit
            return
        if has_stderrs or not self._repeats_differ.any():  # there may be no noise beyond what was reported
            for theta in regression.on(self.evidence_rows).noiseless_fits(self.theta):
                yield _Hypothesis(regression, theta, _PRIOR_NO_NOISE / 2, has_noise=has_stderrs)
        yield fit
        d = len(regression.categorical)
        for theta in (self.theta, np.clip(prior.median(d), *prior.bounds(d))):
            for ratio, probability in _PRIOR_BY_RATIO.items():
                yield self._noisier(theta, ratio, probability / 2)

    def _noisier(self, theta: Array, ratio: float, probability: float) -> _Hypothesis:
        """The kernel of `theta` with less signal, and with noise in its place unless the noise is known."""
        regression, scale, share = self.regression, self.regression.prior.scale, 1 / (1 + ratio)
        targets = regression.targets + (1 - math.sqrt(share)) * self._prior_means[:, None]
        theta = theta.copy()
        theta[-2] = math.log(ratio) if self.data.stderrs is None else self.theta[-2] - math.log(share)
        weaker = replace(regression, targets=targets).with_amplitude(scale.amplitude * share)
        return _Hypothesis(weaker, theta, probability, math.sqrt(share))


def typical_stderr(data: Data) -> float:
    """The median standard error of the better half of the results, or 0 if none was reported."""
    if data.stderrs is None:
        return 0.0
    return float(np.median(data.stderrs[np.argsort(data.values)[len(data.values) // 2 :]]))
