"""Going on with a run, resuming a paused one or starting a new one: whichever has the highest multi-stage index."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from boxwise.context import Context
from boxwise.gains.contest import Contest
from boxwise.inference.compatibility import Setup
from boxwise.policies.base import Proposal, Resumption
from boxwise.policies.coverage import untried_values
from boxwise.policies.design import FEWEST, design

_BENEFIT_OF_DOUBT = 0.25  # standard deviations, for a run that would lose its state if it were stopped


class StagedIndex(ABC):
    """What an index policy does in a study with steps."""

    @abstractmethod
    def staged_multiplier(self, contest: Contest) -> float:
        """The curve model's units that a unit of the user's cost counts as."""

    def validate(self, setup: Setup) -> None:
        if setup.settings.has_steps and setup.model != "gp":
            raise setup.refuse(f"pauses runs by its own model of curves, not {setup.model!r}; drop model or steps")
        options = (setup.settings.parts.get("model") or {}).get("settings") or {}
        if setup.settings.has_steps and (fixed := [name for name in ("mean", "sd") if options.get(name) is not None]):
            raise setup.refuse(f"models whole curves, which have no one {fixed[0]}; drop it from model, or drop steps")

    def advance(self, context: Context) -> Proposal | Resumption | None:
        beliefs = context.runs
        if (
            not beliefs.has_model
            or len(context.history.trials) < FEWEST
            or (context.request.new and untried_values(context))
        ):
            opening = _opening(context)
            if opening or not beliefs.has_model:
                return opening
        contest = Contest(context)
        if not len(runs := contest.runs) or not contest.allowed.any():
            return None
        position, _, until = contest.winner(contest.allowed, self.staged_multiplier(contest))
        if runs.is_paused[position]:
            return Resumption(int(runs.numbers[position]), until)
        return Proposal(runs.points[position], None, until)

    def extend(self, context: Context, number: int) -> int | None:
        beliefs = context.runs
        if not beliefs.has_model or context.history.best is None:
            return beliefs.next_rung(number)
        contest = Contest(context)
        runs = contest.runs
        if not (is_it := runs.numbers == number).any():
            return None
        multiplier = self.staged_multiplier(contest)
        position, index, until = contest.winner(is_it, multiplier)
        rivals = contest.allowed & ~is_it
        rival = contest.winner(rivals, multiplier).value if rivals.any() else -np.inf
        goes_on = contest.allowed[position] and index + _BENEFIT_OF_DOUBT * runs.sd[position] >= rival
        return until if goes_on else None


def _opening(context: Context) -> Proposal | Resumption | None:
    """A first look at a few runs. While their curves do not differ, the furthest run goes on, so that one ends."""
    beliefs, history = context.runs, context.history
    paused = beliefs.paused
    paused = paused[paused.is_at_hand & (paused.left <= context.available)]
    spare = context.available - (paused.needed.min() if len(paused) and history.best is None else 0.0)
    bold = replace(context, bold=True)
    if context.request.new and (len(paused) < FEWEST or untried_values(context)) and bold.candidates.allowed.any():
        point = design(bold).point
        run = beliefs.new(point[None])
        until = beliefs.rungs(run)[:, :1]
        if beliefs.cost(run, until)[0, 0] * np.exp(run.doubt[0]) <= spare:
            return Proposal(point, "design", int(until[0, 0]))
    if not len(paused) or beliefs.has_model or (history.best and not context.request.new):
        return None
    number = int(paused.numbers[paused.step.argmax()])
    return Resumption(number, beliefs.next_rung(number))
