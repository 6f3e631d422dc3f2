"""The tests of everything that uses Optuna, again on the first and the last Optuna 4."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
# Optuna's own suite for samplers is new in 5.
FILES = sorted(
    str(path)
    for folder in ("integrations", "lab")
    for path in (TESTS / folder).glob("test_*.py")
    if "optuna" in (text := path.read_text("utf-8")) and "optuna.testing" not in text
)


@pytest.mark.slow
@pytest.mark.parametrize("requirement", ["optuna==4.0.0", "optuna<5"])
def test_it_works_on_optuna_4(requirement, tmp_path):
    install = ["uv", "pip", "install", "--python", sys.executable, "--no-deps", "--target", tmp_path, requirement]
    subprocess.run([sys.executable, "-m", *install], check=True)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    arguments = [*FILES, "-k", "optuna"]
    code = f"import optuna, pytest; assert optuna.__version__[0] == '4'; raise SystemExit(pytest.main({arguments!r}))"
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
