"""Recording a filled-in sheet in its study. Recording it again applies only what has changed."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from boxwise.errors import InputError
from boxwise.formatting import Line
from boxwise.history.constraints import Measured
from boxwise.history.trials import CostSource, State, Trial
from boxwise.lab.campaign import Campaign
from boxwise.lab.constraints import with_noted_outcomes
from boxwise.lab.entries import RESULT_STATES, EntryReader, SheetEntry
from boxwise.sheets.cells import looks_numeric
from boxwise.sheets.formatting import format_list
from boxwise.sheets.reading import is_near, read_sheet
from boxwise.study import Study
from boxwise.study.raw_result import EvaluatedParams
from boxwise.surrogates.costs import KnownCosts
from boxwise.values import Params, count_of, is_subset


def record(campaign: Campaign, path: Path, tab: str | None = None) -> list[Line]:
    """Nothing is recorded unless every row can be read."""
    sheet = read_sheet(path, [campaign.heading("id"), *campaign.objectives, *campaign.parameter_names], tab)
    reader = EntryReader(campaign, sheet)
    entries = reader.read()
    counts, lines = Counter[str](), list[Line]()
    for entry in entries:
        kind, messages = _apply(campaign, entry)
        counts[kind] += 1
        lines += messages
    tally = [count_of(counts.pop("result", 0), "new result"), *(f"{n:,} {kind}" for kind, n in counts.items())]
    if rows := [entry.row.number for entry in entries if entry.is_repriced and entry.state in RESULT_STATES]:
        remedy = f"to have it charged, write it under {campaign.heading('actual cost')!r}"
        lines += [("Note", f"the price in row {format_list(rows)} was changed, but is not read; {remedy}")]
    results = sheet.column(campaign.metric)
    for entry in entries:
        if entry.value is None and looks_numeric(entry.row.cells[results]):
            lines += [("Note", f"row {entry.row.number} is not a result, because {entry.error}; if it is, change that")]
    if reader.missing_parameters:
        lines += [
            (
                "Note",
                f"the sheet has no column for {format_list(reader.missing_parameters)}, so no change to that was read",
            )
        ]
    if any(path.with_name(name).exists() for name in (f"~${path.name}", f".~lock.{path.name}#")):
        lines += [
            ("Note", f"{path} seems to be open; if it has changes that are not saved, save it and record it again")
        ]
    return [("Recorded", ", ".join(tally)), *lines]


def _apply(campaign: Campaign, entry: SheetEntry) -> tuple[str, list[Line]]:
    """Apply one entry. Returns the kind of change, and any lines that the user should check."""
    study, trial, actual = campaign.study, entry.trial, EvaluatedParams(entry.params)
    old_notes = trial.notes if trial and isinstance(trial.notes, dict) else {}
    notes = {name: value for name, value in entry.notes.items() if old_notes.get(name) != value} or None
    outcomes: Measured = {}
    if entry.state == State.COMPLETE:
        earlier = with_noted_outcomes(trial, study.history) if trial else {}
        limited = [name for name in campaign.outcomes if name not in campaign.objectives]
        outcomes = dict.fromkeys(limited) | earlier | entry.outcomes
    if trial is None:
        error = None if entry.state == State.COMPLETE else "it failed"
        new = Trial(
            0, actual, entry.state, entry.value, entry.cost, entry.notes, error, outcomes=outcomes, stderr=entry.stderr
        )
        [trial] = study.add_trials([new])
        added = f"row {entry.row.number} as {campaign.id_of(trial.number)}: {campaign.describe_params(trial)}"
        return "added", [("Added", added), *_missing_outcome_lines(campaign, trial)]
    if entry.state not in RESULT_STATES:
        # Outcomes that arrive before the result are kept as notes until it does.
        early = {name: one for name, one in entry.outcomes.items() if one not in (None, old_notes.get(name))}
        study.note(trial, (notes or {}) | early or None)
        if entry.state == State.LOST and trial.state == State.PENDING:
            study.abandon(trial, entry.cost, error=entry.error or "it was skipped")
            return "skipped", [("Skipped", f"{campaign.id_of(trial.number)}; it may come up again unless excluded")]
        return "still empty" if trial.state == State.PENDING else "unchanged", []

    trial_id, params = campaign.id_of(trial.number), None if is_subset(actual, trial.params) else actual
    if trial.state not in RESULT_STATES:
        if entry.state == State.FAILED and params is None:
            updated = study.fail(trial, entry.cost, notes=notes)
        else:
            updated = _tell(study, trial, entry, params, outcomes, notes)
        swaps = ", ".join(f"{n}={v} instead of {trial.params.get(n, 'nothing')}" for n, v in entry.changed.items())
        lines = [("Changed", f"{trial_id}: {swaps}")] if params else []
        return "result" if entry.state == State.COMPLETE else "failed", [
            *lines,
            *_missing_outcome_lines(campaign, updated),
        ]
    if not (changes := _changes(campaign, entry, trial)):
        study.note(trial, notes)
        return "unchanged" if notes is None else "with new notes", []
    cost = _corrected_price(campaign, trial, params) if params and entry.cost is None else entry.cost
    updated = study.correct(
        trial, entry.value, cost, params=params, outcomes=outcomes, notes=notes, stderr=entry.stderr
    )
    return "corrected", [("Corrected", f"{trial_id}: {'; '.join(changes)}"), *_missing_outcome_lines(campaign, updated)]


def _tell(
    study: Study, trial: Trial, entry: SheetEntry, params: Params | None, outcomes: Measured, notes: Params | None
) -> Trial:
    try:
        return study.tell(
            trial, entry.value, entry.cost, params=params, outcomes=outcomes, notes=notes, stderr=entry.stderr
        )
    except InputError:
        # `tell` keeps a result that lacks an objective, and then raises. In a lab, some measurements come days later.
        if (told := study.history.trials[trial.number]).state != State.COMPLETE or None not in told.values.values():
            raise
        return told


def _corrected_price(campaign: Campaign, trial: Trial, params: Params) -> float | None:
    """The cost of a trial that was charged its known price, at corrected parameters. Purchases stay charged."""
    # the corrected parameters may not be a candidate that has a price
    with campaign.study.context() as context, suppress(InputError):
        if isinstance(context.costs, KnownCosts) and trial.cost_source == CostSource.KNOWN:
            old, new = context.costs.of([trial.params, context.history.space.check(params, instead_of=params).params])
            return max((trial.cost or 0.0) - float(old) + float(new), 0.0)
    return None


def _changes(campaign: Campaign, entry: SheetEntry, trial: Trial) -> list[str]:
    def as_text(value: object) -> str:
        return f"{value:.12g}" if isinstance(value, float) else "nothing" if value is None else str(value)

    before, after = ("failed" if value is None else value for value in (trial.value, entry.value))
    pairs: list[tuple[str, object, object]] = [(campaign.metric, before, after)]
    pairs += [("cost", trial.cost, entry.cost)] if entry.cost is not None else []
    pairs += [("stderr", trial.stderr, entry.stderr)] if entry.stderr is not None else []
    pairs += [(name, trial.params.get(name, "nothing"), value) for name, value in entry.params.items()]
    pairs += [(name, trial.outcomes.get(name), value) for name, value in entry.outcomes.items()]
    return [
        f"{name} from {as_text(old)} to {as_text(new)}"
        for name, old, new in pairs
        if old != new and not is_near(old, new, 1e-12)
    ]


def _missing_outcome_lines(campaign: Campaign, trial: Trial) -> list[Line]:
    names = [name for name in campaign.outcomes if trial.state == State.COMPLETE and trial.outcomes.get(name) is None]
    best = "on the front" if campaign.objectives[1:] else "the best"
    problem = f"{campaign.id_of(trial.number)} has no {' or '.join(names)}, so it cannot be {best}"
    return [("Note", f"{problem}; fill that in, and record the sheet again")] if names else []
