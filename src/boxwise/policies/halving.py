"""Asynchronous successive halving (Li et al., arXiv 1810.05934): the rival that cuts by rank and ignores cost."""

import math
from dataclasses import dataclass

from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.options import ValidatedOptions, between
from boxwise.policies.base import Proposal, Resumption
from boxwise.policies.model_free import Random


@dataclass(frozen=True)
class ASHA(ValidatedOptions):
    """Random starts. Rungs lie at `first` steps times powers of `factor`, and a run in the top 1 / `factor` goes on.

    When the budget can start nothing more, it goes to the furthest run that it can still finish.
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
        bars: dict[int, float] = {}
        for number in ranked:
            if until := self._promoted(context, number, bars):
                return Resumption(number, until)
        if context.request.new and context.candidates.allowed.any():
            return self.propose(context)
        is_wanted = ranked and (context.request.new or context.history.best is None)
        return Resumption(ranked[0], trials[ranked[0]].steps or 0) if is_wanted else None

    def extend(self, context: Context, number: int) -> int | None:
        return self._promoted(context, number, {})

    def _promoted(self, context: Context, number: int, bars: dict[int, float]) -> int | None:
        history = context.history
        rung, value = len(history.trials[number].curve), history.trials[number].curve[-1]
        if rung not in bars:
            reached = (trial.curve[rung - 1] for trial in history.trials if len(trial.curve) >= rung)
            scores = sorted((history.sign * one for one in reached if one is not None), reverse=True)
            bars[rung] = scores[len(scores) // self.factor - 1] if len(scores) >= self.factor else math.inf
        return rung * self.factor if value is not None and history.sign * value >= bars[rung] else None
