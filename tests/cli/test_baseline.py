"""--baseline, --enqueue and --preset."""

import csv
import sys

import pytest

import boxwise as bw
from boxwise.cli.params import parse_params

ECHO = [
    sys.executable,
    "-S",
    "-c",
    "import sys; open('seen', 'a').write(' '.join(sys.argv[1:]) + '\\n'); print('loss=1')",
]
GOAL = ["--minimize", "loss", "--quiet", "--storage", "a.db"]


def seen(tmp_path):
    return (tmp_path / "seen").read_text().splitlines()


def test_the_baseline_and_then_enqueued_settings_run_once(boxwise, tmp_path):
    flags = [*GOAL, "--param", "l2=0.01..1:log", "--param", "depth=2..8", "--baseline", "l2=0,depth=None"]
    flags += ["--enqueue", "l2=0.5,depth=3", "--n-trials", "2", "--", *ECHO, "{l2}", "{depth}"]
    assert "1 in trial 0; nothing has beaten it" in boxwise("run", *flags)[1]
    assert seen(tmp_path) == ["0 None", "0.5 3"]
    boxwise("run", *flags)
    with bw.load(tmp_path / "a.db") as study:
        assert [trial.origin for trial in study.trials] == ["baseline", "enqueued", "design", "design"]
        assert not study.history.queue


def test_enqueued_settings_are_completed_within_where_and_run_once(boxwise, tmp_path):
    flags = [*GOAL, "--param", "a=0..9", "--param", "b=0..9", "--where", "a+b==9", "--enqueue", "a=8"]
    for _ in range(2):
        assert boxwise("run", *flags, "--n-trials", "1", "--", *ECHO, "{a}", "{b}")[0] == 0
    with bw.load(tmp_path / "a.db") as study:
        assert (study.trials[0].params, list(study.history.queue)) == ({"a": 8, "b": 1}, [])


def test_a_preset_in_a_settings_file(boxwise, tmp_path):
    lines = ['preset = "lightgbm"', "baseline = { n_estimators = 7 }", "enqueue = [{ num_leaves = 5 }]"]
    (tmp_path / "a.toml").write_text("\n".join([*lines, "[params]", 'num_leaves = "4..8"']))
    boxwise("run", "a.toml", *GOAL, "--n-trials", "2", "--", *ECHO, "{n_estimators}", "{num_leaves}", "{reg_lambda}")
    assert seen(tmp_path)[0] == "7 31 0.0"
    assert seen(tmp_path)[1].startswith("100 5 ")
    with bw.load(tmp_path / "a.db") as study:
        assert list(study.history.space.parameters) == ["n_estimators", "num_leaves", "reg_lambda"]


def test_values_are_read_as_their_parameters_have_them():
    space = {"layers": bw.Choice([(64, 32), (8,)]), "code": bw.Choice(["1", "007"]), "lr": bw.Float(0, 0.1)}
    assert parse_params(["layers=[64,32],code=1", "lr=0.50"], "--baseline", space) == {
        "layers": [64, 32],
        "code": "1",
        "lr": 0.5,
    }
    assert parse_params("defaults", "--baseline", space) == {}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--baseline", "x"], "write NAME=VALUE pairs"),
        (["--baseline", "x=1 y=2"], "write NAME=VALUE pairs"),
        (["--baseline", "x=1,x=2"], "gives x twice"),
        (["--baseline", "y=1"], "'y', which is not a parameter"),
        (["--enqueue", "x=9"], "give a value from 1 to 3"),
        (["--preset", "lightgmb"], "lightgbm"),
    ],
)
def test_mistakes(flags, message, boxwise):
    code, _, error = boxwise("run", *GOAL, "--param", "x=1..3", "--n-trials", "1", *flags, "--", *ECHO, "{x}")
    assert code == 2
    assert message in error


def test_in_the_lab_it_is_the_first_row(boxwise, tmp_path):
    space = ["--param", "heat=20..80:step=5", "--param", "base=KOH,DBU"]
    boxwise(
        "suggest", "a.db", "--maximize", "yield", *space, "--baseline", "Heat=95,base=koh", "-n", "3", "-o", "a.csv"
    )
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert (rows[0]["heat"], rows[0]["base"]) == ("95", "KOH")
    with (tmp_path / "a.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"yield": value} for row, value in zip(rows, (40, 50, 30), strict=True))
    assert f"yield 40 in {rows[0]['id']}; the best is 10 better (25%)" in " ".join(
        boxwise("record", "a.db", "a.csv")[1].split()
    )
