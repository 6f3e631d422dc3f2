"""boxwise report"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from boxwise.cli.shared import Name, Storage
from boxwise.values import one_line

if TYPE_CHECKING:
    from boxwise.study import Study

_PORT = "Also serve the report on this port, to this machine only. It implies --watch. 0 takes any free port."

Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The HTML file to write.")]
Watch = Annotated[bool, typer.Option("--watch", help="Update the report as the study runs, until Ctrl-C.")]
Port = Annotated[int | None, typer.Option(metavar="N", min=0, max=65535, help=_PORT)]


def report(
    storage: Storage, output: Output = Path("report.html"), name: Name = None, watch: Watch = False, port: Port = None
) -> None:
    """Write a study's results and figures as one HTML file that opens offline."""
    from boxwise.lab.campaign import restore_formula
    from boxwise.report.live import Watcher
    from boxwise.study import load

    @contextmanager
    def open_study() -> Iterator["Study"]:
        with load(storage, name) as study:
            restore_formula(study)
            yield study

    def notify(message: str) -> None:
        print(one_line(message), file=sys.stderr, flush=True)

    if watch or port is not None:
        Watcher(open_study, storage, name, output, notify).run(port)
    else:
        with open_study() as study:
            print(f"Wrote {one_line(str(study.report(output)))}")
