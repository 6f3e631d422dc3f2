"""A study, its summary and its report, as IPython displays them."""

import pickle

import pytest
from IPython.core.formatters import DisplayFormatter

import boxwise as bw
from tests.report.test_report import LINE, MARKUP, along_a_line


def displayed(value):
    return DisplayFormatter().format(value)[0]


def test_a_summary_shows_as_its_text_and_as_a_table():
    summary = along_a_line([0.5, 0.25]).summary()
    shown = displayed(summary)
    assert shown["text/plain"] == repr(summary) == summary == pickle.loads(pickle.dumps(summary))
    assert shown["text/html"].count("<tr") == len(summary.splitlines())
    assert ">0.25 in trial 1<" in shown["text/html"]


def test_a_study_shows_its_summary_as_text_without_styles_or_scripts(db):
    with bw.Study({MARKUP: bw.Float(0, 1)}, name=MARKUP, metric="<u>", storage=db) as study:
        study.add({MARKUP: 0.5}, 0.25, 1)
    shown = displayed(study)  # it is closed by now, as after a `with` block in an earlier cell
    assert shown["text/plain"].startswith("<Study to minimize")
    assert ">0.25 in trial 0<" in shown["text/html"]
    assert [tag for tag in ("<img", "<u>", "<style", "<script", "</script") if tag in shown["text/html"]] == []
    assert len(shown["text/html"]) < 5000


def test_a_report_shows_in_a_sandboxed_frame_at_under_half_its_size(tmp_path):
    path = along_a_line([0.5, 0.25]).report(tmp_path / "report.html")
    shown = displayed(path)
    assert path == tmp_path / "report.html"
    assert "report.html" in shown["text/plain"]
    assert 'sandbox="allow-scripts allow-downloads"' in shown["text/html"]
    assert "<style" not in shown["text/html"]
    assert len(shown["text/html"]) < path.stat().st_size / 2
    assert list(displayed(path.parent)) == list(displayed(path.with_name("none.html"))) == ["text/plain"]


@pytest.mark.parametrize("space", [LINE | {"y": bw.Int(1, 5, when={"k": "a"}), "k": bw.Choice(["a", "b"])}, "pool"])
def test_the_space_of_a_stored_study_starts_another(space, db):
    space = bw.Pool([{"x": 1}, {"x": 2}]) if space == "pool" else space
    first = bw.Study(space, storage=db, seed=0)
    with first, bw.load(db) as study:
        assert bw.Study(study.space, seed=0).ask().params == first.ask().params
        if isinstance(space, dict):
            study.space.clear()
            assert list(study.space) == list(space)
