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


TEMPLATES = {
    "t.yaml": "fit:\n  lr: 1e-3\n  opt: adam\n  momentum: 0.9\n  augment: no\n  depth: 3\nsizes:\n- 8\n- 8\n",
    "t.toml": 'sizes = [8, 8]\n[fit]\nlr = 1e-3\nopt = "adam"\nmomentum = 0.9\naugment = false\ndepth = 3\n',
    "t.json": '{"fit": {"lr": 1e-3, "opt": "adam", "momentum": 0.9, "augment": false, "depth": 3}, "sizes": [8, 8]}',
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_gives_the_values_that_are_left_out(name, boxwise, tmp_path):
    (tmp_path / name).write_text(TEMPLATES[name])
    space = ["lr=0.01..1:log", "opt=sgd,adam", "momentum=0.0..1.0:when=opt=sgd", "augment=true,false", "depth=2..9"]
    flags = [word for one in [*space, "sizes=[4],[16]"] for word in ("--param", one)]
    boxwise("run", *GOAL, *flags, "--template", name, "--baseline", "depth=7", "--n-trials", "1", "--", *ECHO, name)
    with bw.load(tmp_path / "a.db") as study:
        assert study.best.params == {"lr": 0.001, "opt": "adam", "augment": False, "depth": 7, "sizes": [8, 8]}


def test_a_templates_alias_must_be_given(boxwise, tmp_path):
    (tmp_path / "t.yaml").write_text("base: &base 0.1\nlr: *base\n")
    flags = ["--param", "lr=0.01..1", "--template", "t.yaml", "--baseline", "defaults", "--n-trials", "1"]
    assert "cannot read lr from t.yaml" in boxwise("run", *GOAL, *flags, "--", *ECHO, "t.yaml")[2]


def test_none_removes_the_baseline(boxwise, tmp_path):
    for baseline in ("depth=3", "none"):
        boxwise(
            "run", *GOAL, "--param", "depth=2..8", "--baseline", baseline, "--n-trials", "1", "--", *ECHO, "{depth}"
        )
    with bw.load(tmp_path / "a.db") as study:
        assert (len(study.trials), study.baseline) == (2, None)


def test_suggest_confirms_a_baseline_and_a_warm_start(boxwise, tmp_path):
    (tmp_path / "old.csv").write_text("heat,yield\n20,5\n60,40\n")
    boxwise("suggest", "a.db", "--maximize", "yield", "--param", "heat=20..100", "-n", "0")
    assert "heat=65" in boxwise("suggest", "a.db", "--baseline", "heat=65", "-n", "0")[1]
    assert "old.csv, 2 trials" in boxwise("suggest", "a.db", "--warm-start", "old.csv", "-n", "0")[1]
    assert boxwise("suggest", "a.db", "--baseline", "none", "-n", "0")[0] == 0
    with bw.load(tmp_path / "a.db") as study:
        assert study.baseline is None
