"""The report of an import: how the file was read, and what was added."""

from collections import Counter
from collections.abc import Sequence

from boxwise.formatting import Line
from boxwise.history.history import History
from boxwise.history.objectives import describe_objectives
from boxwise.history.trials import Trial
from boxwise.sheets.duplicates import Edit
from boxwise.sheets.formatting import format_list, format_space
from boxwise.sheets.imported import ImportedResults
from boxwise.sheets.option_names import option
from boxwise.values import count_of


def import_report(
    results: ImportedResults, history: History, added: Sequence[Trial], edits: Sequence[Edit], is_new_study: bool
) -> list[Line]:
    lines = [("Read", results.kind)]
    if is_new_study:
        objectives = {history.settings.metric or "the value": history.direction, **history.settings.other_objectives}
        lines += [("New study", f"to {describe_objectives(objectives)}")]
        lines += [("Parameters", format_space(history.space))]
    if results.stderr_column:
        lines += [("Standard error", f"of {history.objectives[0].name}, from the column {results.stderr_column!r}")]
    if results.kept_as_notes:
        lines += [("Kept as notes", format_list(results.kept_as_notes))]
    lines += [("Added", _counts(added, n_known=len(results.trials) - len(added)))]
    if results.skipped:
        lines += [("Skipped", f"{results.unit} {format_list(results.skipped)}, with no result")]
    lines += _costs(history, added, results.cost_rule)
    missing = Counter(name for trial in added for name in history.unmeasured(history.trials[trial.number]))
    lines += [("Note", f"{count_of(n, 'result')} with no {name} cannot be the best") for name, n in missing.items()]
    for name in history.settings.other_objectives:
        if n := sum(trial.value is not None and name not in trial.outcomes for trial in added):
            lines += [("Note", f"{count_of(n, 'result')} with no {name} cannot be on the front")]
    lines += [("Note", remark) for remark in results.remarks]
    if edits:
        lines += [("Corrected", f"trial {format_list([edit.old.number for edit in edits])}")]
    return lines


def _counts(added: Sequence[Trial], n_known: int) -> str:
    text, states = count_of(len(added), "trial"), Counter(str(trial.state) for trial in added)
    if set(states) - {"complete"}:
        text += f" ({', '.join(f'{count:,} {state}' for state, count in states.items())})"
    return f"{text}; the study had {n_known:,} already" if n_known else text


def _costs(history: History, added: Sequence[Trial], source: str | None) -> list[Line]:
    prefix = f"{source}; " if source else ""
    meanings = {
        True: "counts as spent",
        False: f"trains the cost model, but does not count as spent without {option('charge', True)}",
    }
    return [
        ("Cost", f"{prefix}{history.format_cost(total)} {meaning}")
        for charged, meaning in meanings.items()
        if (total := sum(trial.cost or 0.0 for trial in added if trial.charged == charged))
    ]
