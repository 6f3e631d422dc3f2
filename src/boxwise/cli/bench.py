"""`boxwise bench`."""

import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from boxwise.errors import InputError, one_of, require


def bench(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="One of the suites listed above.")],
    problem: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Problem to run instead: gp:d=16, lander, a .csv, ...")
    ] = None,
    tables: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Use every table under this folder as a problem.")
    ] = None,
    policy: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Policy to compare instead.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Surrogate to use instead of the paper's GP.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10_000, help="Runs for each policy and problem.")
    ] = None,
    length: Annotated[
        float, typer.Option(metavar="SHARE", min=0.01, max=100, help="Multiply every budget by this.")
    ] = 1.0,
    price: Annotated[
        list[float] | None,
        typer.Option(metavar="GAIN", help="For stopping: what a unit of cost is worth, in the problem's units."),
    ] = None,
    learned_cost: Annotated[bool, typer.Option("--learned-cost", help="Hide known costs from the policies.")] = False,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FOLDER", help="Where to write tables, plots and runs.")
    ] = Path("bench"),
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Worker processes. Default: one per core.")
    ] = None,
) -> None:
    """Rerun a comparison from the cost-aware papers. If it is interrupted, run it again to resume.

    \b
    varying    regret against spend, where costs vary
    uniform    regret against trials, where costs are equal
    lookahead  the same for the slow policies, with fewer seeds
    traps      where EI and EI per cost are arbitrarily bad
    lambda     the effect of the Gittins multiplier
    trade-off  time gained against accuracy lost, for alpha-EI and Contextual EI
    front      how the (EI, cost) front moves during a run
    stopping   cost-adjusted regret for each stopping rule
    """
    for module in ("pandas", "matplotlib"):
        require(module, "boxwise bench", extra="bench")
    from boxwise.bench.problems import find_tables, is_table
    from boxwise.bench.suites import SUITES

    if (chosen := SUITES.get(suite)) is None:
        raise InputError(f"suite is {suite!r}; {one_of(suite, SUITES)}")
    if price and not (any(chosen.prices) and all(0 < one < math.inf for one in price)):
        raise InputError(f"--price is {price}; give numbers above 0, and only to the stopping suite")
    if learned_cost and chosen.protocol.get("equal_costs"):
        raise InputError(f"every trial of {suite} costs 1, so there is no cost to learn; drop --learned-cost")
    problems = [*(problem or []), *map(str, find_tables(tables) if tables else [])]
    protocol = {"model": model, "length": length, "learned_cost": learned_cost, "price_is_relative": not price}
    chosen = replace(
        chosen,
        problems=[str(Path(name).resolve()) if is_table(name) else name for name in problems] or chosen.problems,
        policies=policy or chosen.policies,
        seeds=seeds or chosen.seeds,
        prices=price or chosen.prices,
        protocol=chosen.protocol | protocol,
    )
    summary = chosen.run(out, suite, jobs)
    print(summary.to_string(index=False, float_format=lambda number: f"{number:.4g}", na_rep="-"))
    print(f"\nTables and plots are in {out / suite}", file=sys.stderr)
