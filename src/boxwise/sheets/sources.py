"""Reading results from any source: a sheet, or an Optuna study, database or journal."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from boxwise.errors import InputError
from boxwise.history.history import History
from boxwise.sheets.databases import is_journal, is_sqlite, is_url, table_names
from boxwise.sheets.imported import Expected, ImportedResults, ImportOptions
from boxwise.sheets.option_names import option_name
from boxwise.sheets.results import read_results
from boxwise.storage import without_password

Source = Any  # a path, a database URL or an optuna.Study


def is_optuna_source(source: Source) -> bool:
    """Whether it is an Optuna study, database or journal. Optuna need not be installed to tell."""
    if (optuna := sys.modules.get("optuna")) and isinstance(source, optuna.Study):
        return True
    if not isinstance(source, str | os.PathLike):
        return False
    text = os.fspath(source)
    return is_journal(text) or ((is_url(text) or is_sqlite(text)) and "version_info" in table_names(text))


def read_source(source: Source, history: History | None, options: ImportOptions) -> ImportedResults:
    """With `history`, the trials are checked against that study. Otherwise the source gives its own space."""
    if is_optuna_source(source):
        from boxwise.sheets.optuna.reading import read_study

        _refuse_option("tab", options.tab, "workbooks")
        return read_study(source, history, options)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the source is a {type(source).__name__}; give a path, a database URL or an Optuna study")
    if is_url(text := os.fspath(source)) or is_sqlite(text):
        if "boxwise_events" in table_names(text):
            raise InputError(f"{without_password(text)} is a boxwise study; export it, and import that sheet")
        raise InputError(f"{without_password(text)} holds no Optuna study; check the path")
    _refuse_option("optuna_study", options.optuna_study, "Optuna's databases and journals")
    return read_results(source, history, options)


def read_earlier_results(
    source: Source,
    params: Sequence[str],
    metric: str | None,
    direction: str,
    optuna_study: str | None = None,
    other_objectives: Mapping[str, str] | None = None,
) -> ImportedResults:
    """Read a source in its own space. The caller's names and direction decide what a sheet leaves open."""
    expected = Expected(params, metric, direction, other_objectives or {})
    try:
        return read_source(source, None, ImportOptions(optuna_study=optuna_study, expected=expected))
    except InputError as error:
        if not any(option_name(keyword) in str(error) for keyword in ("params", "ignore", "maximize")):
            raise
        raise InputError(
            f"{error}. Only an import takes these options, so import the file first, and give the study that it makes"
        ) from None


def optuna_study_names(source: str | os.PathLike[str]) -> list[str]:
    from boxwise.sheets.optuna.storage import opened, study_names

    with opened(os.fspath(source)) as storage:
        return study_names(storage)


def _refuse_option(keyword: str, value: str | None, purpose: str) -> None:
    if value is not None:
        raise InputError(f"{option_name(keyword)} is only for {purpose}; remove it")
