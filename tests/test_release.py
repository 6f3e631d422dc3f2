"""boxwise as a user gets it: installed in a clean environment, away from the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import openpyxl
import pytest

import boxwise as bw

ROOT = Path(__file__).parents[1]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
pytestmark = pytest.mark.slow

STUDY = """
import os
import boxwise as bw

def train(params):
    for epoch in range(1, 5):
        yield bw.Result((params["x"] - 0.3) ** 2 + 1 / epoch, cost=1, notes={"process": os.getpid()})

study = bw.minimize(train, {"x": bw.Float(0, 1)}, steps=4, budget=40, workers=2, storage="steps.db", seed=0)
assert len(study.best.curve) == 4 and study.best.notes["process"] != os.getpid()
print(bw.__file__)
"""

# Libraries choose their own calls by platform, so only boxwise's modules are denied these. Workers load this too.
WITHOUT_POSIX = """
import builtins, os, signal, types

MODULES = "fcntl grp posix pty pwd readline resource syslog termios tty".split()
OS = '''fork forkpty register_at_fork killpg setsid getsid setpgid getpgid getpgrp getuid geteuid getgid chown nice
    wait wait3 wait4 WNOHANG mkfifo pipe2 uname getloadavg sched_getaffinity sysconf statvfs lockf fdatasync pread
    set_blocking fchmod O_NONBLOCK O_DIRECTORY O_NOFOLLOW O_CLOEXEC'''.split()
SIGNAL = '''SIGKILL SIGHUP SIGQUIT SIGSTOP SIGCONT SIGALRM SIGCHLD SIGPIPE SIGUSR1 SIGUSR2 SIG_BLOCK alarm setitimer
    pause pthread_kill pthread_sigmask siginterrupt sigwait'''.split()
real_import = builtins.__import__

def without(module, names):
    copy = types.ModuleType(module.__name__)
    vars(copy).update({name: value for name, value in vars(module).items() if name not in names})
    return copy

REDUCED = {"os": without(os, OS), "signal": without(signal, SIGNAL)}

def portable_import(name, globals=None, *arguments, **options):
    if (globals or {}).get("__name__", "").partition(".")[0] == "boxwise":
        if name in MODULES:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if name in REDUCED:
            return REDUCED[name]
    return real_import(name, globals, *arguments, **options)

builtins.__import__ = portable_import
"""

NEEDING = {
    "optuna": "import boxwise.integrations.optuna",
    "sklearn": "import boxwise.integrations.sklearn",
    "ray": "import boxwise.integrations.ray",
    "postgres": "import boxwise as bw; bw.load('postgresql:///tune?host=' + __import__('os').getcwd())",
    "forest": "import boxwise as bw; bw.models.Forest()",
    "bench": "from boxwise.cli.app import app; app(['bench', 'traps'])",
    "lander": "from boxwise.bench.problems.lander import LunarLander; LunarLander().problem(0)",
}


class Environment:
    def __init__(self, folder):
        self.folder, self.programs = folder, folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        self.variables |= {"PATH": f"{self.programs}{os.pathsep}{os.environ['PATH']}"}
        self.uv("venv", "--python", sys.executable, "venv")

    def attempt(self, program, *arguments):
        command = [shutil.which(program, path=self.variables["PATH"]), *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True)

    def run(self, *command):
        result = self.attempt(*command)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def uv(self, *arguments):
        return self.run(sys.executable, "-m", "uv", *arguments)

    def install(self, *requirements):
        self.uv("pip", "install", "--python", "venv", *requirements)

    def status(self, storage):
        return json.loads(self.run("boxwise", "status", storage, "--json"))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """From a wheel that is built from the source archive, so that a file missing from either is noticed."""
    environment = Environment(tmp_path_factory.mktemp("wheel"))
    environment.uv("build", ROOT, "--out-dir", "dist")
    environment.install(Path("dist", f"boxwise-{bw.__version__}-py3-none-any.whl"))
    return environment


def do_the_main_job(environment):
    folder, run = environment.folder, environment.run
    assert run("boxwise", "--version").split() == ["boxwise", bw.__version__]
    assert Path(run("python", "-c", STUDY).strip()).is_relative_to(folder)
    assert environment.status("steps.db")["spent"] >= 30

    program = ["python", "-c", "import sys; print('loss =', abs(float(sys.argv[1]) - 0.3))", "{x}"]
    search = ["--minimize", "loss", "--param", "x=0.0..1.0", "--n-trials", 4, "--workers", 2, "--storage", "run.db"]
    assert "4 complete" in run("boxwise", "run", *search, "--", *program)

    run("boxwise", "report", "steps.db", "-o", "report.html")
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "plotly.js v" in page
    assert "</html>" in page

    run("boxwise", "suggest", "lab.db", "--maximize", "yield", "--param", "heat=20..100", "-n", 3, "-o", "batch.xlsx")
    book = openpyxl.load_workbook(folder / "batch.xlsx")
    column = [cell.value for cell in book.active[1]].index("yield") + 1
    for row, result in enumerate([41, 87, 62], start=2):
        book.active.cell(row, column, result)
    book.save(folder / "batch.xlsx")
    run("boxwise", "record", "lab.db", "batch.xlsx")
    run("boxwise", "export", "lab.db", "trials.xlsx")
    run("boxwise", "import", "copy.db", "trials.xlsx")
    copy = environment.status("copy.db")
    assert (copy["trials"]["complete"], copy["best"]["value"]) == (3, 87)
    assert [path.name for path in folder.glob("*.db-wal") if path.name != "steps.db-wal"] == []


def test_the_wheel_does_the_main_job_with_nothing_that_only_posix_has(installed, monkeypatch):
    (installed.folder / "portable").mkdir()
    (installed.folder / "portable" / "sitecustomize.py").write_text(WITHOUT_POSIX)
    monkeypatch.setitem(installed.variables, "PYTHONPATH", str(installed.folder / "portable"))
    installed.run("python", "-c", "from boxwise.cli.app import signal; assert not hasattr(signal, 'SIGKILL')")
    do_the_main_job(installed)


def test_an_install_from_git_does_the_main_job(tmp_path):
    environment, source = Environment(tmp_path), tmp_path / "repository"
    # A repository of its own, so that changes not yet committed are tested, and files that git ignores are missed.
    git = ["git", "--git-dir", source, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    environment.run("git", "init", "--bare", source)
    environment.run(*git, "add", "--all")
    environment.run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "All files")
    environment.install(f"git+{source.as_uri()}")
    do_the_main_job(environment)


def remedy(environment, extra):
    result = environment.attempt("python", "-c", NEEDING[extra])
    assert f'pip install ".[{extra}]" in the boxwise folder' in result.stderr
    return shlex.split(re.search(r"Error: .* run pip install (.*), or ", result.stderr)[1])


@pytest.mark.parametrize("extra", NEEDING)
def test_a_missing_extra_names_its_packages(extra, installed):
    assert sorted(remedy(installed, extra)) == sorted(EXTRAS[extra])


def test_the_command_that_a_missing_extra_names_cures_it(installed, monkeypatch):
    installed.install("--target", "added", *remedy(installed, "optuna"))
    monkeypatch.setitem(installed.variables, "PYTHONPATH", str(installed.folder / "added"))
    installed.run("python", "-c", NEEDING["optuna"])
