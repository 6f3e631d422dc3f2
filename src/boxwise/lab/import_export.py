"""Importing trials from a file into a study, and exporting them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from boxwise.errors import InputError
from boxwise.formatting import Line, format_lines
from boxwise.history.history import History
from boxwise.history.objectives import directions_of
from boxwise.history.trials import CostSource, State, Trial, replace_trial
from boxwise.lab.campaign import Campaign, LabSettings, as_pool_or_tree, restore_formula, stored_study
from boxwise.lab.constraints import apply_limits, legacy_limits, with_noted_outcomes
from boxwise.lab.price_formula import PriceFormula
from boxwise.sheets.databases import is_optuna_target, is_url
from boxwise.sheets.duplicates import additions_and_corrections
from boxwise.sheets.export_format import StudyDefinition, write_export
from boxwise.sheets.import_report import import_report
from boxwise.sheets.imported import ImportedResults, ImportOptions, objectives_from
from boxwise.sheets.option_names import option_name
from boxwise.sheets.pools import columns_of
from boxwise.sheets.reading import File
from boxwise.sheets.sources import Source, read_source
from boxwise.spaces import Parameter
from boxwise.storage import Location
from boxwise.storage.journal import no_garbage_collection
from boxwise.study import Study
from boxwise.study.raw_result import EvaluatedParams
from boxwise.study.registry import Parts
from boxwise.values import value_key

DEFAULT_OPTUNA_STUDY = "boxwise"


@dataclass(frozen=True)
class ImportResult:
    """What `import_trials` did. Print it to see how the file was read.

    Attributes
    ----------
    study : Study
        The study that holds the trials.
    added : list of Trial
        The trials that this import added.
    lines : list of (str, str)
        The labelled lines of the printed report.
    """

    study: Study
    added: list[Trial]
    lines: list[Line]

    def __str__(self) -> str:
        return format_lines(self.lines)


def export_trials(study: Study, path: File, *, overwrite: bool = False, optuna_study: str | None = None) -> Path | str:
    """Write a study's trials to a spreadsheet, or to an Optuna database or journal.

    A spreadsheet has one row for each trial. It also holds the search space and the study's settings, so
    `import_trials` can restore the trials exactly. An Optuna storage is for Optuna's tools, such as optuna-dashboard.

    Parameters
    ----------
    study : Study
        The study to export.
    path : str or path
        A `.csv`, `.tsv` or `.xlsx` file for a spreadsheet. For Optuna, a database URL, a `.db` or `.sqlite3` file, or a
        `.log` or `.journal` file. The study is added to an Optuna storage that exists.
    overwrite : bool, default False
        Replace the spreadsheet if it exists. In an Optuna storage, replace an earlier export of the same name, unless
        trials or notes have been added to it. Nothing else there is ever replaced.
    optuna_study : str, optional
        The name of the Optuna study. The default is `"boxwise"`.

    Returns
    -------
    Path or str
        The file that was written, or the URL.

    Raises
    ------
    InputError
        If the file or Optuna study exists and may not be replaced, the suffix is not supported, or the file cannot be
        written.

    Examples
    --------
    >>> import boxwise as bw
    >>> study = bw.Study({"lr": bw.Float(0.001, 0.1)})
    >>> _ = study.add({"lr": 0.01}, 0.25, cost=3)
    >>> path = bw.export_trials(study, "trials.csv", overwrite=True)
    >>> bw.import_trials(path).study.best.params
    {'lr': 0.01}
    """
    if is_optuna_target(text := os.fspath(path)):
        from boxwise.sheets.optuna.export import write_study

        write_study(study.history, text, optuna_study or DEFAULT_OPTUNA_STUDY, overwrite)
        return text if is_url(text) else Path(path)
    if optuna_study is not None:
        raise InputError(f"{option_name('optuna_study')} is only for Optuna's databases and journals; remove it")
    write_export(study.history, Path(path), overwrite)
    return Path(path)


@no_garbage_collection()
def import_trials(
    path: Source,
    study: Study | None = None,
    *,
    minimize: str | Sequence[str] | None = None,
    maximize: str | Sequence[str] | None = None,
    objectives: Mapping[str, str] | None = None,
    params: Mapping[str, Parameter | None] | Iterable[str] = (),
    cost: str | None = None,
    ignore: Sequence[str] = (),
    charge: bool | None = None,
    correct: bool | None = None,
    tab: str | None = None,
    optuna_study: str | None = None,
    storage: Location | None = None,
    name: str | None = None,
) -> ImportResult:
    """Add earlier results to a study, or create a study from them.

    The source can be an Optuna study, database or journal, which is only read. It can also be a spreadsheet: a boxwise
    export, the export of a tuner or tracker such as FLAML, MLflow or Weights & Biases, or any sheet with named
    columns. If one row is invalid, nothing is imported. Rows that the study already has are skipped, so it is safe to
    import a source again after it has grown.

    Parameters
    ----------
    path : str, path or optuna.Study
        A CSV, xlsx or JSON file, or an Optuna study, SQLite file, database URL or journal file.
    study : Study, optional
        The study to add to. Without it or `storage`, a new study is created in memory. A new study's search space is
        taken from the source.
    minimize, maximize : str or list of str, optional
        The column that holds the metric. Several columns give a study with several objectives. Neither is needed if
        the source or the study already names the metric and its direction.
    objectives : dict, optional
        Each objective's direction by its name, as for `Study`. Use it to set the order of several objectives.
    params : list of str, or dict of str to Parameter, optional
        The columns that are parameters. A dict also gives their ranges, and None as a value infers the range. By
        default they are found from the export's layout or the columns' names, and an unclear column raises an error.
    cost : str, optional
        The column, or Optuna user attribute, that holds each trial's cost. The default is the running time in seconds
        for a tuner or tracker, and otherwise a column named `actual cost`, `cost`, `price` or `runtime`.
    ignore : list of str, optional
        Columns that are not parameters.
    charge : bool, optional
        Whether the imported costs count against the budget. By default they do not, except that a boxwise export
        says so for each trial. The cost model learns from them either way.
    correct : bool, optional
        What to do with a row whose value, cost or outcome was edited after an earlier import. True replaces the
        earlier result, and False keeps both as replicates. By default, such a row raises an error.
    tab : str, optional
        The tab to read, if a workbook has several that fit.
    optuna_study : str, optional
        The study to read, if an Optuna database or journal holds several.
    storage : str or path, optional
        A SQLite file or database URL, in place of `study`. The study there is opened, or created if there is none.
    name : str, optional
        The study's name in `storage`.

    Returns
    -------
    ImportResult
        `.study` is the study, and `.added` lists the new trials. Print it to see how the file was read.

    Raises
    ------
    InputError
        If the file cannot be read, a cell is invalid or ambiguous, or the file's metric or direction differs from
        the study's. The message names the row and column.

    Examples
    --------
    >>> import boxwise as bw
    >>> from pathlib import Path
    >>> _ = Path("screen.csv").write_text("base,temperature,yield\\nKOH,20,12\\nDBU,20,41\\nKOH,60,77\\n")
    >>> imported = bw.import_trials("screen.csv", maximize="yield")
    >>> imported.study.best.params
    {'base': 'KOH', 'temperature': 60}
    >>> bw.import_trials("screen.csv", imported.study).added  # nothing is added twice
    []
    """
    if study is not None and storage is not None:
        raise InputError("both study and storage are given; keep one")
    if storage is not None:
        study = stored_study(storage, name)
    chosen = params if isinstance(params, Mapping) else dict.fromkeys([params] if isinstance(params, str) else params)
    ignored = [ignore] if isinstance(ignore, str) else ignore
    options = ImportOptions(objectives_from(minimize, maximize, objectives), cost, chosen, ignored, tab, optuna_study)
    if study:
        apply_limits(study)
    history = study.history if study else None
    results = read_source(path, history, options)
    if study and results.ids:
        _check_not_a_batch_sheet(Campaign(study), results, path)
    known, names = history.trials if history else [], [*results.definition.space.parameters]
    additions, edits = additions_and_corrections(
        results.kind if results.unit == "trial" else path, results.trials, known, names, correct
    )
    additions = [_prepare_trial(trial, results, history, charge) for trial in additions]
    is_new = study is None
    if study is None:
        study = _create_study(results.definition, results.is_export, storage, name)
    elif results.definition.space is not study.history.space:
        study.reshape(as_pool_or_tree(results.definition.space), keep_results=True)
    restore_formula(study)
    added = study.add_trials(additions)
    _abandon_superseded(study, added)
    for edit in edits:
        study.correct(
            edit.old,
            edit.new.value,
            edit.new.cost,
            outcomes=edit.outcomes(),
            stderr=edit.new.stderr,
            notes=edit.new.notes or None,
        )
    if is_new and results.is_export:
        apply_limits(study)
        _restore_pricing(study, results.definition)
    return ImportResult(study, added, import_report(results, study.history, added, edits, is_new))


def _check_not_a_batch_sheet(campaign: Campaign, results: ImportedResults, path: File) -> None:
    """Reject a sheet from `suggest`: its results would be added as new trials, and the pending ones would stay."""
    if any(campaign.number_in(text) is not None for text in results.ids):
        raise InputError(f"{path} has ids from this study's suggest; read it with boxwise record")


def _prepare_trial(trial: Trial, results: ImportedResults, history: History | None, charge: bool | None) -> Trial:
    charged = (results.is_export and trial.charged) if charge is None else charge
    # EvaluatedParams may lie outside the space, as an export's trials do if its space has changed.
    trial = replace_trial(trial, charged=charged, params=EvaluatedParams(trial.params))
    if old := legacy_limits(results.definition.settings):
        trial = replace_trial(
            trial, constraints={name: one for name, one in trial.constraints.items() if name not in old}
        )
    if history is None:
        return trial
    if history.constraints:
        trial = replace_trial(trial, outcomes=with_noted_outcomes(trial, history))
    if trial.cost is None and history.cost_is_known and not charged and trial.state != State.PENDING:
        return replace(trial, cost=0.0, cost_source=CostSource.ESTIMATED)  # it may not be a candidate that has a price
    return trial


def _abandon_superseded(study: Study, added: list[Trial]) -> None:
    """Abandon trials that an earlier export imported as pending and that have now ended, to free their budget."""
    if not (history := study.history).pending:
        return
    ended = {(one.started, value_key(one.params)): one for one in added if one.state != State.PENDING}
    for trial in [history.trials[number] for number in history.pending]:
        if later := ended.get((trial.started, value_key(trial.params))):
            study.abandon(trial, error=f"its outcome was imported as trial {later.number}")


def _create_study(definition: StudyDefinition, is_export: bool, storage: Location | None, name: str | None) -> Study:
    stored = definition.settings
    settings: dict[str, Any] = {"metric": stored.metric, "direction": definition.direction}
    if stored.other_objectives:
        settings = {"objectives": directions_of(stored, definition.direction), "thresholds": stored.thresholds or None}
    settings["constraints"] = stored.constraints
    if is_export:
        kept = ("min_gain_per_cost", "replicates", "seed", "fidelity", "steps", "where", "baseline", "program", "notes")
        settings |= {name: getattr(stored, name) for name in kept}
        settings["best_step"] = stored.best_step and stored.steps is not None  # a function for steps is not exported
        settings["budget"] = timedelta(seconds=stored.budget) if stored.budget and stored.in_seconds else stored.budget
        parts = Parts(stored, {}).with_default_parts()
        settings |= {role: parts[role] for role in stored.parts}
    return Study(as_pool_or_tree(definition.space), storage=storage, name=name, **settings)


def _restore_pricing(study: Study, definition: StudyDefinition) -> None:
    """Call this after adding the trials, so that a trial with no cost is not charged its price."""
    stored, formula = definition.settings, LabSettings.of(definition.settings).price
    if stored.cost_column or (stored.cost_function and formula):
        purchases: dict[str, dict[Any, float]] = {}
        for name, value, price in stored.purchases or []:
            purchases.setdefault(name, {})[value_key(value)] = price
        cost = stored.cost_column or PriceFormula(formula or "", dict.fromkeys(columns_of(definition.space)))
        study.configure(cost=cost, purchases=purchases)
