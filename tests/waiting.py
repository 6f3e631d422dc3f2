"""Waiting for real processes, with limits so generous that only a bug reaches them."""

import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from types import SimpleNamespace

import psutil


def until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.01)
    return outcome


def run_clock_only_while(condition, module, monkeypatch):
    """Freeze the module's clock unless `condition` holds, so a slow machine cannot reach a time limit too early."""
    elapsed, since = 0.0, None

    def now():
        nonlocal elapsed, since
        before, since = since, time.monotonic() if condition() else None
        elapsed += since - before if since and before else 0.0
        return elapsed

    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=now, perf_counter=now, sleep=time.sleep))


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_first(path):
    """True for one caller, in whichever process."""
    try:
        path.mkdir()
    except FileExistsError:
        return False
    return True


def marks(folder, kind):
    """The messages that processes have left by creating files named kind-MESSAGE."""
    return sorted(path.name.partition("-")[2] for path in folder.glob(f"{kind}-*"))


@contextmanager
def script(folder, code, *arguments):
    """A user's program, with no guard around its search."""

    def enable_ctrl_c():  # a shell's background job, such as a CI run, starts with it ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    (path := folder / f"search{len(list(folder.glob('search*.py')))}.py").write_text(textwrap.dedent(code))
    command, pipe = [sys.executable, path, *map(str, arguments)], subprocess.PIPE
    with subprocess.Popen(
        command, cwd=folder, stdout=pipe, stderr=pipe, text=True, preexec_fn=enable_ctrl_c
    ) as process:
        try:
            yield process
        finally:
            process.kill()
