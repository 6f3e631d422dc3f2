"""Runs the `>>>` examples of the docstrings in src/. The fixtures of the other tests are in tests/conftest.py."""

from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "src" / "boxwise"
NEEDS_SLOW_EXTRA = SOURCE / "integrations" / "ray"  # cannot be imported with only the `test` extra


def pytest_ignore_collect(collection_path, config):
    if collection_path.is_relative_to(NEEDS_SLOW_EXTRA) and config.getoption("markexpr") == "not slow":
        return True
    if collection_path.is_relative_to(SOURCE) and collection_path.suffix == ".py":
        return ">>>" not in collection_path.read_text(encoding="utf-8") or None
    return None


def pytest_itemcollected(item):
    if item.path.is_relative_to(NEEDS_SLOW_EXTRA):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _examples_run_in_an_empty_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
