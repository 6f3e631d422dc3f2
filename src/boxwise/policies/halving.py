"""Asynchronous successive halving."""

import math
from dataclasses import dataclass

from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.options import ValidatedOptions, between
from boxwise.policies.base import Proposal, Resumption
from boxwise.policies.model_free import Random


@dataclass(frozen=True)
class ASHA(ValidatedOptions):
    """Asynchronous successive halving (Li et al., arXiv 1810.05934). Its name is `"asha"`.

    Runs start at random points and pause at rungs. The best runs at each rung continue. Cost is ignored. When the
    budget cannot start another run, it finishes the furthest run that it can pay for.

    Parameters
    ----------
    factor : int, default 3
        The top `1 / factor` of the runs at a rung continue, and each rung has `factor` times the steps of the one
        before.
    first : int, default 1
        The step of the first rung.

    Raises
    ------
    InputError
        When the study is created, if it has no `steps`.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"x": bw.Float(0, 1)}, steps=9, budget=50, policy=bw.policies.ASHA(first=3), seed=0)
    >>> study.ask().until
    3
    """

    factor: int = between(2, 100, 3)
    first: int = between(1, math.inf, 1)

    def validate(self, setup: StudySpec) -> None:
        if not setup.settings.has_steps:
            raise setup.refuse("needs steps; give the number of steps in a full run")

    def propose(self, context: Context) -> Proposal:
        return Random().propose(context)._replace(until=self.first)

    def advance(self, context: Context) -> Proposal | Resumption | None:
        paused, trials, sign = context.runs.paused, context.history.trials, context.history.sign
        paused = paused[paused.is_available & (paused.remaining_cost <= context.available)]
        ranked = sorted(paused.numbers.tolist(), key=lambda n: (-trials[n].step, -sign * (trials[n].curve[-1] or 0.0)))
        cutoffs: dict[int, float] = {}
        for number in ranked:
            if until := self._promotion_step(context, number, cutoffs):
                return Resumption(number, until)
        if context.request.new and context.candidates.allowed.any():
            return self.propose(context)
        should_finish = ranked and (context.request.new or context.history.best is None)
        return Resumption(ranked[0], trials[ranked[0]].steps or 0) if should_finish else None

    def extend(self, context: Context, number: int) -> int | None:
        return self._promotion_step(context, number, {})

    def _promotion_step(self, context: Context, number: int, cutoffs: dict[int, float]) -> int | None:
        history = context.history
        rung, value = len(history.trials[number].curve), history.trials[number].curve[-1]
        if rung not in cutoffs:
            reached = (trial.curve[rung - 1] for trial in history.trials if len(trial.curve) >= rung)
            scores = sorted((history.sign * one for one in reached if one is not None), reverse=True)
            cutoffs[rung] = scores[len(scores) // self.factor - 1] if len(scores) >= self.factor else math.inf
        return rung * self.factor if value is not None and history.sign * value >= cutoffs[rung] else None
