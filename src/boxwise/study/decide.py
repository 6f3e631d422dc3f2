"""One decision: start this trial, resume that one, wait for pending ones, or stop for this reason."""

from dataclasses import replace
from typing import Any

import numpy as np

from boxwise.acquisition.budget import out_of_budget
from boxwise.acquisition.candidates import DEFAULT_EFFORT, FAST_EFFORT, MULTISTAGE_EFFORT, CandidateSearch
from boxwise.acquisition.context import Context
from boxwise.acquisition.gain import predicted_gain
from boxwise.acquisition.improvement import PredictedGain
from boxwise.acquisition.scores import negative_log_cost
from boxwise.history.events import Resumed, Started
from boxwise.history.hypervolume import hypervolume_curve
from boxwise.history.trials import StopReason
from boxwise.policies import Proposal, Resumption
from boxwise.policies.repeats import REPEAT, leader_to_repeat
from boxwise.spaces.slices import has_values
from boxwise.stopping.base import Continue, Verdict
from boxwise.stopping.infeasible import check_no_feasible_result
from boxwise.study.registry import Parts, name_of
from boxwise.surrogates.fitted import Surrogates
from boxwise.surrogates.request import AskRequest
from boxwise.values import Params

_MAX_FREE_TRIALS = 100
_MAX_WHERE_ROUNDS = 50
_FREE_BUDGET_SHARE = 1e-9  # a trial that costs no more counts as free

Decision = Started | Resumed | StopReason | None  # None: wait


def decide(surrogates: Surrogates, parts: Parts) -> Decision:
    """Decide what one `ask` gets.

    A stop becomes a wait if a pending result could reverse it, if a request without `fixed` would get a trial, or if
    another worker could resume a run.
    """
    history, request = surrogates.history, surrogates.request

    def if_asked(request: AskRequest) -> Decision:
        return _decide(_context(replace(surrogates, request=request, memo_updates={})), parts)

    decision = _decide(_context(_within_fixed(surrogates)), parts)
    if not isinstance(decision, StopReason):
        return decision
    if history.pending or not request.new:
        return None
    if request.fixed:
        decision = if_asked(request := replace(request, fixed={}))
        if not isinstance(decision, StopReason):
            return None
    owners = {grant.owner for grant in history.paused.values()} - {None, request.owner}
    other_decisions = (if_asked(replace(request, owner=owner)) for owner in owners)
    other_can_resume = decision.kind in ("budget", "exhausted", "where") and any(
        isinstance(one, Resumed) for one in other_decisions
    )
    return None if other_can_resume else decision


def decide_extension(surrogates: Surrogates, parts: Parts, number: int) -> Resumed | None:
    """Give this paused run more steps, if they are worth their cost."""
    context, policy, history = _context(surrogates), parts["policy"], surrogates.history
    if history.remaining <= 0 or number not in context.runs.paused.numbers:
        return None
    until = policy.extend(context, number) if hasattr(policy, "extend") else history.trials[number].steps
    resumed = None if until is None else _resume_event(context, Resumption(number, until))
    return None if resumed and history.cost_is_known and (resumed.expected_cost or 0.0) > context.available else resumed


def _within_fixed(surrogates: Surrogates) -> Surrogates:
    """With `fixed`, only paused runs that have those values may be resumed."""
    history, request = surrogates.history, surrogates.request
    if not request.fixed or request.resumable is not None:
        return surrogates
    matching = frozenset(
        number for number in history.paused if has_values(history.space, request.fixed, history.trials[number].params)
    )
    return replace(surrogates, request=replace(request, resumable=matching))


def _context(surrogates: Surrogates) -> Context:
    effort = FAST_EFFORT if surrogates.fast_mode else MULTISTAGE_EFFORT if surrogates.is_multistage else DEFAULT_EFFORT
    return Context(CandidateSearch(surrogates, effort))


def _decide(context: Context, parts: Parts) -> Decision:
    history, policy = context.history, parts["policy"]
    if history.remaining <= 0:
        return out_of_budget(history)
    if not context.request.new:
        if not context.is_multistage:
            return _finish_paused_run(context)
        choice = policy.advance(context)
        return _to_decision(context, policy, choice) if choice else None
    if start := _from_queue(context):
        return start
    if history.pending and context.available <= 0:
        return None
    context = _avoiding_probed(context)
    return _decide_steps(context, parts) if context.is_multistage else _decide_whole_trial(context, parts)


