"""When to measure a leading result again.

The first repeat tests whether what looks like noise is noise. Later ones take the luck out of the leaders.
"""

import numpy as np

from boxwise.acquisition.context import Context
from boxwise.history.trials import State, Trial
from boxwise.models.gp.noise_average import repeats_differ
from boxwise.surrogates.leaders import rate_leaders

REPEAT = "repeat"  # the origin of such a trial
_MIN_RESULTS = 10
_PERIOD = 5  # in trials
_MAX_COST_SHARE = 1 / 8  # of all trials so far
_MIN_NOISE_PROBABILITY = 0.6
_MIN_FITTED_NOISE = 0.005  # a variance on the model's scale, where that of the results is 1


def leader_to_repeat(context: Context) -> Trial | None:
    """The result with the highest upper bound, if a repeat is allowed, due, useful and affordable."""
    history, surrogates = context.history, context.surrogates
    if not _is_due(context) or (average := surrogates.noise_average) is None:
        return None
    # The average takes several fits, so first ask the one fit that the decision needs anyway.
    if not surrogates.has_measured_noise and context.joint.noise_variance < _MIN_FITTED_NOISE:
        return None
    repeats = [trial for trial in history.trials if trial.origin == REPEAT and trial.state != State.LOST]
    if not _repeats_were_informative(context, repeats) or not average.is_noisy_with(_MIN_NOISE_PROBABILITY):
        return None
    leaders = rate_leaders(context.observations, average)
    if not len(leaders.indistinguishable):
        return None
    leader = history.trials[leaders.numbers[np.argmax(leaders.mean + leaders.sd)]]
    return leader if _can_run(context, leader, repeats) else None


def _is_due(context: Context) -> bool:
    history, settings, number = context.history, context.history.settings, len(context.history.trials)
    if number % _PERIOD or history.states[State.COMPLETE] < _MIN_RESULTS or history.best is None:
        return False
    is_allowed = history.best.row is None if settings.replicates is None else settings.replicates
    if not is_allowed or settings.has_steps or context.request.fixed or history.has_several_objectives:
        return False
    # Until noise is measured, look ever more rarely: twice for each doubling of the trials.
    return context.surrogates.has_measured_noise or number % (_PERIOD << (number // (4 * _PERIOD)).bit_length()) == 0


def _repeats_were_informative(context: Context, repeats: list[Trial]) -> bool:
    """False while one is pending, and for good once one has failed, run with other params or given the same value."""
    if any(trial.state != State.COMPLETE or trial.number in context.history.replaced for trial in repeats):
        return False
    numbers, scores = context.observations.scored()
    return bool(repeats_differ(context.observations.features[numbers], scores).all())


def _can_run(context: Context, leader: Trial, repeats: list[Trial]) -> bool:
    history, passes_where = context.history, context.surrogates.passes_where
    point = history.space.locate([leader.params], [leader.row])
    if (passes_where and not passes_where(point)[0]) or context.outlook(point).cost.needed[0] > context.available:
        return False
    if not context.surrogates.cost_matters:  # measured times would stop a seed from repeating
        return len(repeats) + 1 <= _MAX_COST_SHARE * (len(history.trials) + 1)
    on_repeats, on_all = (sum(one.cost or 0.0 for one in [leader, *trials]) for trials in (repeats, history.trials))
    return on_repeats <= _MAX_COST_SHARE * on_all
