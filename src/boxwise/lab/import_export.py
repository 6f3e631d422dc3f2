"""Trials into a study from a file, and out of it into one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from boxwise.errors import InputError
from boxwise.formatting import Line, format_lines
from boxwise.history.history import History
from boxwise.history.trials import CostSource, State, Trial, replace_trial
from boxwise.lab.campaign import Campaign, LabSettings, as_pool_or_tree, restore_formula, stored_study
from boxwise.lab.constraints import apply_limits, old_limits, with_noted_outcomes
from boxwise.lab.formatting import format_list, format_space
from boxwise.lab.price_formula import PriceFormula
from boxwise.sheets.duplicates import Edit, compare_trials
from boxwise.sheets.export_format import StudyDefinition, export_rows
from boxwise.sheets.pools import columns_of
from boxwise.sheets.reading import File, is_near
from boxwise.sheets.results import ImportedResults, ImportOptions, read_results
from boxwise.sheets.writing import check_destination, write_sheet
from boxwise.spaces import Parameter
from boxwise.storage import Location
from boxwise.storage.journal import no_garbage_collection
from boxwise.study import Study
from boxwise.study.raw_result import EvaluatedParams
from boxwise.study.registry import Parts
from boxwise.values import count_of, format_cost, format_params, value_key


@dataclass(frozen=True)
class Imported:
    """What an import did. Print it to see how the file was read."""

    study: Study
    added: list[Trial]
    lines: list[Line]

    def __str__(self) -> str:
        return format_lines(self.lines)


def export_trials(study: Study, path: File, *, overwrite: bool = False) -> Path:
    """Write every trial to a .csv, .tsv or .xlsx file, from which `import_trials` restores them exactly."""
    check_destination(Path(path), None if overwrite else "give another name, or ask to overwrite it")
    write_sheet(Path(path), *export_rows(study.history), overwrite=overwrite)
    return Path(path)


@no_garbage_collection()
def import_trials(
    path: File,
    study: Study | None = None,
    *,
    minimize: str | None = None,
    maximize: str | None = None,
    params: Mapping[str, Parameter | None] | Iterable[str] = (),
    cost: str | None = None,
    ignore: Sequence[str] = (),
    charge: bool | None = None,
    correct: bool | None = None,
    tab: str | None = None,
    storage: Location | None = None,
    name: str | None = None,
) -> Imported:
    """Add the results in a file to `study`, all or none, leaving out those that it has. Without one, start a study.

    `minimize` or `maximize`, `cost`, `params` and `ignore` name columns. Their cost counts as spent only with `charge`,
    but boxwise's own export says so for each trial. `storage` and `name` are where to keep a new study.

    If a file that was imported before now has another result for the same settings, `correct` must say whether that
    replaces the earlier result or is a replicate.
    """
    if study is not None and storage is not None:
        raise InputError("give a study or a storage, not both")
    if storage is not None:
        study = stored_study(storage, name)
    chosen = params if isinstance(params, Mapping) else dict.fromkeys([params] if isinstance(params, str) else params)
    request = ImportOptions(
        *direction_and_metric(minimize, maximize), cost, chosen, [ignore] if isinstance(ignore, str) else ignore, tab
    )
    if study:
        apply_limits(study)
    history = study.history if study else None
    found = read_results(path, history, request)
    if study and found.ids:
        _check_is_no_batch(Campaign(study), found, path)
    known, names = history.trials if history else [], [*found.setup.space.parameters]
    unknown, value_edits, edits = compare_trials(found.trials, known, names)
    # Another value for the same parameters is a replicate, unless most of the file was imported before.
    if correct or 2 * (len(unknown) - len(edits)) <= len(found.trials):
        edits = value_edits + edits
    if correct is False:
        edits = []
    if edits and not correct:
        raise _correction_or_replicate(path, edits[0])
    corrections = {id(new) for new, _ in edits}
    fresh = [_prepared(one, found, history, charge) for one in unknown if id(one) not in corrections]
    is_new = study is None
    if study is None:
        study = _started(found.setup, found.is_exact, storage, name)
    elif found.setup.space is not study.history.space:
        study.reshape(as_pool_or_tree(found.setup.space), keep_results=True)
    restore_formula(study)
    added = study.add_trials(fresh)
    _supersede(study, added)
    for edit in edits:
        study.correct(edit.old, edit.new.value, edit.new.cost, outcomes=edit.outcomes(), notes=edit.new.notes or None)
    if is_new and found.is_exact:
        apply_limits(study)
        _restore_pricing(study, found.setup)
    lines = _report(found, added, is_new) + _unmeasured(study.history, added)
    lines += [("Corrected", f"trial {format_list([old.number for _, old in edits])}")] if edits else []
    return Imported(study, added, lines)


def direction_and_metric(minimize: str | None, maximize: str | None) -> tuple[str | None, str | None]:
    """The direction and the metric."""
    if minimize and maximize:
        raise InputError("give only one of minimize and maximize; a second outcome can have a --limit")
    metric = minimize or maximize
    return ("minimize" if minimize else "maximize", metric.strip()) if metric else (None, None)


def _correction_or_replicate(path: File, edit: Edit) -> InputError:
    new, old = edit
    now, before = (str(one.state if one.value is None else one.value) for one in edit)
    if (new.value is None and new.state == old.state) or is_near(new.value, old.value, 1e-9):
        name, (was, value) = next(iter(edit.changes().items()), ("value", (old.value, new.value)))
        now, before = f"{name} {value}", "none" if was is None else str(was)
    return InputError(
        f"{path} was imported before, but now has {now} at ({format_params(new.params)}), where trial {old.number} "
        f"has {before}; add --correct to replace such results, or --no-correct to keep both as replicates"
    )


def _check_is_no_batch(campaign: Campaign, found: ImportedResults, path: File) -> None:
    """Its results would be added beside the experiments that wait for them."""
    if any(campaign.number_in(text) is not None for text in found.ids):
        raise InputError(f"{path} has ids from this study's suggest; read it with boxwise record")


def _prepared(trial: Trial, found: ImportedResults, history: History | None, charge: bool | None) -> Trial:
    charged = (found.is_exact and trial.charged) if charge is None else charge
    trial = replace_trial(
        trial, charged=charged, params=EvaluatedParams(trial.params)
    )  # an export may hold an earlier space's
    if old := old_limits(found.setup.settings):
        trial = replace_trial(
            trial, constraints={name: one for name, one in trial.constraints.items() if name not in old}
        )
    if history is None:
        return trial
    if history.constraints:
        trial = replace_trial(trial, outcomes=with_noted_outcomes(trial, history.constraints))
    if trial.cost is None and history.cost_is_known and not charged and trial.state != State.PENDING:
        return replace(trial, cost=0.0, cost_source=CostSource.ESTIMATED)  # it need not be a candidate with a price
    return trial


def _supersede(study: Study, added: list[Trial]) -> None:
    """An earlier export may have brought a trial as pending, which would go on reserving its cost."""
    if not (history := study.history).pending:
        return
    ended = {(one.started, value_key(one.params)): one for one in added if one.state != State.PENDING}
    for trial in [history.trials[number] for number in history.pending]:
        if later := ended.get((trial.started, value_key(trial.params))):
            study.abandon(trial, error=f"its outcome was imported as trial {later.number}")


def _started(setup: StudyDefinition, is_exact: bool, storage: Location | None, name: str | None) -> Study:
    stored = setup.settings
    settings: dict[str, Any] = {"metric": stored.metric}
    if is_exact:
        kept = ("min_gain_per_cost", "replicates", "seed", "fidelity", "steps", "constraints", "program", "notes")
        settings |= {name: getattr(stored, name) for name in kept}
        settings["budget"] = timedelta(seconds=stored.budget) if stored.budget and stored.in_seconds else stored.budget
        parts = Parts(stored, {}).with_default_parts()
        settings |= {role: parts[role] for role in stored.parts}
    return Study(as_pool_or_tree(setup.space), direction=setup.direction, storage=storage, name=name, **settings)


def _restore_pricing(study: Study, setup: StudyDefinition) -> None:
    """After the trials, so that one with no cost is not given its price."""
    stored, formula = setup.settings, LabSettings.of(setup.settings).price
    if stored.cost_column or (stored.cost_function and formula):
        purchases: dict[str, dict[Any, float]] = {}
        for name, value, price in stored.purchases or []:
            purchases.setdefault(name, {})[value_key(value)] = price
        cost = stored.cost_column or PriceFormula(formula or "", dict.fromkeys(columns_of(setup.space)))
        study.configure(cost=cost, purchases=purchases)


def _unmeasured(history: History, added: list[Trial]) -> list[Line]:
    counts = Counter(name for trial in added for name in history.unmeasured(history.trials[trial.number]))
    return [("Note", f"{count_of(n, 'result')} with no {name} cannot be the best") for name, n in counts.items()]


def _report(found: ImportedResults, added: list[Trial], is_new: bool) -> list[Line]:
    lines, setup = [("Read", found.kind)], found.setup
    if is_new:
        lines += [("New study", f"to {setup.direction} {setup.settings.metric or 'the value'}")]
        lines += [("Settings", format_space(setup.space))]
    lines += [("Kept as notes", format_list(found.kept_as_notes))] if found.kept_as_notes else []
    states = Counter(str(trial.state) for trial in added)
    mix = (
        f" ({', '.join(f'{count:,} {state}' for state, count in states.items())})" if set(states) - {"complete"} else ""
    )
    had = len(found.trials) - len(added)
    lines += [("Added", count_of(len(added), "trial") + mix + (f"; the study had {had:,} already" if had else ""))]
    lines += [("Left out", f"row {format_list(found.left_out)}, with no result")] if found.left_out else []
    charged, free = (sum(one.cost or 0.0 for one in added if one.charged == wanted) for wanted in (True, False))
    source = f"{found.cost_rule}; " if found.cost_rule else ""
    fates = (charged, "counts as spent"), (free, "is learned from, but does not count as spent without --charge")
    return lines + [("Cost", f"{source}{format_cost(total, False)} {fate}") for total, fate in fates if total]