def _decide_whole_trial(context: Context, parts: Parts) -> Decision:
    if context.history.paused and (resumed := _finish_paused_run(context)):
        return resumed
    if not context.candidates.allowed.any():
        widened = _widen_search(context)
        if isinstance(widened, StopReason):
            return widened
        context = widened
    if verdict := _check_stop(context, parts):
        return verdict
    policy = parts["policy"]
    if getattr(policy, "repeats_leaders", False) and (leader := leader_to_repeat(context)):
        repeat = Proposal(context.space.locate([leader.params], [leader.row])[0], REPEAT)
        return _with_statistic(_start_event(context, repeat, PredictedGain(), leader.params), verdict)
    return _with_statistic(_to_decision(context, policy, policy.propose(_for_policy(context))), verdict)


def _decide_steps(context: Context, parts: Parts) -> Decision:
    if verdict := _check_stop(context, parts):
        return verdict
    policy = parts["policy"]
    if (choice := policy.advance(_for_policy(context))) is None:  # it saw nothing that can run
        widened = _widen_search(context)
        if isinstance(widened, StopReason):
            return widened
        choice = policy.advance(_for_policy(widened))
        choice = choice or out_of_budget(context.history, "cannot finish a run that could win")
    return _with_statistic(_to_decision(context, policy, choice), verdict)


def _for_policy(context: Context) -> Context:
    """A policy seeks the best trial with the fixed values. The stop and the stored gain refer to the overall best."""
    return context.with_search(slice_incumbent=True) if context.request.fixed else context


def _avoiding_probed(context: Context) -> Context:
    """Avoid regions whose cost a pending trial is the first to measure, unless a worker would then be idle."""
    if context.surrogates.reservation.probed is None:
        return context
    avoiding = context.with_search(avoid_probed=True)
    return avoiding if avoiding.candidates.allowed.any() else context


def _check_stop(context: Context, parts: Parts) -> Verdict:
    rule = parts.rule
    if rule and context.is_multistage and not context.candidates.allowed.any():
        return None  # only paused runs are left to finish
    verdict: Verdict = rule.check(context.without_fantasies().likely_feasible()) if rule else None
    return verdict or (check_no_feasible_result(context) if rule else None) or _check_free_trials(context) or verdict


def _with_statistic(decision: Decision, verdict: Verdict) -> Decision:
    """Store the stopping rule's statistic with a new trial, for the report."""
    if isinstance(decision, Started) and isinstance(verdict, Continue):
        return replace(decision, stop_signal=verdict.gain_per_cost)
    return decision


def _to_decision(context: Context, policy: Any, proposal: Proposal | Resumption | StopReason) -> Decision:
    if isinstance(proposal, StopReason):
        return proposal
    if isinstance(proposal, Resumption):
        return _resume_event(context, proposal)
    is_modelled = proposal.origin is None and context.surrogates.has_fitted and not context.is_multistage
    gain = predicted_gain(context, proposal.point) if is_modelled else PredictedGain()
    return _start_event(context, proposal._replace(origin=proposal.origin or name_of("policy", policy)), gain)


def _start_event(context: Context, proposal: Proposal, gain: PredictedGain, exact: Params | None = None) -> Started:
    """`exact` holds the user's own params, since decoding the point would round them."""
    surrogates, points = context.surrogates, proposal.point[None]
    [params], [row] = context.space.decode(points), context.space.rows(points)
    cost, steps, until = context.costs.expected(proposal.point), None, None
    if exact is not None:
        params, cost = exact, float(surrogates.known_costs.of([dict(exact)])[0]) if surrogates.known_costs else cost
    if surrogates.steps_of:
        steps = int(surrogates.steps_of(points)[0])
        until = min(proposal.until or steps, steps) if context.is_multistage and not context.request.whole else steps
        granted, whole = surrogates.step_costs.curve.work(np.array([until, steps])).tolist()
        upfront = float(surrogates.known_costs.purchase_cost([params])[0]) if surrogates.known_costs else 0.0
        cost = cost and (cost - upfront) * granted / whole + upfront
    cost = cost and min(cost, context.available)  # the mean of a very uncertain cost can be many times the budget
    return Started(
        params,
        row,
        str(proposal.origin),
        at=0.0,
        expected_cost=cost,
        memos=surrogates.new_memos(),
        expected_gain=gain.expected_gain,
        chance=gain.chance,
        steps=steps,
        until=until,
    )


