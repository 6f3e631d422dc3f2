"""One decision: start this trial, wait for pending ones, or stop for this reason."""

from dataclasses import dataclass, replace
from typing import Any

from boxwise.control.parts import Parts, name_of
from boxwise.inference.beliefs import Beliefs
from boxwise.inference.calibration import Promise, promise
from boxwise.inference.context import THRIFTY, USUAL, Context
from boxwise.inference.scores import cheapness
from boxwise.policies import Policy
from boxwise.record.trials import StopReason
from boxwise.values import Params

_MOST_FREE_TRIALS = 100
_FREE = 1e-9  # of the budget


@dataclass(frozen=True)
class Start:
    params: Params
    row: int | None
    origin: str
    expected_cost: float | None
    memos: dict[str, Any]
    expected_gain: float | None = None
    chance: float | None = None


def decide(beliefs: Beliefs, parts: Parts) -> Start | StopReason | None:
    """None means wait: no stop is final while a pending result could reverse it."""
    decision = _decide(Context(beliefs, THRIFTY if beliefs.thrifty else USUAL), parts)
    return None if isinstance(decision, StopReason) and beliefs.history.pending else decision


def _decide(context: Context, parts: Parts) -> Start | StopReason:
    history, space = context.history, context.space
    if history.remaining <= 0:
        return context.out_of_budget()
    if start := _from_queue(context):
        return start
    if not context.candidates.allowed.any():
        widened = _last_resort(context)
        if isinstance(widened, StopReason):
            return widened
        context = widened
    if reason := (parts.rule and parts.rule.check(context.on_results_alone())) or _endlessly_free(context):
        return reason
    policy: Policy = parts["policy"]
    proposal = policy.propose(context)
    if isinstance(proposal, StopReason):
        return proposal
    point, origin = proposal
    [params], [row] = space.decode(point[None]), space.rows(point[None])
    cost = context.costs.expected(point)
    promised = promise(context, point) if origin is None and context.beliefs.has_fitted else Promise()
    return Start(params, row, origin or name_of("policy", policy), cost, context.beliefs.new_memos(), *promised)


def _from_queue(context: Context) -> Start | None:
    for waiting in context.history.queue:
        point = context.space.locate([waiting.params], [waiting.row])
        outlook = context.outlook(point)
        # The user asked for this trial, so doubt about its cost is not held against it.
        if outlook.new[0] and outlook.cost.typical[0] <= context.available:
            cost = context.costs.expected(point[0])
            return Start(waiting.params, waiting.row, "enqueued", cost, context.beliefs.new_memos())
    return None


def _last_resort(context: Context) -> Context | StopReason:
    """No sampled candidate can run. Look everywhere, and then for the cheapest point, before giving up."""
    thorough = context.thorough()
    everywhere = thorough.candidates
    if everywhere.allowed.any():
        allowed = everywhere.points[everywhere.allowed]
        return replace(context, given=context.rng("resort").permutation(allowed)[: context.breadth.listed])
    if not everywhere.new.any():
        return StopReason("the space is exhausted: every point has been tried", "exhausted")
    cheapest = replace(context, given=thorough.maximize(cheapness, affordable=False).point[None], bold=True)
    if cheapest.candidates.allowed[0]:
        return cheapest
    needed, verb = float(cheapest.candidates.cost.needed[0]), "costs" if context.history.cost_is_known else "may cost"
    return context.out_of_budget(
        f"is too little: the cheapest trial {verb} {context.history.format_cost(needed)}", needed
    )


def _endlessly_free(context: Context) -> StopReason | None:
    """Free trials never use up a budget, so without this a study on a large space would never end."""
    history = context.history
    since_best = history.trials[max((history.best_number or 0) + 1, len(history.trials) - _MOST_FREE_TRIALS) :]
    free = _FREE * (history.settings.budget or -1.0)
    if len(since_best) < _MOST_FREE_TRIALS or any(trial.cost is None or trial.cost > free for trial in since_best):
        return None
    if context.lists_every_point and not history.settings.replicates:
        return None
    text = f"the last {_MOST_FREE_TRIALS} trials cost nothing and found nothing better, so the budget would never end"
    return StopReason(text, "free")
