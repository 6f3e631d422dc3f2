"""Telling what a file holds must not disturb a study that is open in it."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

import boxwise as bw
from boxwise.sheets.databases import is_journal, is_sqlite
from tests.problems import LINE

COUNT = (
    "import sqlite3; c = sqlite3.connect('f.db'); print(*c.execute('select count(*) from boxwise_events')); c.close()"
)
USES = {
    "warm_start": lambda study, path: study.configure(warm_start=path),
    "import": lambda study, path: bw.import_trials(path, study),
}


@pytest.mark.parametrize("use", USES)
def test_results_are_still_saved_after_the_studys_own_file_was_a_source(use, tmp_path, python):
    with bw.Study(LINE, storage=tmp_path / "f.db") as study:
        study.add({"x": 0.1}, 1.0, cost=1)
        with suppress(bw.InputError):
            USES[use](study, tmp_path / "f.db")
        before = python("-S", "-c", COUNT).stdout  # if it finds no lock, it deletes the write-ahead log as it closes
        study.add({"x": 0.2}, 2.0, cost=1)
        assert python("-S", "-c", COUNT).stdout not in (before, "")


@pytest.mark.parametrize("content", [b"", b"x", b"x,y\n1,2\n" * 1000, b'{"op_code": 0}\n'])
def test_other_files_are_not_databases(content, tmp_path):
    (path := tmp_path / "a #1?.db").write_bytes(content)
    assert not is_sqlite(str(path))
    assert is_journal(str(path)) == content.startswith(b"{")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_a_study_in_a_read_only_folder_can_be_a_warm_start(python):
    code = """if True:
        import boxwise as bw, os, sys
        space = {"x": bw.Float(0, 1)}
        with bw.Study(space, storage=sys.argv[1]) as earlier:
            earlier.add({"x": 0.1}, 1.0, cost=1)
        bw.Study(space, warm_start=sys.argv[1]).earlier_studies  # imports, while they are sure to be allowed
        os.chmod(os.path.dirname(sys.argv[1]), 0o555)
        if os.geteuid() == 0:
            os.setuid(65534)
        print(bw.Study(space, warm_start=sys.argv[1]).earlier_studies[0].trials)"""
    with tempfile.TemporaryDirectory() as folder:
        result = python("-c", code, Path(folder) / "earlier.db")
    assert result.stdout.strip() == "1", result.stderr