def _resume_event(context: Context, resumption: Resumption) -> Resumed:
    trial, paused = context.history.trials[resumption.number], context.runs.paused
    until = max(min(resumption.until, trial.steps or 0), trial.step + 1)
    cost = float(context.runs.cost(paused[paused.numbers == trial.number], np.array([[until]]))[0, 0])
    return Resumed(trial.number, trial.step, until, 0.0, cost, memos=context.surrogates.new_memos())


def _finish_paused_run(context: Context) -> Resumed | None:
    """A policy that pauses nothing still finishes a run that was cut short."""
    paused = context.runs.paused
    numbers = paused.numbers[paused.is_available & (paused.needed <= context.available)].tolist()
    return _resume_event(context, Resumption(numbers[0], context.history.most_steps)) if numbers else None


def _from_queue(context: Context) -> Started | None:
    for waiting in context.history.queue:
        if not has_values(context.history.space, context.request.fixed, waiting.params):
            continue
        point = context.space.locate([waiting.params], [waiting.row])
        outlook = context.outlook(point)
        # The user asked for this trial, so it needs no margin for an uncertain cost, and it runs to its end.
        if outlook.new[0] and outlook.cost.median[0] <= context.available:
            return _start_event(context, Proposal(point[0], "enqueued"), PredictedGain(), waiting.params)
    return None


def _widen_search(context: Context) -> Context | StopReason:
    """No sampled candidate can run. Look everywhere, and then for the cheapest point, before giving up."""
    thorough, passes_where = context.thorough(), context.surrogates.passes_where
    if passes_where and not thorough.search.is_enumerated:
        rng = context.rng("where")
        for _ in range(_MAX_WHERE_ROUNDS):  # it may allow only a tiny part of the space
            if thorough.candidates.new.any():
                break
            thorough = thorough.with_search(points=context.space.sample(rng, thorough.search.effort.n_global))
    everywhere = thorough.candidates
    if everywhere.allowed.any():
        allowed = everywhere.points[everywhere.allowed]
        return context.with_search(
            points=context.rng("resort").permutation(allowed)[: context.search.effort.max_enumerated]
        )
    if not everywhere.new.any():
        if passes_where and not thorough.search.is_enumerated:
            remedy = "write it as formulas, or add a trial that it allows"
            return StopReason(f"no untried point that `where` allows was found; {remedy}", "where")
        which = "every point that `where` allows" if passes_where else "every point"
        return StopReason(f"the space is exhausted: {which} has been tried", "exhausted")
    cheapest = context.with_search(
        points=thorough.maximize(negative_log_cost, affordable=False).point[None], relax_budget=True
    )
    if cheapest.candidates.allowed[0]:
        return cheapest
    cost = everywhere.cost
    with np.errstate(divide="ignore", invalid="ignore"):
        margin = np.nan_to_num(np.log(context.available / cost.median) / cost.log.sd, nan=-np.inf)
    likeliest = cheapest.with_search(points=everywhere.points[[np.where(everywhere.new, margin, -np.inf).argmax()]])
    if likeliest.candidates.allowed[0]:  # it is not the cheapest, but its cost is less certain
        return likeliest
    needed, verb = float(cheapest.candidates.cost.needed[0]), "costs" if context.history.cost_is_known else "may cost"
    return out_of_budget(
        context.history, f"is too little: the cheapest trial {verb} {context.history.format_cost(needed)}", needed
    )


def _check_free_trials(context: Context) -> StopReason | None:
    """Free trials never use up a budget, so without this a study on a large space would never end."""
    history = context.history
    since_best = history.trials[max((history.best_number or 0) + 1, len(history.trials) - _MAX_FREE_TRIALS) :]
    free = _FREE_BUDGET_SHARE * (history.settings.budget or -1.0)
    if len(since_best) < _MAX_FREE_TRIALS or any(trial.cost is None or trial.cost > free for trial in since_best):
        return None
    if history.has_several_objectives and max(hypervolume_curve(history), default=-1) >= since_best[0].number:
        return None
    if context.search.is_enumerated and not history.settings.replicates:
        return None
    text = f"the last {_MAX_FREE_TRIALS} trials cost nothing and found nothing better, so the budget would never end"
    return StopReason(text, "free")
