"""Results that a program writes to a file."""

import sys

import pytest

import boxwise as bw
from boxwise.programs.metric_file import MetricFile, used_alone

PYTHON = [sys.executable, "-S", "-c"]
RUN = ["run", "--minimize", "loss", "--storage", "tune.db", "--param", "x=1,2,3", "--quiet"]


def read(path, content, mode="w"):
    metric_file = MetricFile(path, "loss")
    with path.open(mode, encoding="utf-8") as file:
        file.write(content)
    return {name: float(value.text) for name, value in metric_file.read(["loss"]).items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.json", "0.25\n"),
        ("m.json", '\ufeff{\n  "Loss": 0.25,\n  "train": {"loss": 9}\n}'),
        ("m.json", '{"a": {"b": {"loss": "0.25"}}, "val_loss": 9}'),
        ("m.json", '{"log": [{"loss": 9}, {"loss": 0.25}, {"lr": 1}]}'),
        ("m.json", '[{"loss": 9}, {"loss": 0.25}]'),
        ("m.jsonl", '{"loss": 9}\n{"loss": 0.25}\n{"lr": 1}\n'),
        ("m.txt", "val loss: 0.25\ntrain loss: 9\n"),
        ("m.yaml", "eval:\n  loss: 25e-2\n"),
        ("m.toml", "[eval]\nloss = 0.25\n"),
        ("m.csv", "epoch,loss,lr\n1,9,\n2,0.25,\n3,,1\n"),
        ("m.csv", "model;loss\r\nresnet;0.25\r\n"),
        ("m.csv", ",0\nloss,0.25\naccuracy,9\n"),
        ("m.tsv", "epoch\tloss\n1\t0.25\n"),
    ],
)
def test_formats(name, content, tmp_path):
    assert read(tmp_path / name, content) == {"loss": 0.25}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.json", '{"train": {"loss": 1}, "val": {"loss": 2}}', "under train.loss, val.loss; give the full name"),
        ("m.json", '{"loss": [1, 2]}', "a list or a table"),
        ("m.json", '{"loss": 0.', "cannot read"),
        ("m.csv", "epoch;loss\n1;0,5\n", "with a decimal point"),
        ("m.csv", "epoch,loss\n1,0,5\n", "a row has 3 cells"),
    ],
)
def test_an_unclear_value_is_refused(name, content, message, tmp_path):
    with pytest.raises(bw.TrialError, match=message):
        read(tmp_path / name, content)


@pytest.mark.parametrize(
    ("name", "old", "without", "new"),
    [("m.csv", "lr,loss\n1,9\n", "2,\n", "3,0.25\n"), ("m.log", "loss=9\n", "starting\n", "loss=0.25\n")],
)
def test_only_what_this_run_appended_counts(name, old, without, new, tmp_path):
    (path := tmp_path / name).write_text(old)
    with pytest.raises(bw.TrialError, match="as it was before the trial"):
        MetricFile(path, "loss").read(["loss"])
    assert read(path, without, "a") == {}
    assert read(path, new, "a") == {"loss": 0.25}


def test_a_run_that_writes_nothing_does_not_get_the_result_of_the_one_before(boxwise, db):
    code = "import sys; print('loss=7'); sys.argv[1] == '2' or open('out.txt', 'w').write('5')"
    order = ["--enqueue", "x=1", "--enqueue", "x=3", "--enqueue", "x=2"]
    boxwise(*RUN, *order, "--metric-file", "out.txt", "--", *PYTHON, code, "{x}")
    trials = bw.load(db).trials
    assert [trial.value for trial in trials] == [5, 5, None]
    assert "as it was before the trial" in trials[2].error


@pytest.mark.slow
def test_trials_that_run_at_once_cannot_share_a_file(boxwise, tmp_path):
    command = ["--metric-file", "out{x}.txt", "--", *PYTHON, "", "{x}"]
    assert "several workers would all write to out{x}.txt" in boxwise(*RUN, "--workers", 2, *command)[2]
    with used_alone(tmp_path / "out1.txt"):
        assert "another search is using" in boxwise(*RUN, "--enqueue", "x=1", *command)[2]


@pytest.mark.parametrize("words", [["--", "{metrics}"], ["--metric-file", "{folder}/r.json", "--", "{folder}/r.json"]])
@pytest.mark.slow
def test_each_worker_reads_its_own_file_with_cost_and_outcomes(words, boxwise, db):
    code = """import json, sys; x = int(sys.argv[1]); print("size=4 loss=9")
json.dump({"loss": x, "loss_stderr": 0.5, "cost": 2 * x, "memory": 3 * x}, open(sys.argv[2], "w"))"""
    flags = ["--workers", 2, "--n-trials", 3, "--constraint", "memory<=9", "--constraint", "size<=9"]
    assert boxwise(*RUN, *flags, *words[:-1], *PYTHON, code, "{x}", words[-1])[0] == 0
    trials = bw.load(db).trials
    assert len(trials) == 3
    for trial in trials:
        x = trial.params["x"]
        assert (trial.value, trial.stderr, trial.cost, trial.outcomes) == (x, 0.5, 2 * x, {"memory": 3 * x, "size": 4})
