"""`import`, `record` and `--candidates` take the same rows as data, and the same words as states."""

import csv
from pathlib import Path

import pytest

import boxwise as bw

CANDIDATES = "base,base SMILES,T,price\nKOH,[K+],20,1\nKOH,[K+],60,2\nDBU,C1CC1,20,3\nDBU,C1CC1,60,4\n"


@pytest.fixture
def batch(boxwise):
    """The rows of a suggested sheet, and a function that records them with other cells."""
    Path("c.csv").write_text(CANDIDATES)
    boxwise("suggest", "lab.db", "--maximize", "yield", "--candidates", "c.csv", "-n", "4", "-o", "b.csv")
    rows = list(csv.DictReader(Path("b.csv").read_text("utf-8-sig").splitlines()))

    def record(footer="", **columns):
        filled = [row | {name: cells[i] for name, cells in columns.items()} for i, row in enumerate(rows)]
        lines = [",".join(filled[0]), *(",".join(map(str, row.values())) for row in filled), footer]
        Path("b.csv").write_text("\n".join(lines))
        return boxwise("record", "lab.db", "b.csv")

    return rows, record


def ends():
    with bw.load("lab.db") as study:
        return [(trial.state, trial.value, trial.stderr) for trial in study.trials]


def test_the_same_words_and_columns_give_the_same_results(batch):
    rows, record = batch
    assert {(row["base"], row["base SMILES"]) for row in rows} == {("KOH", "[K+]"), ("DBU", "C1CC1")}
    columns = {"yield": [40, "TBD", 99, 98], "status": ["done", "", "running", "crashed"], "stderr": [1.5, "", "", ""]}
    _, out, _ = record("Checked on the second shift,,", **columns)
    assert ends() == [("complete", 40, 1.5), ("pending", None, None), ("pending", None, None), ("failed", None, None)]
    assert "row 4 is not a result, because its status was running" in out
    imported = bw.import_trials("b.csv", maximize="yield").added
    assert [(trial.state, trial.value, trial.stderr) for trial in imported] == ends()[::3]
    assert "stderr from 1.5 to 2" in record(**columns | {"stderr": [2, "", "", ""]})[1]
    with bw.load("lab.db") as study:
        assert list(study.history.space.parameters) == ["base", "T"]


def test_a_total_is_refused_by_every_command(batch, boxwise):
    _, record = batch
    errors = [
        record("Total,,,,10", **{"yield": [1, 2, 3, 4]})[2],
        boxwise("import", "a.db", "b.csv", "--maximize", "yield")[2],
    ]
    Path("c.csv").write_text(CANDIDATES + "Total,,,10")
    errors += [boxwise("suggest", "lab.db", "--candidates", "c.csv")[2]]
    assert all("row 6: it is a total or average" in error for error in errors)


def test_candidates_have_no_units_remarks_or_states_and_may_have_measurements(boxwise):
    rows = ["base,T,signal,status,yield", ",(C),,,%", "KOH,20,1.5,done,7", "DBU,20,2.5,planned,", "KOH,60,3.5,planned,"]
    Path("c.csv").write_text("\n".join([*rows, "Prices as of March,,,,"]))
    command = ["suggest", "lab.db", "--maximize", "yield", "--candidates", "c.csv", "-n", "1"]
    assert "--ignore signal" in boxwise(*command)[2]
    Path("c.csv").write_text(Path("c.csv").read_text().replace("done,7", "planned,"))
    out = boxwise(*command)[1]
    assert "base (DBU, KOH), T (20, 60), signal (1.5, 2.5, 3.5)\n" in out
    assert "row 2, 6 left out as units or remarks" in out
