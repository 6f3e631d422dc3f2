"""boxwise suggest and boxwise record"""

import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from boxwise.cli.import_export import Ignore, Maximize, Minimize, Tab, chosen_params
from boxwise.cli.objectives import Threshold, objectives_in_order, read_thresholds
from boxwise.cli.shared import Name, Storage
from boxwise.errors import InputError

_MAX_BATCH = 2000


def suggest(
    context: typer.Context,
    storage: Storage,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="SHEET", help="The .csv or .xlsx file to write. Default: a numbered one."
        ),
    ] = None,
    batch: Annotated[
        int | None,
        typer.Option(
            "-n",
            "--batch",
            metavar="N",
            min=0,
            max=_MAX_BATCH,
            help="Batch size. Default: the last one used, or 5. With 0, only save the settings.",
        ),
    ] = None,
    maximize: Maximize = None,
    minimize: Minimize = None,
    threshold: Threshold = None,
    candidates: Annotated[
        str | None,
        typer.Option(metavar="SHEET", help="A sheet with one row per possible experiment. Give it again after edits."),
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES",
            help="A parameter; repeat for each: temperature=20..100:step=5 or base=KOH,DBU. "
            "With --candidates, a NAME alone picks a column.",
        ),
    ] = None,
    ignore: Ignore = None,
    tab: Tab = None,
    price: Annotated[
        str | None,
        typer.Option(
            metavar="FORMULA",
            help='The price of one experiment: a column, a formula such as "5 + 2 * hours", or unknown.',
        ),
    ] = None,
    buy: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="One-time purchases: ligand=XPhos:120,SPhos:80, or a sheet of prices."),
    ] = None,
    budget: Annotated[str | None, typer.Option(metavar="AMOUNT", help="The total budget.")] = None,
    worth: Annotated[
        str | None,
        typer.Option(
            metavar="AMOUNT",
            help="What you would pay to improve the result by 1, or a front by 1%. It decides when to stop.",
        ),
    ] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help='A threshold on another outcome, such as "purity>=95".')
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMULA", help='A constraint between parameters, such as "a + b + c == 100".'),
    ] = None,
    bounds: Annotated[
        str | None,
        typer.Option("--range", metavar="LOW..HIGH", help="The possible results of the first objective: 0..100."),
    ] = None,
    same: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A parameter that a whole batch shares, such as time.")
    ] = None,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Fix a parameter's value for this batch only.")
    ] = None,
    warm_start: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="An earlier campaign or sheet to learn from; repeat for each."),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE,...", help="Today's conditions. They come first in the batch, and the gain is shown."
        ),
    ] = None,
    more: Annotated[bool, typer.Option("--more", help="Suggest a new batch while another is waiting.")] = False,
    prices: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="Write every candidate's price here, instead of a batch.")
    ] = None,
    replicates: Annotated[bool | None, typer.Option(help="Whether an experiment may be suggested again.")] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="The acquisition policy: pbgi (the default), logei, ...")
    ] = None,
    stopping: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A stopping rule, such as target:value=95.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Make the suggestions repeatable.")] = None,
    name: Name = None,
) -> None:
    """Write the next experiments to a sheet.

    Give the settings the first time; the study in FILE stores them. Fill in the sheet, then use boxwise record.

    \b
    boxwise suggest lab.db --maximize yield --candidates reactions.xlsx --budget 500
    boxwise suggest lab.db --maximize yield --maximize purity --param temperature=20..100:step=5
    boxwise suggest lab.db
    """
    from boxwise.cli.params import removes_baseline, split_pairs
    from boxwise.cli.syntax import split_flag
    from boxwise.formatting import format_lines
    from boxwise.lab import suggest_batch
    from boxwise.lab.setup import SuggestFlags, set_up
    from boxwise.sheets.writing import check_destination

    fix_flags = [split_flag(flag, "--fix") for flag in fix or []]
    if output and prices:
        raise InputError("--prices writes no batch; leave out -o")
    if sheet := output or prices:
        check_destination(sheet, None)
    given = SuggestFlags(
        objectives=objectives_in_order(context, minimize, maximize),
        read_thresholds=partial(read_thresholds, threshold) if threshold else None,
        params=chosen_params(param),
        candidates=candidates,
        tab=tab,
        ignore=ignore or (),
        price=price,
        buy=buy or (),
        limits=limit or (),
        where=where or (),
        same=same or (),
        bounds=bounds,
        size=batch,
        suffix=output.suffix.lower() if output else None,
        worth=worth,
        baseline=False if removes_baseline(baseline) else split_pairs(baseline, "--baseline") if baseline else None,
        settings={"budget": budget, "replicates": replicates, "policy": policy, "stopping": stopping, "seed": seed}
        | {"warm_start": [] if warm_start == ["none"] else warm_start or None},
    )
    campaign, lines = set_up(storage, name, given)
    with campaign.study:
        if prices:
            lines += suggest_batch.list_prices(campaign, prices)
        elif batch != 0:
            stem = Path(name or "boxwise") if "://" in storage else Path(storage).expanduser().with_suffix("")
            sheet, messages = suggest_batch.suggest(campaign, output, stem, fix_flags, more)
            lines += messages
            if sheet:
                study = ["FILE" if "://" in storage else storage, str(sheet), *(["--name", name] if name else [])]
                columns = " and ".join(map(repr, campaign.objectives))
                lines += [("Next", f"under {columns} write a number, failed or skipped, and then run")]
                lines += [("", shlex.join(["boxwise", "record", *study]))]
    print(format_lines(lines or [("Setup", "saved")]))


def record(
    storage: Storage,
    sheet: Annotated[Path, typer.Argument(metavar="SHEET", help="A sheet from boxwise suggest, filled in.")],
    tab: Tab = None,
    name: Name = None,
) -> None:
    """Record the results in a filled-in sheet, and advise whether to continue.

    A result is a number, failed or skipped; an empty one can be filled in later. To correct an entry, change it and
    record the sheet again. For a replicate, copy the row. If you used another parameter value, write that value.
    """
    from boxwise.formatting import format_lines
    from boxwise.lab import record_results
    from boxwise.lab.campaign import Campaign, check_not_a_sheet
    from boxwise.lab.constraints import apply_limits
    from boxwise.lab.status import status_lines
    from boxwise.study import load

    check_not_a_sheet(storage)
    with load(storage, name) as study:
        apply_limits(study)
        campaign = Campaign(study)
        print(format_lines(record_results.record(campaign, sheet, tab)), flush=True)
        print(format_lines(status_lines(campaign)))
