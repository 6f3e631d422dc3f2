"""One decision: start this trial, resume that one, wait for pending ones, or stop for this reason."""

from dataclasses import replace
from typing import Any

import numpy as np

from boxwise.control.parts import Parts, name_of
from boxwise.inference.beliefs import Beliefs
from boxwise.inference.calibration import Promise, promise
from boxwise.inference.context import PAUSING, THRIFTY, USUAL, Context
from boxwise.inference.scores import cheapness
from boxwise.policies import Proposal, Resumption
from boxwise.record.events import Resumed, Started
from boxwise.record.trials import StopReason
from boxwise.values import is_subset

_MOST_FREE_TRIALS = 100
_FREE = 1e-9  # of the budget

Decision = Started | Resumed | StopReason | None  # None: wait


def decide(beliefs: Beliefs, parts: Parts) -> Decision:
    """No stop is final while a result could reverse it, or if only a part of the space was on offer."""
    request = beliefs.request
    decision = _decide(_context(beliefs), parts)
    if isinstance(decision, StopReason) and (beliefs.history.pending or request.fixed or not request.new):
        return None
    holders = {grant.owner for grant in beliefs.history.paused.values()} - {None, request.owner}
    if isinstance(decision, StopReason) and holders and decision.kind in ("budget", "exhausted"):
        askers = (replace(beliefs, request=replace(request, owner=holder)) for holder in holders)
        theirs = (_decide(_context(asker), parts) for asker in askers)
        return None if any(isinstance(one, Resumed) for one in theirs) else decision
    return decision


def extension(beliefs: Beliefs, parts: Parts, number: int) -> Resumed | None:
    """More steps for this paused run, if they pay."""
    context, policy = _context(beliefs), parts["policy"]
    if beliefs.history.remaining <= 0:
        return None
    until = policy.extend(context, number) if hasattr(policy, "extend") else beliefs.history.trials[number].steps
    return None if until is None else _resuming(context, Resumption(number, until))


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


def _reason_to_stop(context: Context, parts: Parts) -> StopReason | None:
    rule = parts.rule
    if rule and context.pauses and not context.candidates.allowed.any():
        return None  # only paused runs are left to finish
    return (rule and rule.check(context.on_results_alone().cautious())) or _endlessly_free(context)


def _granting(context: Context, policy: Any, proposal: Proposal | Resumption | StopReason) -> Decision:
    if isinstance(proposal, StopReason):
        return proposal
    if isinstance(proposal, Resumption):
        return _resuming(context, proposal)
    is_modelled = proposal.origin is None and context.beliefs.has_fitted and not context.pauses
    promised = promise(context, proposal.point) if is_modelled else Promise()
    return _starting(context, proposal._replace(origin=proposal.origin or name_of("policy", policy)), promised)


def _starting(context: Context, proposal: Proposal, promised: Promise) -> Started:
    beliefs, points = context.beliefs, proposal.point[None]
    [params], [row] = context.space.decode(points), context.space.rows(points)
    cost, steps, until = context.costs.expected(proposal.point), None, None
    if beliefs.steps_of:
        steps = int(beliefs.steps_of(points)[0])
        until = min(proposal.until or steps, steps) if context.pauses else steps
        granted, whole = beliefs.step_costs[0].work(np.array([until, steps])).tolist()
        cost = cost and cost * granted / whole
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
        point = context.space.locate([waiting.params], [waiting.row])
        if not is_subset(context.request.fixed, waiting.params):
            continue
        outlook = context.outlook(point)
        # The user asked for this trial, so doubt about its cost is not held against it, and it runs to its end.
        if outlook.new[0] and outlook.cost.typical[0] <= context.available:
            return replace(_starting(context, Proposal(point[0], "enqueued"), Promise()), params=waiting.params)
    return None


def _last_resort(context: Context) -> Context | StopReason:
    """No sampled candidate can run. Look everywhere, and then for the cheapest point, before giving up."""
    thorough = context.thorough()
    everywhere = thorough.candidates
    if everywhere.allowed.any():
        allowed = everywhere.points[everywhere.allowed]
        return replace(context, given=context.rng("resort").permutation(allowed)[: context.breadth.listed])
    if not everywhere.new.any():
        which = "every point that `where` allows, of those found," if context.beliefs.permits else "every point"
        return StopReason(f"the space is exhausted: {which} has been tried", "exhausted")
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
