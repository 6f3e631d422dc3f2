"""boxwise report"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from boxwise.cli.shared import Name, Storage
from boxwise.values import one_line

Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The HTML file to write.")]
Watch = Annotated[bool, typer.Option("--watch", help="Update the report as the study runs, until Ctrl-C.")]


def report(storage: Storage, output: Output = Path("report.html"), name: Name = None, watch: Watch = False) -> None:
    """Write a study's results and figures as one HTML file that opens offline."""
    from boxwise.lab.campaign import restore_formula
    from boxwise.report import live
    from boxwise.study import load

    with load(storage, name) as study:
        restore_formula(study)
        if watch:
            live.watch(study, output, lambda message: print(one_line(message), file=sys.stderr, flush=True))
        else:
            print(f"Wrote {one_line(str(study.report(output)))}")
