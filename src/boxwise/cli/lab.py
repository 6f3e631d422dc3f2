"""boxwise suggest and boxwise record"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from boxwise.cli.import_export import Ignore, Maximize, Minimize, Tab, chosen_params
from boxwise.cli.shared import Name, Storage
from boxwise.errors import InputError

_MAX_BATCH = 2000


def suggest(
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
            help="Experiments in a batch: 5 at first. 0 only sets up.",
        ),
    ] = None,
    maximize: Maximize = None,
    minimize: Minimize = None,
    candidates: Annotated[
        str | None,
        typer.Option(metavar="SHEET", help="A row for each possible experiment. Give it again if it changes."),
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES",
            help="Once for each setting: temperature=20..100:step=5 or base=KOH,DBU. "
            "With --candidates, a NAME alone picks a column.",
        ),
    ] = None,
    ignore: Ignore = None,
    tab: Tab = None,
    price: Annotated[
        str | None,
        typer.Option(
            metavar="FORMULA",
            help='Of running one experiment: a column, a formula such as "5 + 2 * hours", or unknown.',
        ),
    ] = None,
    buy: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Things bought once: ligand=XPhos:120,SPhos:80, or a sheet of prices."),
    ] = None,
    budget: Annotated[str | None, typer.Option(metavar="AMOUNT", help="The most to spend in all.")] = None,
    worth: Annotated[
        str | None,
        typer.Option(metavar="AMOUNT", help="What you would pay to improve the result by 1. It decides when to stop."),
    ] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help='A threshold on another outcome, such as "purity>=95".')
    ] = None,
    bounds: Annotated[
        str | None, typer.Option("--range", metavar="LOW..HIGH", help="The results that are possible: 0..100.")
    ] = None,
    same: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A setting that a whole batch shares, such as temperature.")
    ] = None,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Hold a setting at a value, for this batch only.")
    ] = None,
    more: Annotated[bool, typer.Option("--more", help="Suggest a new batch while another is waiting.")] = False,
    prices: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="Write the price of every candidate here, in place of a batch.")
    ] = None,
    replicates: Annotated[bool | None, typer.Option(help="Whether an experiment may be suggested again.")] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="How to choose: pbgi (the default), logei, ...")
    ] = None,
    stopping: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A stopping rule, such as target:value=95.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Make the suggestions repeatable.")] = None,
    name: Name = None,
) -> None:
    """Write the next experiments to a sheet.

    Give the set-up the first time, and the study in FILE remembers it. Fill in the sheet, then use boxwise record.

    \b
    boxwise suggest lab.db --maximize yield --candidates reactions.xlsx --budget 500
    boxwise suggest lab.db
    """
    from boxwise.cli.syntax import split_flag
    from boxwise.formatting import format_lines
    from boxwise.lab import suggest_batch
    from boxwise.lab.setup import SuggestFlags, set_up
    from boxwise.sheets.results import direction_and_metric
    from boxwise.sheets.writing import check_destination

    held = [split_flag(flag, "--fix") for flag in fix or []]
    if output and prices:
        raise InputError("--prices writes no batch; leave out -o")
    if sheet := output or prices:
        check_destination(sheet, None)
    given = SuggestFlags(
        *direction_and_metric(minimize, maximize),
        params=chosen_params(param),
        candidates=candidates,
        tab=tab,
        ignore=ignore or (),
        price=price,
        buy=buy or (),
        limits=limit or (),
        same=same or (),
        bounds=bounds,
        size=batch,
        suffix=output.suffix.lower() if output else None,
        worth=worth,
        settings={"budget": budget, "replicates": replicates, "policy": policy, "stopping": stopping, "seed": seed},
    )
    campaign, lines = set_up(storage, name, given)
    with campaign.study:
        if prices:
            lines += suggest_batch.list_prices(campaign, prices)
        elif batch != 0:
            stem = Path(name or "boxwise") if "://" in storage else Path(storage).expanduser().with_suffix("")
            sheet, remarks = suggest_batch.suggest(campaign, output, stem, held, more)
            lines += remarks
            if sheet:
                study = ["FILE" if "://" in storage else storage, str(sheet), *(["--name", name] if name else [])]
                lines += [("Next", f"under {campaign.metric!r} write a number, failed or skipped, and then run")]
                lines += [("", shlex.join(["boxwise", "record", *study]))]
    print(format_lines(lines or [("Set-up", "saved")]))


def record(
    storage: Storage,
    sheet: Annotated[Path, typer.Argument(metavar="SHEET", help="A sheet from boxwise suggest, filled in.")],
    tab: Tab = None,
    name: Name = None,
) -> None:
    """Read a filled sheet back, and say whether to go on.

    A result is a number, failed or skipped; an empty one can be filled in later. To correct an entry, change it and
    record the sheet again. For a replicate, copy the row. If a setting ran differently, write what ran.
    """
    from boxwise.formatting import format_lines
    from boxwise.lab import record_results
    from boxwise.lab.campaign import Campaign, check_is_no_sheet
    from boxwise.lab.constraints import apply_limits
    from boxwise.lab.status import status_lines
    from boxwise.study import load

    check_is_no_sheet(storage)
    with load(storage, name) as study:
        apply_limits(study)
        campaign = Campaign(study)
        print(format_lines(record_results.record(campaign, sheet, tab)), flush=True)
        print(format_lines(status_lines(campaign)))
