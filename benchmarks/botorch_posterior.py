"""The same posterior computed three ways: in boxwise, in BoTorch, and as dense matrices that use neither."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np
import torch
from botorch.models import SingleTaskGP
from botorch.sampling.normal import NormalMCSampler
from gpytorch import constraints, kernels, likelihoods, means
from scipy.spatial.distance import cdist
from scipy.stats import norm, qmc

import boxwise as bw
from boxwise.acquisition.context import Context

LENGTHSCALE, MEAN, SD = 0.3, 1.0, 2.0
TRIALS, PROBES, GRID, DRAWS = 12, 48, 21, 100_000
FIXED_COST = 0.1  # of a trial, to which its fidelity is added


def prior_covariance(these, those):
    r = np.sqrt(5) * cdist(these, those) / LENGTHSCALE
    return SD**2 * (1 + r + r**2 / 3) * np.exp(-r)


def quantiles(count):
    return norm.ppf((np.arange(count) + 0.5) / count)


class EvenSampler(NormalMCSampler):
    """Fantasies at evenly spaced quantiles, scaled to unit variance. A handful of random ones would bias a tree."""

    def __init__(self, count):
        super().__init__(torch.Size([count]))
        self.normals = quantiles(count) / quantiles(count).std()

    def _construct_base_samples(self, posterior):
        self.base_samples = torch.tensor(self.normals).view(self._get_collapsed_shape(posterior))


def incumbent(model, X=None):
    """The best result of each fantasy. BoTorch's own `make_best_f` lacks the last axis that its analytic EI needs."""
    return {"best_f": model.train_targets.max(dim=-1, keepdim=True).values}


@dataclass(frozen=True)
class Watched(Context):
    """Keeps the score that a policy maximises."""

    seen: dict = field(default_factory=dict)

    def maximize(self, score, affordable=True):
        self.seen["score"] = score
        return super().maximize(score, affordable)


class Watcher:
    """A policy that keeps the context of its decision."""

    def __init__(self, uses_fidelity):
        self.uses_fidelity = uses_fidelity

    def propose(self, context):
        self.context = Watched(**{one.name: getattr(context, one.name) for one in fields(context)})
        return bw.policies.Random().propose(context)


class Case:
    """Noisy values of a function drawn from the prior on the unit square, to be maximised.

    Methods are compared at the `probes`. `points` stands for the whole square: the probes, the trials and a grid.
    With `fidelity`, the second coordinate is one, and is full at 1.
    """

    def __init__(self, seed, noise=1e-2, fidelity=False):
        self.seed, self.noise, self.fidelity, self.rng = seed, noise * SD**2, fidelity, np.random.default_rng(seed)
        self.x, self.probes = self.rng.random((TRIALS, 2)), qmc.Halton(2, seed=seed).random(PROBES)
        if fidelity:
            self.x[::4, 1] = 1.0
            self.probes[:, 1] = 0.5 + self.probes[:, 1] / 2  # rougher trials say too little for sampling to rank
        seen = prior_covariance(self.x, self.x) + self.noise * np.eye(TRIALS)
        self.y = MEAN + np.linalg.cholesky(seen) @ self.rng.standard_normal(TRIALS)

        axis = np.linspace(0, 1, GRID)
        grid = [(a, 1.0) for a in np.linspace(0, 1, 5 * GRID)] if fidelity else [(a, b) for a in axis for b in axis]
        self.points = np.vstack([self.probes, self.x, grid])
        cross = prior_covariance(self.x, self.points)
        weights = np.linalg.solve(seen, cross)
        self.mean = MEAN + (self.y - MEAN) @ weights
        self.covariance = prior_covariance(self.points, self.points) - cross.T @ weights
        self.best = self.mean[PROBES : PROBES + TRIALS].max()

    @cached_property
    def draws(self):
        """Exact joint draws at `points`, a row each."""
        root = np.linalg.cholesky(self.covariance + 1e-9 * np.eye(len(self.points))).astype("f4")
        return self.mean.astype("f4") + self.rng.standard_normal((DRAWS, len(root)), dtype="f4") @ root.T

    @cached_property
    def model(self):
        kernel, mean = kernels.ScaleKernel(kernels.MaternKernel(nu=2.5)), means.ConstantMean()
        likelihood = likelihoods.GaussianLikelihood(noise_constraint=constraints.Positive())
        kernel.base_kernel.lengthscale, kernel.outputscale = LENGTHSCALE, SD**2
        mean.constant, likelihood.noise = MEAN, self.noise
        x, y = torch.tensor(self.x), torch.tensor(self.y)[:, None]
        model = SingleTaskGP(x, y, likelihood=likelihood, covar_module=kernel, mean_module=mean, outcome_transform=None)
        return model.eval().requires_grad_(False)

    @cached_property
    def context(self):
        model = bw.models.GP(
            kernel="matern52", warp=False, lengthscale=LENGTHSCALE, noise=self.noise / SD**2, mean=MEAN, sd=SD
        )
        space, watcher = {"a": bw.Float(0, 1), "b": bw.Float(0, 1)}, Watcher(self.fidelity)
        settings = {"cost": lambda params: 1.0}
        if self.fidelity:
            settings = {"cost": lambda params: FIXED_COST + params["b"], "fidelity": {"b": 1.0}, "budget": 100.0}
        study = bw.Study(space, direction="maximize", policy=watcher, model=model, seed=self.seed, **settings)
        for (a, b), value in zip(self.x.tolist(), self.y.tolist(), strict=True):
            study.add({"a": a, "b": b}, value)
        study.ask()
        return watcher.context.without_fantasies()

    def ours(self, policy):
        """At the probes, the score that the policy maximises, in the model's units."""
        policy.choose(self.context)
        return self.context.seen["score"](self.context.outlook(self.probes)).values

    def theirs(self, function, at_once=PROBES):
        return torch.cat([function(some) for some in torch.tensor(self.probes)[:, None].split(at_once)]).numpy()

    def information(self, labels):
        """The mutual information of a noisy result at each probe with a label of each draw, by counting."""
        bins, labels = 16, np.unique(labels, return_inverse=True)[1]
        results = self.draws[:, :PROBES] + np.sqrt(self.noise) * self.rng.standard_normal((DRAWS, PROBES))
        cells = (norm.cdf((results - results.mean(axis=0)) / results.std(axis=0)) * (bins - 1e-9)).astype(int)

        def entropy(codes):
            shares = np.bincount(codes) / DRAWS
            return -shares[shares > 0] @ np.log(shares[shares > 0])

        # Shuffled labels say nothing, and counting errs about as much for them, so the difference has little bias.
        shuffled = self.rng.permutation(labels)
        return np.array([entropy(shuffled * bins + cell) - entropy(labels * bins + cell) for cell in cells.T])
