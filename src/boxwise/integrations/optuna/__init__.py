"""A cost-aware sampler, pruner and stopping callback for Optuna."""

from boxwise.errors import require

require("optuna", "boxwise.integrations.optuna", "optuna")

from boxwise.integrations.optuna.sampler import BoxwiseSampler  # noqa: E402
from boxwise.integrations.optuna.stoppers import BoxwisePruner, BoxwiseStopper  # noqa: E402

__all__ = ["BoxwisePruner", "BoxwiseSampler", "BoxwiseStopper"]
