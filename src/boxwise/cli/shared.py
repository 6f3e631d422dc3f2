"""Flags and output that several commands share."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from boxwise.study import Study

Storage = Annotated[str, typer.Argument(metavar="FILE", help="The study's SQLite file or database URL.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Name = Annotated[str | None, typer.Option(metavar="TEXT", help="The study's name, if a file holds several.")]


def print_summary(study: "Study", as_json: bool, gap: bool = False) -> None:
    if gap:
        print(file=sys.stderr)
    print(json.dumps(study.status(), indent=2) if as_json else study.summary())
