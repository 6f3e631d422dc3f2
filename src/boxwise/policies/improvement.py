"""Classic acquisition functions. They ignore cost, except that a trial must fit the budget."""

from dataclasses import dataclass

from scipy.special import log_ndtr

from boxwise.acquisition.context import Context
from boxwise.maths.formulas import Partials, log_expected_improvement, ucb_width
from boxwise.maths.numerics import Array
from boxwise.options import between
from boxwise.policies.model_based import FormulaPolicy


@dataclass(frozen=True)
class LogEI(FormulaPolicy):
    """Choose the point with the highest expected improvement (EI). Its name is `"logei"`.

    EI is computed in logs, so its gradient does not vanish far from the best point. Cost is ignored.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.LogEI()
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    def formula(self, context: Context, mean: Array, sd: Array, log_cost: Array) -> Partials:
        return log_expected_improvement(mean, sd, context.objective.best)


@dataclass(frozen=True)
class PI(FormulaPolicy):
    """Choose the point with the highest probability of improvement. Its name is `"pi"`.

    Parameters
    ----------
    margin : float, default 0
        Only an improvement of at least this much counts. It is in the objective's units.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.PI(margin=0.01)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    margin: float = between(0, float("inf"), 0.0)

    def formula(self, context: Context, mean: Array, sd: Array, log_cost: Array) -> Array:
        return log_ndtr((mean - context.objective.best - self.margin / context.objective.unit) / sd)


@dataclass(frozen=True)
class UCB(FormulaPolicy):
    """Choose the point with the highest upper confidence bound, `mean + width * sd`. Its name is `"ucb"`.

    Parameters
    ----------
    width : float, optional
        The number of standard deviations. A larger width explores more. By default it grows slowly with the number of
        trials.

    Examples
    --------
    >>> import boxwise as bw
    >>> policy = bw.policies.UCB(width=2.0)
    >>> study = bw.Study({"x": bw.Float(0, 1)}, budget=10, cost=lambda p: 1, policy=policy, seed=0)
    >>> while trial := study.ask():
    ...     _ = study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    >>> len(study.trials)
    10
    """

    width: float | None = between(0, float("inf"), None)

    def formula(self, context: Context, mean: Array, sd: Array, log_cost: Array) -> Partials:
        width = ucb_width(context.dimensions, context.n_model_trials + 1) if self.width is None else self.width
        return Partials(mean + width * sd, 1.0, width)
