import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
pytestmark = pytest.mark.slow


def test_the_quickstart_tunes_a_model(python):
    result = python(ROOT / "examples" / "quickstart.py")
    assert float(re.search(r"Best observed +(\S+)", result.stderr)[1]) < 0.2
    assert "Stopped because  the budget of 20s" in result.stderr


def test_the_settings_file_tunes_a_program(python, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("*.db*"))
    result = python("-m", "boxwise", "run", "examples/tune.toml", "--n-trials", 3)
    assert "3 complete" in result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_python_in_the_manual_runs_and_its_links_lead_somewhere(page, python):
    """A page's `python` blocks run in order, as one script. A block marked `py` is not run."""
    text = page.read_text()
    result = python("-c", "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)))
    assert result.returncode == 0, result.stderr
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("mlp_epochs", 0.3),
        ("cv_folds", 0.1),
        ("xgboost_rounds", 0.4),
        ("lightgbm_rounds", 0.4),
        ("keras_epochs", 0.6),
        ("lightning_epochs", 0.6),
        ("transformers_evaluations", 2.8),
    ],
)
def test_the_examples_with_steps_pause_runs_and_finish_a_good_one(name, loss, python):
    result = python(ROOT / "examples" / f"{name}.py")
    assert float(re.search(r"Best observed +(\S+)", result.stderr)[1]) < loss
    assert "paused" in result.stderr


def test_no_two_pages_of_the_tutorial_and_guides_write_to_the_same_study():
    pages = [ROOT / "README.md", ROOT / "docs" / "tutorial.md", *ROOT.glob("docs/guides/*.md")]
    writes = r"""(?:storage ?=? ?"?|boxwise (?:import|suggest) )([\w-]+\.db)"""
    names = [name for page in pages for name in set(re.findall(writes, page.read_text()))]
    assert sorted(names) == sorted(set(names))


def test_the_llm_example_counts_every_dollar_and_keeps_to_its_budget(python):
    result = python(ROOT / "examples" / "llm_pipeline.py")
    billed, counted = map(float, re.findall(r"\$([\d.]+\d)", result.stdout))
    assert billed == pytest.approx(counted, abs=0.011)
    assert billed < 15 * 1.05
    assert float(re.search(r"Best observed +(\S+)", result.stderr)[1]) > 0.7
    assert "paused" in result.stderr
