"""Policies that learn about the full-fidelity objective from cheaper, rougher trials."""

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
_REVIEW = 20  # steps between changes of BOCA's threshold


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

    def holds(self, features: Array) -> Mask:
        return np.asarray((np.abs(features[:, self.columns] - self.positions) < 1e-7).all(axis=1))


class _FidelityPolicy(ModelPolicy):
    """Only a full trial is a result, so the most promising runs after the design, and before the budget ends."""

    uses_fidelity: ClassVar[bool] = True

    def validate(self, setup: StudySpec) -> None:
        setup.needs_joint_model()
        if not setup.settings.fidelity:
            raise setup.refuse("needs a fidelity; name a parameter and its full value, as in {'data_fraction': 1.0}")
        setup.needs_budget()

    def propose(self, context: Context) -> Proposal | StopReason:
        full = FullFidelity(context)
        finals = context.outlook(full.points(context.candidates.points))
        untried = finals.new & full.holds(finals.features)
        if not untried.any():
            return StopReason("the space is exhausted: every point has been tried at full fidelity", "exhausted")
        if finals.cost.median[untried].min() > context.available:
            return out_of_budget(context.history, "cannot pay for a trial at full fidelity")
        proposal = super().propose(context)
        assert isinstance(proposal, Proposal)
        chosen, possible = context.outlook(proposal.point[None]), np.flatnonzero(untried & finals.allowed)
        if len(possible) == 0 or full.holds(chosen.features)[0]:
            return proposal
        leader = possible[(finals.objective.mean if context.has_model else -finals.cost.needed)[possible].argmax()]
        leaves_enough = chosen.cost.needed[0] + finals.cost.needed[leader] <= context.available
        answer_can_wait = proposal.origin == "design" or context.history.best or context.history.pending
        return proposal if leaves_enough and answer_can_wait else Proposal(finals.points[leader])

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
    """Information about the full-fidelity maximum, per unit of cost."""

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
    """UCB at full fidelity picks the point, to run at the cheapest fidelity in doubt (Kandasamy et al., 2017)."""

    def _choose(self, context: Context, full: FullFidelity) -> Array:
        posterior, d = context.joint, context.dimensions - len(full.columns)
        diameter = (1 / np.delete(posterior.lengthscales, full.columns)).sum()
        width = math.sqrt(0.5 * d * math.log(2 * diameter * (context.n_model_trials + 1) + 1))

        def upper_bound(outlook: Outlook) -> Scores:
            prediction = posterior.predict(full.features(outlook.features), outlook.gradient)
            # A point whose full trial has run has nothing more to give.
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
        merit = np.where(useful, -log_share, -np.inf) if useful.any() else np.where(options.allowed, -xi, -np.inf)
        chosen: Array = options.points[merit.argmax()]
        return chosen

    def _kappa(self, context: Context, full: FullFidelity) -> float:
        """Halved after a spell of mostly full trials, and doubled after one of few."""
        own = [trial.number for trial in context.history.trials if trial.origin not in NON_MODEL_ORIGINS]
        were_full, kappa = full.holds(context.observations.features[own]), 1.0
        for share in were_full[: len(own) // _REVIEW * _REVIEW].reshape(-1, _REVIEW).mean(axis=1):
            kappa = min(max(kappa * (0.5 if share > 0.75 else 2.0 if share < 0.25 else 1.0), 0.1), 20.0)
        return kappa
