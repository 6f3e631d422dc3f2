"""One decision: start this trial, resume that one, wait for pending ones, or stop for this reason."""

from dataclasses import replace
from typing import Any

import numpy as np

from boxwise.context import PAUSING, THRIFTY, USUAL, Context
from boxwise.control.parts import Parts, name_of
from boxwise.gains.calibration import Promise, promise
from boxwise.inference.beliefs import Beliefs, Request
from boxwise.inference.slices import has_values
from boxwise.policies import Proposal, Resumption
from boxwise.record.events import Resumed, Started
from boxwise.record.trials import StopReason
from boxwise.scores import cheapness
from boxwise.stopping.infeasible import endlessly_infeasible
from boxwise.values import Params

_MOST_FREE_TRIALS = 100
_WHERE_ROUNDS = 50
_FREE = 1e-9  # of the budget

Decision = Started | Resumed | StopReason | None  # None: wait


def decide(beliefs: Beliefs, parts: Parts) -> Decision:
    """No stop is final while a result could reverse it, or a wider request or another worker's could be granted."""
    history, request = beliefs.history, beliefs.request

    def if_asked(request: Request) -> Decision:
        return _decide(_context(replace(beliefs, request=request, remembered={}, signals={})), parts)

    decision = _decide(_context(_within_fixed(beliefs)), parts)
    if not isinstance(decision, StopReason):
        return decision
    if history.pending or not request.new:
        return None
    if request.fixed:
        decision = if_asked(request := replace(request, fixed={}))
        if not isinstance(decision, StopReason):
            return None
    holders = {grant.owner for grant in history.paused.values()} - {None, request.owner}
    theirs = (if_asked(replace(request, owner=holder)) for holder in holders)
    can_go_on = decision.kind in ("budget", "exhausted") and any(isinstance(one, Resumed) for one in theirs)
    return None if can_go_on else decision


def extension(beliefs: Beliefs, parts: Parts, number: int) -> Resumed | None:
    """More steps for this paused run, if they pay."""
    context, policy, history = _context(beliefs), parts["policy"], beliefs.history
    if history.remaining <= 0 or number not in context.runs.paused.numbers:
        return None
    until = policy.extend(context, number) if hasattr(policy, "extend") else history.trials[number].steps
    resumed = None if until is None else _resuming(context, Resumption(number, until))
    return None if resumed and history.cost_is_known and (resumed.expected_cost or 0.0) > context.available else resumed


def _within_fixed(beliefs: Beliefs) -> Beliefs:
    """A paused run with other values is no answer to a request for these."""
    history, request = beliefs.history, beliefs.request
    if not request.fixed or request.resumable is not None:
        return beliefs
    matching = frozenset(
        number for number in history.paused if has_values(history.space, request.fixed, history.trials[number].params)
    )
    return replace(beliefs, request=replace(request, resumable=matching))


def _context(beliefs: Beliefs) -> Context:
    return Context(beliefs, THRIFTY if beliefs.thrifty else PAUSING if beliefs.pauses else USUAL)


def _decide(context: Context, parts: Parts) -> Decision:
    history, policy = context.history, parts["policy"]
    if history.remaining <= 0:
        return context.out_of_budget()
    if not context.request.new:
        advanced = policy.advance(context) if context.pauses else None
        return _granting(context, policy, advanced) if advanced else None if context.pauses else _finishing(context)
    if start := _from_queue(context):
        return start
    if history.pending and context.available <= 0:
        return None
    context = _avoiding_probed(context)
    if context.pauses:
        if reason := _reason_to_stop(context, parts):
            return reason
        if (advanced := policy.advance(context)) is None:  # it saw nothing that can run
            widened = _last_resort(context)
            if isinstance(widened, StopReason):
                return widened
            advanced = policy.advance(widened) or context.out_of_budget("is kept for finishing the leading run")
        return _granting(context, policy, advanced)
    if history.paused and (resumed := _finishing(context)):
        return resumed
    if not context.candidates.allowed.any():
        widened = _last_resort(context)
        if isinstance(widened, StopReason):
            return widened
        context = widened
    return _reason_to_stop(context, parts) or _granting(context, policy, policy.propose(context))


def _avoiding_probed(context: Context) -> Context:
    """Unless nothing else can start, since workers should not idle for this alone."""
    if context.beliefs.probed is None:
        return context
    careful = replace(context, avoids_probed=True)
    return careful if careful.candidates.allowed.any() else context


def _reason_to_stop(context: Context, parts: Parts) -> StopReason | None:
    rule = parts.rule
    if rule and context.pauses and not context.candidates.allowed.any():
        return None  # only paused runs are left to finish
    reason = rule and (rule.check(context.on_results_alone().cautious()) or endlessly_infeasible(context))
    return reason or _endlessly_free(context)


