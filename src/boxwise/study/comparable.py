"""Refuses a change of settings after which new results could not be compared with the stored ones."""

from collections.abc import Callable, Iterator

from boxwise.errors import InputError
from boxwise.history.events import Configured
from boxwise.history.history import History
from boxwise.history.trials import CostSource, Trial
from boxwise.values import Params

_REMEDY = "keep the stored setting, or start a new study with another name or file"
_OR_CONFIRM = "If {}, pass comparable=True once (--comparable for boxwise run)"


def check_comparable(
    history: History, new: Configured, steps_of: Callable[[Params], int] | None, is_confirmed: bool
) -> None:
    """Refuse settings that change what the stored values or costs mean, unless the user confirms that they do not."""
    old = history.settings
    if history.trials and new.fidelity != old.fidelity:
        raise InputError(f"fidelity is {new.fidelity!r}, but the stored results are for {old.fidelity!r}; {_REMEDY}")
    if not is_confirmed and (found := list(_differences(history, new, steps_of))):
        changes, conditions = zip(*found, strict=True)
        raise InputError(
            f"{'; '.join(changes)}; {_REMEDY}. {_OR_CONFIRM.format(' and '.join(dict.fromkeys(conditions)))}"
        )


def _differences(
    history: History, new: Configured, steps_of: Callable[[Params], int] | None
) -> Iterator[tuple[str, str]]:
    """Each change, with the condition under which it is safe."""
    old, condition = history.settings, "the old results can still be compared with new ones"
    if history.trials and old.metric is not None and old.metric.lower() != str(new.metric).lower():
        yield f"metric is {new.metric!r}, but the stored results are for {old.metric!r}", condition
    keeps_price = old.min_gain_per_cost and new.min_gain_per_cost == old.min_gain_per_cost
    if history.trials and keeps_price and bool(old.other_objectives) != bool(new.other_objectives):
        problem = "min_gain_per_cost is in the value's units for one objective, but a share of the hypervolume for more"
        yield problem, "the same number is right for both"
    # A program that never gave a value, such as a mistyped command, can always be replaced.
    if old.program not in (None, new.program) and any(map(_has_result, history.trials)):
        yield f"the program is `{new.program}`, but the stored results are from `{old.program}`", condition
    if old.best_step != new.best_step and any(trial.curve and trial.value is not None for trial in history.trials):
        yield f"best_step is {new.best_step}, but the stored results are for {old.best_step}", condition
    if run := _run_of_other_length(history, new, steps_of):
        now = f"steps is {new.steps}" if new.steps else "the steps function gives another number"
        yield (
            f"{now}, but trial {run.number} is a run {f'of {run.steps} steps' if run.steps else 'without steps'}",
            condition,
        )
    yield from _cost_unit_changes(history, new)


def _run_of_other_length(history: History, new: Configured, steps_of: Callable[[Params], int] | None) -> Trial | None:
    old = history.settings
    if steps_of is None and new.steps in (None, old.steps):
        return None
    for trial in history.trials[old.comparable_trials if steps_of else 0 :]:
        if not _has_result(trial) or (trial.steps is None and (old.has_steps or trial.origin == "added")):
            continue  # no result, or an added result that stands for a full run
        if steps_of and history.was_reshaped and not history.space.contains(trial.params, trial.row):
            continue  # it is outside the space, so the steps function may not accept its params
        if trial.steps != (steps_of(dict(trial.params)) if steps_of else new.steps):
            return trial
    return None


def _cost_unit_changes(history: History, new: Configured) -> Iterator[tuple[str, str]]:
    old, spent = history.settings, history.format_cost(history.spent)
    if (old.in_seconds, old.cost_is_known) == (new.in_seconds, new.cost_is_known):
        return
    sources = {trial.cost_source for trial in history.trials if trial.cost and trial.charged}
    was_given = bool(sources & {CostSource.REPORTED, CostSource.KNOWN})
    if was_given and new.in_seconds and not old.in_seconds:
        problem = f"the budget is a duration, but the {spent} spent so far is in your own unit, which is a plain number"
        yield problem, "that unit is seconds"
    elif (was_given or (sources and history.is_timed)) and old.in_seconds and not new.in_seconds:
        problem = f"the budget is a plain number, but the {spent} spent so far is time, with a budget such as '90s'"
        yield problem, "the number is in seconds"
    elif history.is_timed and new.cost_is_known and not new.in_seconds:
        yield f"cost is now known in advance, but the {spent} spent so far was timed", "the known cost is in seconds"


def _has_result(trial: Trial) -> bool:
    return trial.value is not None or bool(trial.curve)
