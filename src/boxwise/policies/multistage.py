"""The policy for runs with steps: resume a paused run or start a new one, whichever has the highest index."""

from abc import ABC, abstractmethod

import numpy as np

from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.acquisition.multistage import MultiStageAcquisition
from boxwise.policies.base import Proposal, Resumption
from boxwise.policies.coverage import untried_values
from boxwise.policies.initial_design import MIN_INITIAL_TRIALS, initial_design
from boxwise.surrogates.multistage_tuning import MULTISTAGE_TUNING

_LAST_RESORT_GRID = 16


class MultiStagePolicy(ABC):
    """What an index policy does in a study with steps."""

    @abstractmethod
    def multistage_multiplier(self, acquisition: MultiStageAcquisition) -> float:
        """Lambda: the price of one unit of the user's cost, in the curve model's units."""

    def validate(self, setup: StudySpec) -> None:
        if setup.settings.has_steps and setup.model != "gp":
            raise setup.refuse(
                f"uses its own model of curves in a study with steps, so it cannot use model {setup.model!r}; "
                "use model 'gp', or remove steps"
            )
        options = (setup.settings.parts.get("model") or {}).get("settings") or {}
        if setup.settings.has_steps and (fixed := [name for name in ("mean", "sd") if options.get(name) is not None]):
            raise setup.refuse(
                f"cannot use a fixed {fixed[0]} in a study with steps, since it changes along a learning curve; "
                f"remove {fixed[0]} from the model's settings, or remove steps"
            )

    def advance(self, context: Context) -> Proposal | Resumption | None:
        surrogates = context.runs
        if (
            not surrogates.has_model
            or len(context.history.trials) < MIN_INITIAL_TRIALS
            or (context.request.new and untried_values(context))
        ):
            initial = _initial_runs(context)
            if initial or not surrogates.has_model:
                return initial
        acquisition = MultiStageAcquisition(context)
        if not len(runs := acquisition.runs) or not acquisition.allowed.any():
            return _last_resort(context)
        position, _, until = acquisition.best_run(acquisition.allowed, self.multistage_multiplier(acquisition))
        if runs.is_paused[position]:
            return Resumption(int(runs.numbers[position]), until)
        return Proposal(runs.points[position], None, until)

    def extend(self, context: Context, number: int) -> int | None:
        surrogates = context.runs
        if not surrogates.has_model or context.history.best is None:
            return surrogates.next_rung(number)
        acquisition = MultiStageAcquisition(context)
        runs = acquisition.runs
        if not (is_this_run := runs.numbers == number).any():
            return None
        multiplier = self.multistage_multiplier(acquisition)
        position, index, until = acquisition.best_run(is_this_run, multiplier)
        others = acquisition.allowed & ~is_this_run
        best_other = acquisition.best_run(others, multiplier).value if others.any() else -np.inf
        if runs.mean[position] > surrogates.best and best_other > surrogates.best:
            # A dropped leader is lost for good, and an index overrates new runs, since they are not independent.
            best_other = surrogates.best + MULTISTAGE_TUNING.leader_extension_share * (best_other - surrogates.best)
        margin = MULTISTAGE_TUNING.extension_margin_sds * runs.sd[position]
        continues = acquisition.allowed[position] and index + margin >= best_other
        return until if continues else None


def _initial_runs(context: Context) -> Proposal | Resumption | None:
    """Start the runs of the initial design. While all curves are equal, resume the furthest run so that one ends."""
    surrogates, history = context.runs, context.history
    paused = surrogates.paused
    paused = paused[paused.is_available & (paused.remaining_cost <= context.available)]
    spendable = context.available - (paused.needed.min() if len(paused) and history.best is None else 0.0)
    relaxed = context.with_search(relax_budget=True)
    if (
        context.request.new
        and (len(paused) < MIN_INITIAL_TRIALS or untried_values(context))
        and relaxed.candidates.allowed.any()
    ):
        point = initial_design(relaxed).point
        run = surrogates.new(point[None])
        until = surrogates.rungs(run)[:, :1]
        if surrogates.cost(run, until)[0, 0] * np.exp(run.log_cost_sd[0]) <= spendable:
            return Proposal(point, "design", int(until[0, 0]))
    if not len(paused) or surrogates.has_model or (history.best and not context.request.new):
        return None
    number = int(paused.numbers[paused.step.argmax()])
    return Resumption(number, surrogates.next_rung(number))


def _last_resort(context: Context) -> Resumption | None:
    """With no result yet and no run that is expected to fit, go on with the furthest: it may end early by itself."""
    surrogates, history = context.runs, context.history
    paused = surrogates.paused[surrogates.paused.is_available]
    if history.best or history.pending or history.cost_is_known or not len(paused):
        return None
    run = paused[np.array([paused.remaining_cost.argmin()])]
    ahead = np.unique(np.linspace(run.step[0] + 1, surrogates.rungs(run)[0, 0], _LAST_RESORT_GRID).astype(np.intp))
    affordable = ahead[surrogates.cost(run, ahead[None])[0] <= context.available]
    return Resumption(int(run.numbers[0]), int(affordable[-1])) if len(affordable) else None