def _granting(context: Context, policy: Any, proposal: Proposal | Resumption | StopReason) -> Decision:
    if isinstance(proposal, StopReason):
        return proposal
    if isinstance(proposal, Resumption):
        return _resuming(context, proposal)
    is_modelled = proposal.origin is None and context.beliefs.has_fitted and not context.pauses
    promised = promise(context, proposal.point) if is_modelled else Promise()
    return _starting(context, proposal._replace(origin=proposal.origin or name_of("policy", policy)), promised)


def _starting(context: Context, proposal: Proposal, promised: Promise, exact: Params | None = None) -> Started:
    """`exact` is the user's own params, which the point would give back rounded."""
    beliefs, points = context.beliefs, proposal.point[None]
    [params], [row] = context.space.decode(points), context.space.rows(points)
    cost, steps, until = context.costs.expected(proposal.point), None, None
    if exact is not None:
        params, cost = exact, float(beliefs.known_costs.of([dict(exact)])[0]) if beliefs.known_costs else cost
    if beliefs.steps_of:
        steps = int(beliefs.steps_of(points)[0])
        until = min(proposal.until or steps, steps) if context.pauses else steps
        granted, whole = beliefs.step_costs[0].work(np.array([until, steps])).tolist()
        upfront = float(beliefs.known_costs.buying([params])[0]) if beliefs.known_costs else 0.0
        cost = cost and (cost - upfront) * granted / whole + upfront
    cost = cost and min(cost, context.available)  # the mean of a very doubtful cost can be many times the budget
    return Started(
        params,
        row,
        str(proposal.origin),
        at=0.0,
        expected_cost=cost,
        memos=beliefs.new_memos(),
        expected_gain=promised.expected_gain,
        chance=promised.chance,
        stop_signal=beliefs.signals.get("stop_signal"),
        steps=steps,
        until=until,
    )


def _resuming(context: Context, resumption: Resumption) -> Resumed:
    trial, paused = context.history.trials[resumption.number], context.runs.paused
    until = max(min(resumption.until, trial.steps or 0), trial.step + 1)
    cost = float(context.runs.cost(paused[paused.numbers == trial.number], np.array([[until]]))[0, 0])
    return Resumed(trial.number, trial.step, until, 0.0, cost, memos=context.beliefs.new_memos())


def _finishing(context: Context) -> Resumed | None:
    """A policy that pauses nothing still finishes a run that was cut short."""
    paused = context.runs.paused
    numbers = paused.numbers[paused.is_at_hand & (paused.needed <= context.available)].tolist()
    return _resuming(context, Resumption(numbers[0], context.history.most_steps)) if numbers else None


def _from_queue(context: Context) -> Started | None:
    for waiting in context.history.queue:
        if not has_values(context.history.space, context.request.fixed, waiting.params):
            continue
        point = context.space.locate([waiting.params], [waiting.row])
        outlook = context.outlook(point)
        # The user asked for this trial, so doubt about its cost is not held against it, and it runs to its end.
        if outlook.new[0] and outlook.cost.typical[0] <= context.available:
            return _starting(context, Proposal(point[0], "enqueued"), Promise(), waiting.params)
    return None


def _last_resort(context: Context) -> Context | StopReason:
    """No sampled candidate can run. Look everywhere, and then for the cheapest point, before giving up."""
    thorough, permits = context.thorough(), context.beliefs.permits
    if permits and not thorough.lists_every_point:
        rng = context.rng("where")
        for _ in range(_WHERE_ROUNDS):  # it may allow only a sliver of the space
            if thorough.candidates.new.any():
                break
            thorough = replace(thorough, given=context.space.sample(rng, thorough.breadth.spread))
    everywhere = thorough.candidates
    if everywhere.allowed.any():
        allowed = everywhere.points[everywhere.allowed]
        return replace(context, given=context.rng("resort").permutation(allowed)[: context.breadth.listed])
    if not everywhere.new.any():
        why = "`where` allows no untried point that was found" if permits else "every point has been tried"
        return StopReason(f"the space is exhausted: {why}", "exhausted")
    cheapest = replace(context, given=thorough.maximize(cheapness, affordable=False).point[None], bold=True)
    if cheapest.candidates.allowed[0]:
        return cheapest
    cost = everywhere.cost
    with np.errstate(divide="ignore", invalid="ignore"):
        margin = np.nan_to_num(np.log(context.available / cost.typical) / cost.log.sd, nan=-np.inf)
    likeliest = replace(cheapest, given=everywhere.points[[np.where(everywhere.new, margin, -np.inf).argmax()]])
    if likeliest.candidates.allowed[0]:  # it is not the cheapest, but its cost is less certain
        return likeliest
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
