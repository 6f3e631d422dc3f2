"""boxwise import and boxwise export"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from boxwise.cli.shared import Name, Storage
from boxwise.errors import InputError
from boxwise.values import count_of, one_line

if TYPE_CHECKING:
    from boxwise.spaces import Parameter

Maximize = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to maximize, such as yield.")]
Minimize = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to minimize.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column that is not a parameter.")]
Tab = Annotated[str | None, typer.Option(metavar="NAME", help="The tab to read, if a workbook has several.")]


def import_(
    storage: Storage,
    sheet: Annotated[Path, typer.Argument(metavar="SHEET", help="A .csv or .xlsx file of results.")],
    maximize: Maximize = None,
    minimize: Minimize = None,
    param: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=VALUES]",
            help="A parameter column, optionally with its range. Repeat for each. Default: all other columns.",
        ),
    ] = None,
    ignore: Ignore = None,
    cost: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The cost column. Default: cost, price or duration.")
    ] = None,
    charge: Annotated[
        bool | None, typer.Option(help="Whether that cost counts against the budget. Default: no.", show_default=False)
    ] = None,
    correct: Annotated[
        bool | None,
        typer.Option(help="Whether an edited row replaces the result imported before.", show_default=False),
    ] = None,
    tab: Tab = None,
    name: Name = None,
) -> None:
    """Add earlier results to a study, or start one from them.

    It reads exports from boxwise, Optuna and scikit-learn, and any sheet with named columns. If one row is invalid,
    nothing is added. Rows that the study already has are skipped.

    \b
    boxwise import lab.db screen.xlsx --maximize yield
    boxwise import tune.db optuna.csv --minimize value
    """
    from boxwise.lab.import_export import import_trials

    imported = import_trials(
        sheet,
        minimize=minimize,
        maximize=maximize,
        params=chosen_params(param),
        cost=cost,
        ignore=ignore or (),
        charge=charge,
        correct=correct,
        tab=tab,
        storage=storage,
        name=name,
    )
    imported.study.close()
    print(imported)


def export(
    storage: Storage,
    sheet: Annotated[Path | None, typer.Argument(metavar="SHEET", help="The .csv or .xlsx file to write.")] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="SHEET", help="The same as SHEET.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    name: Name = None,
) -> None:
    """Write a study's trials to a sheet that boxwise import can restore exactly."""
    from boxwise.lab.import_export import export_trials
    from boxwise.study import load

    if not (path := sheet or output) or (sheet and output):
        raise InputError("name one sheet to write, as in boxwise export tune.db trials.csv")
    with load(storage, name) as study:
        export_trials(study, path, overwrite=overwrite)
        print(f"Wrote {count_of(len(study.history.trials), 'trial')} to {one_line(str(path))}")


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
