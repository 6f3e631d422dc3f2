"""boxwise import and boxwise export"""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from boxwise.cli.objectives import objectives_in_order
from boxwise.cli.shared import Name, Storage
from boxwise.errors import InputError
from boxwise.values import count_of, one_line

if TYPE_CHECKING:
    from boxwise.spaces import Parameter

Maximize = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A column to maximize, such as yield. Repeat for several objectives."),
]
Minimize = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column to minimize.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column that is not a parameter.")]
Tab = Annotated[str | None, typer.Option(metavar="NAME", help="The tab to read, if a workbook has several.")]


def import_(
    context: typer.Context,
    storage: Storage,
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A CSV, xlsx or JSON file, or an Optuna database or journal.")
    ],
    maximize: Maximize = None,
    minimize: Minimize = None,
    param: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=VALUES]",
            help="A parameter column, optionally with its range. Repeat for each.",
        ),
    ] = None,
    ignore: Ignore = None,
    cost: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The cost column. Default: the running time, cost or price.")
    ] = None,
    charge: Annotated[
        bool | None, typer.Option(help="Whether that cost counts against the budget. Default: no.", show_default=False)
    ] = None,
    correct: Annotated[
        bool | None,
        typer.Option(help="Whether an edited row replaces the result imported before.", show_default=False),
    ] = None,
    tab: Tab = None,
    optuna_study: Annotated[
        str | None, typer.Option(metavar="NAME", help="The Optuna study to read, if the source holds several.")
    ] = None,
    name: Name = None,
) -> None:
    """Add earlier results to a study, or start one from them.

    It reads Optuna's databases and journals, the exports of boxwise and of common tuners and trackers, and any sheet
    with named columns. If one row is invalid, nothing is added. Rows that the study already has are skipped.

    \b
    boxwise import lab.db screen.xlsx --maximize yield
    boxwise import tune.db optuna.db
    boxwise import tune.db runs.csv --maximize accuracy --minimize latency
    """
    from boxwise.lab.import_export import import_trials

    imported = import_trials(
        source,
        objectives=objectives_in_order(context, minimize, maximize),
        params=chosen_params(param),
        cost=cost,
        ignore=ignore or (),
        charge=charge,
        correct=correct,
        tab=tab,
        optuna_study=optuna_study,
        storage=storage,
        name=name,
    )
    imported.study.close()
    print(imported)


def export(
    storage: Storage,
    target: Annotated[
        str | None,
        typer.Argument(metavar="TARGET", help="A .csv or .xlsx file, or for Optuna a .db file, URL or .log journal."),
    ] = None,
    output: Annotated[str | None, typer.Option("-o", "--output", metavar="TARGET", help="The same as TARGET.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the sheet, or an earlier export in an Optuna storage.")
    ] = False,
    optuna_study: Annotated[
        str | None, typer.Option(metavar="NAME", help="The Optuna study's name. Default: --name, or boxwise.")
    ] = None,
    name: Name = None,
) -> None:
    """Write a study's trials to a sheet that boxwise import can restore exactly, or to an Optuna storage.

    \b
    boxwise export tune.db trials.csv
    boxwise export tune.db optuna.db
    """
    from boxwise.lab.import_export import DEFAULT_OPTUNA_STUDY, export_trials
    from boxwise.sheets.databases import is_optuna_target, is_sqlite
    from boxwise.storage import without_password
    from boxwise.study import load

    if not (path := target or output) or (target and output):
        raise InputError("name one file to write, as in boxwise export tune.db trials.csv")
    if is_optuna := is_optuna_target(path):
        optuna_study = optuna_study or name or DEFAULT_OPTUNA_STUDY
    with load(storage, name) as study:
        export_trials(study, path, overwrite=overwrite, optuna_study=optuna_study)
        count, shown = count_of(len(study.history.trials), "trial"), one_line(without_password(path))
    if is_optuna:
        url = shlex.quote(f"sqlite:///{shown}" if is_sqlite(path) else shown)
        print(f"Wrote {count} to the Optuna study {optuna_study!r} in {shown}\nTo view it, run: optuna-dashboard {url}")
    else:
        print(f"Wrote {count} to {shown}")


def chosen_params(flags: list[str] | None) -> "dict[str, Parameter | None]":
    """Parse --param flags. A name without values selects a column, and its values are inferred."""
    from boxwise.cli.syntax import parse_parameter

    chosen: dict[str, Parameter | None] = {}
    for flag in flags or []:
        name, equals, values = (part.strip() for part in flag.partition("="))
        if not name or name in chosen:
            raise InputError(f"--param is {flag!r}; write NAME or NAME=VALUES, and use each name once")
        try:
            chosen[name] = parse_parameter(values) if equals else None
        except InputError as error:
            raise InputError(f"parameter {name!r}: {error}") from None
    return chosen
