import subprocess
import sys

import pytest


@pytest.fixture
def db(tmp_path):
    return tmp_path / "tune.db"


@pytest.fixture
def python(tmp_path):
    """Runs Python in a fresh process, in the test's own folder."""

    def run(*arguments):
        return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=tmp_path)

    return run
