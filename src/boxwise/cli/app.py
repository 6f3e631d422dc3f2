"""The `boxwise` command. Each subcommand imports what it needs when it runs, so that `--help` is fast."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from boxwise.cli.bench import bench
from boxwise.cli.flags import Command
from boxwise.cli.import_export import export, import_
from boxwise.cli.lab import record, suggest
from boxwise.cli.report import report
from boxwise.cli.run import run
from boxwise.cli.status import status
from boxwise.errors import BoxwiseError, NoSuccessError
from boxwise.values import one_line
from boxwise.version import __version__

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"boxwise {__version__}")
        raise typer.Exit


@app.callback()
def boxwise(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Optimize within a budget, and stop when more trials are not worth their cost."""


for command in (run, status, report, suggest, record, import_, export, bench):
    app.command(command.__name__.rstrip("_"), cls=Command)(command)


def main() -> None:
    atexit.register(gc.freeze)  # garbage collection at exit would take a tenth of a short command's time
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.orig_argv).isascii():
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])  # Python has garbled the accents
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does, for a letter that the locale lacks
    for signal_number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(signal_number, signal.default_int_handler)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="boxwise", standalone_mode=False))
    except typer.TyperException as error:
        message, code = f"{getattr(error, 'format_message', error.__str__)().rstrip('.')}; see --help", 2
    except BoxwiseError as error:
        message, code = str(error), 1 if isinstance(error, NoSuccessError) else 2
    print(f"boxwise: {one_line(message)}", file=sys.stderr)
    sys.exit(code)
