"""Runs the `>>>` examples of the docstrings in src/. The fixtures of the other tests are in tests/conftest.py."""

import os
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "src" / "boxwise"
NEED_SLOW_EXTRA = {"keras", "lightgbm", "lightning", "mlflow", "ray", "transformers", "wandb", "xgboost"}

os.environ.update(KERAS_BACKEND="torch", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
# No test may contact a tracker, whatever the developer's own settings are.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME"):
    os.environ.pop(name, None)


def _needs_slow_extra(path):
    return any(path.with_suffix("").is_relative_to(SOURCE / "integrations" / name) for name in NEED_SLOW_EXTRA)


def pytest_ignore_collect(collection_path, config):
    if _needs_slow_extra(collection_path) and config.getoption("markexpr") == "not slow":
        return True
    if collection_path.suffix == ".py" and not collection_path.name.startswith("test_"):  # a helper may need torch
        return ">>>" not in collection_path.read_text(encoding="utf-8") or None
    return None


def pytest_itemcollected(item):
    if _needs_slow_extra(item.path):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _examples_run_in_an_empty_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
