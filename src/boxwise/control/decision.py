"""One decision: start this trial, wait for pending ones, or stop for this reason."""

from dataclasses import replace

from boxwise.control.parts import Parts, name_of
from boxwise.inference.beliefs import Beliefs
from boxwise.inference.calibration import Promise, promise
from boxwise.inference.context import THRIFTY, USUAL, Context
from boxwise.inference.scores import cheapness
from boxwise.maths.numerics import Array
from boxwise.policies import Policy
from boxwise.record.events import Resumed, Started
from boxwise.record.trials import StopReason, Trial
from boxwise.values import Params

_MOST_FREE_TRIALS = 100
_FREE = 1e-9  # of the budget


Decision = Started | Resumed | StopReason | None  # None: wait


def decide(beliefs: Beliefs, parts: Parts, is_final: bool = True) -> Decision:
    """No stop is final while a pending result could reverse it, or if only a part of the space was on offer."""
    decision = _decide(Context(beliefs, THRIFTY if beliefs.thrifty else USUAL), parts)
    return None if isinstance(decision, StopReason) and (beliefs.history.pending or not is_final) else decision


def extension(beliefs: Beliefs, parts: Parts, number: int) -> Resumed | None:
    context, trial = Context(beliefs, USUAL), beliefs.history.trials[number]
    rivals = [t.curve[trial.step - 1] for t in context.history.trials if len(t.curve) >= trial.step > 0]
    scores = sorted(context.history.sign * v for v in rivals if v is not None)
    if context.history.remaining <= 0 or context.history.sign * (trial.curve[-1] or 0) < scores[len(scores) * 2 // 3]:
        return None
    return _resuming(context, trial)


def _resuming(context: Context, trial: Trial) -> Resumed:
    until = min(max(2 * trial.step, len(trial.curve) + 1), trial.steps or 0)
    cost = sum(c or 0 for c in trial.step_costs) / len(trial.step_costs) * (until - trial.step)
    return Resumed(trial.number, trial.step, until, 0.0, cost)


def _starting(
    context: Context, point: Array, params: Params, row: int | None, origin: str, promised: Promise
) -> Started:
    cost, steps, until = context.costs.expected(point), None, None
    if context.beliefs.steps_of:
        steps, until = int(context.beliefs.steps_of(point[None])[0]), 1
        cost = cost and cost / steps
    memos = context.beliefs.new_memos()
    signal = context.beliefs.signals.get("stop_signal")
    return Started(params, row, origin, 0.0, cost, 0.0, memos, None, *promised, signal, None, steps, until)


def _decide(context: Context, parts: Parts) -> Decision:
    history, space = context.history, context.space
    if history.remaining <= 0:
        return context.out_of_budget()
    for number, grant in history.paused.items():
        is_mine = grant.owner in (None, context.beliefs.owner)
        if is_mine and (resumed := extension(context.beliefs, parts, number)):
            return resumed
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
    point, origin, _ = proposal
    [params], [row] = space.decode(point[None]), space.rows(point[None])
    promised = promise(context, point) if origin is None and context.beliefs.has_fitted else Promise()
    return _starting(context, point, params, row, origin or name_of("policy", policy), promised)


def _from_queue(context: Context) -> Started | None:
    for waiting in context.history.queue:
        point = context.space.locate([waiting.params], [waiting.row])
        outlook = context.outlook(point)
        # The user asked for this trial, so doubt about its cost is not held against it.
        if outlook.new[0] and outlook.cost.typical[0] <= context.available:
            return _starting(context, point[0], waiting.params, waiting.row, "enqueued", Promise())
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
