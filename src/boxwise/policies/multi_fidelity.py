"""Policies that learn about the full-fidelity objective from cheaper trials at a lower fidelity."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import log_ndtr

from boxwise.acquisition.budget import out_of_budget
from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.acquisition.maxima import sample_maxima, support_features
from boxwise.acquisition.scores import Outlook
from boxwise.history.trials import NON_MODEL_ORIGINS, StopReason
from boxwise.maths.numerics import Array, Mask, Scores, normal_tail
from boxwise.options import between
from boxwise.policies.base import Proposal
from boxwise.policies.model_based import ModelPolicy

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(16)
_FIDELITIES = 64  # that BOCA chooses among
_THRESHOLD_PERIOD = 20  # trials between changes of BOCA's threshold


class FullFidelity:
    """The fidelity parameters, and their positions in a full trial."""

    def __init__(self, context: Context) -> None:
        self._space, fidelity = context.space, context.history.settings.fidelity or {}
        self.columns = np.array([self._space.layout.names.index(name) for name in fidelity])
        self.positions = self._space.encode([self._space.fill(fidelity).params])[0, self.columns]

    def features(self, features: Array) -> Array:
        full = features.copy()
        full[:, self.columns] = self.positions
        return full

    def points(self, points: Array) -> Array:
        return self._space.vary(points, self.columns, self.positions)

    def is_full(self, features: Array) -> Mask:
        return np.asarray((np.abs(features[:, self.columns] - self.positions) < 1e-7).all(axis=1))


class _FidelityPolicy(ModelPolicy):
    """Only a full trial can be the best, so one is forced after the design, and before the budget ends."""

    uses_fidelity: ClassVar[bool] = True

    def validate(self, setup: StudySpec) -> None:
        setup.needs_joint_model()
        if not setup.settings.fidelity:
            raise setup.refuse("needs a fidelity; name a parameter and its full value, as in {'data_fraction': 1.0}")
        setup.needs_budget()

    def propose(self, context: Context) -> Proposal | StopReason:
        full = FullFidelity(context)
        at_full = context.outlook(full.points(context.candidates.points))
        untried = at_full.new & full.is_full(at_full.features)
        if not untried.any():
            return StopReason("the space is exhausted: every point has been tried at full fidelity", "exhausted")
        if at_full.cost.median[untried].min() > context.available:
            return out_of_budget(context.history, "cannot pay for a trial at full fidelity")
        proposal = super().propose(context)
        assert isinstance(proposal, Proposal)
        chosen, possible = context.outlook(proposal.point[None]), np.flatnonzero(untried & at_full.allowed)
        if len(possible) == 0 or full.is_full(chosen.features)[0]:
            return proposal
        most_promising = possible[
            (at_full.objective.mean if context.has_model else -at_full.cost.needed)[possible].argmax()
        ]
        leaves_enough = chosen.cost.needed[0] + at_full.cost.needed[most_promising] <= context.available
        full_trial_can_wait = proposal.origin == "design" or context.history.best or context.history.pending
        return proposal if leaves_enough and full_trial_can_wait else Proposal(at_full.points[most_promising])

    def choose(self, context: Context) -> Array:
        return self._choose(context, FullFidelity(context))

    @abstractmethod
    def _choose(self, context: Context, full: FullFidelity) -> Array: ...


def partial_information(gamma: Array, rho: Array) -> Array:
    """What an observation says about the maximum, if it has correlation `rho` with a value `gamma` sds below that.

    rho^2 gamma phi / (2 Phi) - log Phi + the integral of phi(u) W log W / Phi, W = Phi((gamma - rho u) / r). Putting
    u = rho gamma + r v makes the integrand smooth in v however near 1 rho is, so few quadrature nodes are needed.
    """
    gamma = np.clip(gamma, -8, 8)
    r, ratio = np.sqrt(1 - rho**2), normal_tail(gamma).pdf_over_cdf
    t = (r * gamma)[..., None] - rho[..., None] * _NODES
    integral = r * ratio * ((log_ndtr(t) / normal_tail(t).pdf_over_cdf) @ _WEIGHTS) / math.sqrt(2 * math.pi)
    return np.asarray(np.maximum(rho**2 * gamma * ratio / 2 - log_ndtr(gamma) + integral, 0))


@dataclass(frozen=True)
class MultiFidelityMES(_FidelityPolicy):
    """Choose the most information about the full-fidelity maximum per unit of cost. Its name is `"mf-mes"`.

    Only a full-fidelity trial can be the best. So the most promising one runs right after the initial design, and again
    before the budget can no longer pay for it.

    Parameters
    ----------
    samples : int, default 10
        The number of sampled maxima.

    Raises
    ------
    InputError
        When the study is created, if it has no `fidelity`, no budget, or a model other than `gp`.

    Examples
    --------
    >>> import boxwise as bw
    >>> space = {"x": bw.Float(0, 1), "data": bw.Float(0.1, 1)}
    >>> policy = bw.policies.MultiFidelityMES(samples=4)
    >>> study = bw.Study(space, budget=4, cost=lambda p: p["data"], fidelity={"data": 1.0}, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2 + 0.1 / trial.params["data"])
    >>> study.best.params["data"]
    1.0
    """

    samples: int = between(1, 100, 10)

    def _choose(self, context: Context, full: FullFidelity) -> Array:
        posterior = context.joint
        maxima = sample_maxima(context, self.samples, full.features(support_features(context)))

        def information_per_cost(outlook: Outlook) -> Scores:
            targets = full.features(outlook.features)
            target = posterior.predict(targets)
            observed_sd = np.sqrt(outlook.objective.sd**2 + posterior.noise_variance)
            rho = np.clip(
                np.abs(posterior.paired_covariance(outlook.features, targets)) / (target.sd * observed_sd), 0, 1
            )
            information = partial_information((maxima[:, None] - target.mean) / target.sd, rho).mean(axis=0)
            return Scores(np.log(information + 1e-300) - outlook.cost.log_mean)

        return context.with_candidates(*full.points(context.candidates.points)).maximize(information_per_cost).point


@dataclass(frozen=True)
class BOCA(_FidelityPolicy):
    """Multi-fidelity UCB (Kandasamy et al., 2017). Its name is `"boca"`.

    The upper confidence bound at full fidelity chooses the point. It runs at the cheapest fidelity at which the model
    is still uncertain. The kernel is the paper's only with `model="gp:kernel=squared-exponential"`.

    Only a full-fidelity trial can be the best. So the most promising one runs right after the initial design, and again
    before the budget can no longer pay for it.

    Raises
    ------
    InputError
        When the study is created, if it has no `fidelity`, no budget, or a model other than `gp`.

    Examples
    --------
    >>> import boxwise as bw
    >>> space = {"x": bw.Float(0, 1), "data": bw.Float(0.1, 1)}
    >>> policy = bw.policies.BOCA()
    >>> study = bw.Study(space, budget=4, cost=lambda p: p["data"], fidelity={"data": 1.0}, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2 + 0.1 / trial.params["data"])
    >>> study.best.params["data"]
    1.0
    """

    def _choose(self, context: Context, full: FullFidelity) -> Array:
        posterior, d = context.joint, int(np.count_nonzero(np.delete(context.space.layout.levels, full.columns) > 1))
        diameter = (1 / np.delete(posterior.lengthscales, full.columns)).sum()
        width = math.sqrt(0.5 * d * math.log(2 * diameter * (context.n_model_trials + 1) + 1))

        def upper_bound(outlook: Outlook) -> Scores:
            prediction = posterior.predict(full.features(outlook.features), outlook.gradient)
            # A point whose full trial has run cannot improve the best.
            values = prediction.mean + width * prediction.sd - 1e6 * ~context.outlook(full.points(outlook.points)).new
            if prediction.mean_gradient is None or prediction.sd_gradient is None:
                return Scores(values)
            gradient = prediction.mean_gradient + width * prediction.sd_gradient
            gradient[:, full.columns] = 0
            return Scores(values, gradient)

        point = context.maximize(upper_bound).point
        positions = np.vstack([full.positions, context.rng("fidelities").random((_FIDELITIES, len(full.columns)))])
        varied = context.space.vary(np.tile(point, (len(positions), 1)), full.columns, positions)
        options = context.outlook(np.vstack([varied, point]))  # the first is the full trial, and the last is allowed
        targets = full.features(options.features)
        variance = posterior.paired_covariance(targets, targets, prior=True)
        xi = np.sqrt(
            np.maximum(1 - (posterior.paired_covariance(options.features, targets, prior=True) / variance) ** 2, 0)
        )
        log_share = options.cost.log_mean - options.cost.log_mean[0]
        threshold = self._kappa(context, full) * np.sqrt(variance) * xi * np.exp(log_share / (context.dimensions + 2))
        useful = options.allowed & (log_share < 0) & (options.objective.sd > threshold) & (xi * width > xi.max())
        preference = np.where(useful, -log_share, -np.inf) if useful.any() else np.where(options.allowed, -xi, -np.inf)
        chosen: Array = options.points[preference.argmax()]
        return chosen

    def _kappa(self, context: Context, full: FullFidelity) -> float:
        """The threshold's factor. It halves after a period of mostly full trials, and doubles after one with few."""
        own = [trial.number for trial in context.history.trials if trial.origin not in NON_MODEL_ORIGINS]
        were_full, kappa = full.is_full(context.observations.features[own]), 1.0
        for share in (
            were_full[: len(own) // _THRESHOLD_PERIOD * _THRESHOLD_PERIOD].reshape(-1, _THRESHOLD_PERIOD).mean(axis=1)
        ):
            kappa = min(max(kappa * (0.5 if share > 0.75 else 2.0 if share < 0.25 else 1.0), 0.1), 20.0)
        return kappa
