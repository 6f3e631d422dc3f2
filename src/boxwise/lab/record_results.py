"""Putting a filled sheet into its study. Recording a sheet again changes only what has changed in it."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from boxwise.errors import InputError
from boxwise.formatting import Line
from boxwise.history.constraints import Measured
from boxwise.history.trials import CostSource, State, Trial
from boxwise.lab.campaign import Campaign
from boxwise.lab.constraints import with_noted_outcomes
from boxwise.lab.entries import RAN, EntryReader, SheetEntry
from boxwise.sheets.formatting import format_list
from boxwise.sheets.reading import is_near, read_sheet
from boxwise.study.raw_result import EvaluatedParams
from boxwise.surrogates.costs import KnownCosts
from boxwise.values import Params, count_of, is_subset


def record(campaign: Campaign, path: Path, tab: str | None = None) -> list[Line]:
    """Nothing is recorded unless every row can be read."""
    sheet = read_sheet(path, [campaign.heading("id"), campaign.metric, *campaign.settings], tab)
    reader = EntryReader(campaign, sheet)
    entries = reader.read()
    counts, lines = Counter[str](), list[Line]()
    for entry in entries:
        kind, remarks = _apply(campaign, entry)
        counts[kind] += 1
        lines += remarks
    tally = [count_of(counts.pop("result", 0), "new result"), *(f"{n:,} {kind}" for kind, n in counts.items())]
    if rows := [entry.row.number for entry in entries if entry.is_repriced and entry.state in RAN]:
        remedy = f"to have it charged, write it under {campaign.heading('actual cost')!r}"
        lines += [("Note", f"the price in row {format_list(rows)} was changed, but is not read; {remedy}")]
    if reader.unstated:
        lines += [
            ("Note", f"the sheet has no column for {format_list(reader.unstated)}, so no change to that was read")
        ]
    if any(path.with_name(name).exists() for name in (f"~${path.name}", f".~lock.{path.name}#")):
        lines += [
            ("Note", f"{path} seems to be open; if it has changes that are not saved, save it and record it again")
        ]
    return [("Recorded", ", ".join(tally)), *lines]


def _apply(campaign: Campaign, entry: SheetEntry) -> tuple[str, list[Line]]:
    """What kind of news the entry was, and anything that the user should check."""
    study, trial, ran = campaign.study, entry.trial, EvaluatedParams(entry.params)
    old_notes = trial.notes if trial and isinstance(trial.notes, dict) else {}
    notes = {name: value for name, value in entry.notes.items() if old_notes.get(name) != value} or None
    outcomes: Measured = {}
    if entry.state == State.COMPLETE:
        earlier = with_noted_outcomes(trial, study.history.constraints) if trial else {}
        outcomes = dict.fromkeys(campaign.outcomes) | earlier | entry.outcomes
    if trial is None:
        error = None if entry.state == State.COMPLETE else "it failed"
        new = Trial(0, ran, entry.state, entry.value, entry.cost, entry.notes, error, outcomes=outcomes)
        [trial] = study.add_trials([new])
        added = f"row {entry.row.number} as {campaign.id_of(trial.number)}: {campaign.settings_of(trial)}"
        return "added", [("Added", added), *_unmeasured(campaign, trial)]
    if entry.state not in RAN:
        # Outcomes that come before the result wait among the notes.
        early = {name: one for name, one in entry.outcomes.items() if one not in (None, old_notes.get(name))}
        study.note(trial, (notes or {}) | early or None)
        if entry.state == State.LOST and trial.state == State.PENDING:
            study.abandon(trial, entry.cost, error="it was skipped")
            return "skipped", [("Skipped", f"{campaign.id_of(trial.number)}; it may come up again unless excluded")]
        return "still empty" if trial.state == State.PENDING else "unchanged", []

    its_id, params = campaign.id_of(trial.number), None if is_subset(ran, trial.params) else ran
    if trial.state not in RAN:
        if entry.state == State.FAILED and params is None:
            told = study.fail(trial, entry.cost, notes=notes)
        else:
            told = study.tell(trial, entry.value, entry.cost, params=params, outcomes=outcomes, notes=notes)
        swaps = ", ".join(f"{n}={v} in place of {trial.params.get(n, 'nothing')}" for n, v in entry.changed.items())
        lines = [("Ran differently", f"{its_id}: {swaps}")] if params else []
        return "result" if entry.state == State.COMPLETE else "failed", [*lines, *_unmeasured(campaign, told)]
    if not (changes := _changes(campaign, entry, trial)):
        study.note(trial, notes)
        return "unchanged" if notes is None else "with new notes", []
    cost = _repriced(campaign, trial, params) if params and entry.cost is None else entry.cost
    told = study.correct(trial, entry.value, cost, params=params, outcomes=outcomes, notes=notes)
    return "corrected", [("Corrected", f"{its_id}: {'; '.join(changes)}"), *_unmeasured(campaign, told)]


def _repriced(campaign: Campaign, trial: Trial, params: Params) -> float | None:
    """What a trial that was charged its price costs with other params. What was bought for it stays paid for."""
    with campaign.study.context() as context, suppress(InputError):  # they need not be a candidate with a price
        if isinstance(context.costs, KnownCosts) and trial.cost_source == CostSource.KNOWN:
            old, new = context.costs.of([trial.params, context.history.space.check(params, instead_of=params).params])
            return max((trial.cost or 0.0) - float(old) + float(new), 0.0)
    return None


def _changes(campaign: Campaign, entry: SheetEntry, trial: Trial) -> list[str]:
    def spelt(value: object) -> str:
        return f"{value:.12g}" if isinstance(value, float) else "nothing" if value is None else str(value)

    before, after = ("failed" if value is None else value for value in (trial.value, entry.value))
    pairs: list[tuple[str, object, object]] = [(campaign.metric, before, after)]
    pairs += [("cost", trial.cost, entry.cost)] if entry.cost is not None else []
    pairs += [(name, trial.params.get(name, "nothing"), value) for name, value in entry.params.items()]
    pairs += [(name, trial.outcomes.get(name), value) for name, value in entry.outcomes.items()]
    return [
        f"{name} from {spelt(old)} to {spelt(new)}"
        for name, old, new in pairs
        if old != new and not is_near(old, new, 1e-12)
    ]


def _unmeasured(campaign: Campaign, trial: Trial) -> list[Line]:
    names = [name for name in campaign.outcomes if trial.state == State.COMPLETE and trial.outcomes.get(name) is None]
    problem = f"{campaign.id_of(trial.number)} has no {' or '.join(names)}, so it cannot be the best"
    return [("Note", f"{problem}; fill that in, and record the sheet again")] if names else []
