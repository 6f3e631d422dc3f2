"""Builds the events for trials that did not come from `ask`, in any state. Nothing here writes."""

import time
from collections.abc import Iterator
from dataclasses import replace

from boxwise.errors import InputError
from boxwise.history.events import Event, Finished, Released, Started, Stepped
from boxwise.history.history import History
from boxwise.history.objectives import fail_without_number
from boxwise.history.outcomes import read_constraints, read_cost, read_outcomes, read_stderr, read_value
from boxwise.history.trials import UNFINISHED, CostSource, State, Trial, replace_trial
from boxwise.study.raw_result import EvaluatedParams, RawResult
from boxwise.study.tell_events import GetLedger, note_events, or_raise
from boxwise.surrogates.costs import KnownCosts
from boxwise.surrogates.purchases import has_bought
from boxwise.values import to_builtin

MAX_TRIALS = 1_000_000
_COPIED_FIELDS = ("expected_cost", "overhead", "expected_gain", "chance", "stop_signal", "steps", "until")
_LABEL = "the added result"


def check_trial_limit(history: History, n_new: int) -> None:
    if len(history.trials) + n_new > MAX_TRIALS:
        raise InputError(f"a study holds at most {MAX_TRIALS:,} trials; start a new one, and add the best trials to it")


def add_events(history: History, trials: list[Trial], get_ledger: GetLedger) -> list[Event]:
    check_trial_limit(history, len(trials))
    trials = [_checked(history, number, trial) for number, trial in enumerate(trials, len(history.trials))]
    ledger = get_ledger() if any(map(_lacks_cost, trials)) else None
    if ledger:
        trials = list(_with_known_costs(trials, ledger.for_result()))
    return [event for trial in trials for event in _events(trial)]


def _checked(history: History, number: int, trial: Trial) -> Trial:
    if isinstance(trial.params, dict) and history.is_baseline(trial.params):
        params, row = to_builtin(trial.params), history.settings.baseline_row
    else:
        has_run = isinstance(trial.params, EvaluatedParams)
        params, row = history.space.check(trial.params, trial.params if has_run else None)
    names = history.settings.objective_names
    trial = _with_objectives(trial, names)
    state, value, error = State(trial.state), None, trial.error
    outcomes, limited = or_raise(read_outcomes(_LABEL, trial.outcomes)), {one.outcome for one in history.constraints}
    if state == State.COMPLETE or (state == State.PENDING and trial.value is not None):
        value, error, outcomes = fail_without_number(*read_value(_LABEL, trial.value), outcomes, names)
        state = State.FAILED if error else State.COMPLETE
    cost = None if trial.cost is None else read_cost(_LABEL, trial.cost)
    constraints = {  # leave out those that this study computes from its own limits on outcomes
        name: excess
        for name, excess in or_raise(read_constraints(_LABEL, trial.constraints)).items()
        if name not in limited or (name not in outcomes and excess is not None)
    }
    return replace_trial(
        trial,
        number=number,
        params=params,
        row=row,
        state=state,
        value=value,
        stderr=None if value is None else or_raise(read_stderr(_LABEL, trial.stderr)),
        error=error,
        cost=cost,
        cost_source=trial.cost_source or CostSource.REPORTED,
        constraints=constraints,
        outcomes=outcomes,
    )


def _with_objectives(trial: Trial, names: tuple[str, ...]) -> Trial:
    """With this study's first objective as its value. It may come from a study that lists them in another order."""
    if names and trial.objectives[1:] and trial.objectives[0] != names[0] and trial.state == State.COMPLETE:
        return _with_objectives(
            replace_trial(
                trial, value=trial.outcomes | trial.values, outcomes={}, objectives=(), stderr=None, curve=()
            ),
            names,
        )
    raw = RawResult(trial.state, trial.value, outcomes=trial.outcomes).with_one_value("the added trial", names, False)
    return replace_trial(trial, value=raw.value, outcomes=raw.outcomes)


def _lacks_cost(trial: Trial) -> bool:
    return trial.cost is None and trial.state in (State.COMPLETE, State.FAILED)


def _with_known_costs(trials: list[Trial], costs: KnownCosts) -> Iterator[Trial]:
    for trial in trials:
        if _lacks_cost(trial):
            trial = replace(trial, cost=float(costs.of([dict(trial.params)])[0]), cost_source=CostSource.KNOWN)
        costs = costs.after_purchases([trial.params]) if has_bought(trial) else costs
        yield trial


def _events(trial: Trial) -> Iterator[Event]:
    number, now, constraints, outcomes = trial.number, time.time(), trial.constraints or None, trial.outcomes or None
    copied = {name: to_builtin(getattr(trial, name)) for name in _COPIED_FIELDS}
    yield Started(trial.params, trial.row, "added", trial.started or now, **copied)
    if trial.curve:
        values = [read_value(_LABEL, value)[0] for value in trial.curve]
        costs = [None if one is None else read_cost(_LABEL, one) for one in trial.step_costs or [None] * len(values)]
        if len(costs) != len(values) or trial.steps is None or trial.steps < len(values):
            raise InputError(
                f"{_LABEL} has a curve of {len(values)} values, {len(costs)} step_costs and steps={trial.steps}; "
                "give one cost for each value, and at least that many steps"
            )
        stderrs = [or_raise(read_stderr(_LABEL, one)) for one in trial.step_stderrs] or None
        if stderrs and len(stderrs) != len(values):
            raise InputError(f"{_LABEL} has {len(stderrs)} step_stderrs for {len(values)} values; give one for each")
        at = trial.finished or now
        yield Stepped(number, 0, values, costs, trial.cost_source, at, constraints, outcomes, stderrs)
        if trial.state in UNFINISHED:
            # Its state is not here, so it restarts at step 0. Stepped always charges its steps, so this cost
            # adjusts the total to the trial's own cost, or to 0 if the trial is not charged.
            paid = sum(one or 0.0 for one in costs)
            yield Released(number, 0, max((trial.cost or 0.0) - paid, 0.0) if trial.charged else -paid)
    if trial.state not in UNFINISHED:
        yield Finished(
            number,
            trial.state,
            trial.finished or now,
            trial.value,
            trial.cost,
            None if trial.cost is None else trial.cost_source,
            bool(trial.charged),
            trial.error,
            constraints=constraints,
            timed_out=bool(trial.timed_out),
            outcomes=outcomes,
            stderr=trial.stderr,
        )
    yield from note_events(number, None if isinstance(trial.notes, dict) and not trial.notes else trial.notes)
