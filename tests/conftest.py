import signal
import subprocess
import sys

import pytest

from boxwise.cli.app import main
from tests.postgres import Cluster


@pytest.fixture
def db(tmp_path):
    return tmp_path / "tune.db"


@pytest.fixture(scope="session")
def postgres():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def location(request, db):
    """An empty place for studies, in each database in turn."""
    return str(db) if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def python(tmp_path):
    """Runs Python in a fresh process, in the test's own folder."""

    def run(*arguments):
        return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=tmp_path)

    return run


@pytest.fixture
def boxwise(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, and returns its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["boxwise", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return run
