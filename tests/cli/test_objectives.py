"""Several objectives in `boxwise run` and `boxwise status`."""

import json
import sys

import pytest

import boxwise as bw

PYTHON = [sys.executable, "-S", "-c"]
# x=4 is beaten by x=3.
TRADE = [
    *PYTHON,
    "import sys; x = int(sys.argv[1]); print(f'accuracy={[1, 7, 9, 8][x - 1]}\\nlatency: {10 * x} ms')",
    "{x}",
]
RUN = ["run", "--storage", "tune.db", "--param", "x=1,2,3,4", "--seed", 0]
GOALS = ["--maximize", "accuracy", "--minimize", "latency"]


def front(out):
    return [trial["params"]["x"] for trial in json.loads(out)["best_trials"]]


def test_a_front_is_found_resumed_in_any_order_and_picked_from(boxwise, db):
    _, out, err = boxwise(*RUN, *GOALS, "--n-trials", 2, "--", *TRADE)
    assert " front accuracy " in err
    assert "Compromise" in out
    again = ["--minimize", "Latency", "--maximize", "accuracy", "--json"]
    out = boxwise(*RUN, *again, "--threshold", "accuracy>=5", "--", *TRADE)[1]
    assert list(json.loads(out)["objectives"].items()) == [("accuracy", "maximize"), ("latency", "minimize")]
    assert front(out) == front(boxwise(*RUN, *again, "--", *TRADE)[1]) == [3, 2]
    assert front(boxwise(*RUN, *again, "--threshold", "none", "--", *TRADE)[1]) == [3, 2, 1]

    def picked(*flags):
        return json.loads(boxwise("status", db, "--json", *flags)[1])["picked"]

    assert picked("--weight", "accuracy=1,latency=9")["values"] == {"accuracy": 1, "latency": 10}
    assert picked("--within", "latency<=25")["params"] == {"x": 2}
    out = boxwise("status", db, "--front", "--within", "latency<=5")[1]
    assert [line[-3:] for line in out.split("Whole front")[1].splitlines()[:3]] == ["x=3", "x=2", "x=1"]
    assert "no result meets latency<=5" in out


def test_a_settings_file_keeps_its_order_and_an_objective_named_cost_is_not_charged(boxwise, db, tmp_path):
    command = json.dumps([*PYTHON, "print('a=1 b=2 cost=900')", "{x}"])
    lines = [f"command = {command}", 'maximize = "a"', 'minimize = ["cost", "b"]', "thresholds = { b = 3 }"]
    (tmp_path / "tune.toml").write_text("\n".join(lines))
    status = json.loads(boxwise(*RUN, "tune.toml", "--n-trials", 1, "--json")[1])
    assert list(status["best"]["values"].items()) == [("a", 1), ("cost", 900), ("b", 2)]
    assert (status["thresholds"], status["spent"] < 900) == ({"b": 3}, True)
    assert "no longer optimizes cost, b" in boxwise(*RUN, "tune.toml", "--maximize", "a", "--n-trials", 0)[2]


STEPS = """import sys
x = int(sys.argv[1]); print(f"size={x}")
for epoch in range(1, 5):
    print(f"epoch={epoch} accuracy={x * epoch} cost=1")
print(f"latency={10 * x}")"""


@pytest.mark.slow
def test_with_steps_the_other_objectives_may_come_once(boxwise, db):
    flags = ["--steps", 4, "--n-trials", 2, "--", *PYTHON, STEPS, "{x}"]
    assert boxwise(*RUN, *GOALS, "--minimize", "size", *flags)[0] == 0
    best = bw.load(db).best
    x = best.params["x"]
    assert (best.curve, best.values) == ((x, 2 * x, 3 * x, 4 * x), {"accuracy": 4 * x, "latency": 10 * x, "size": x})
    assert "Name accuracy before latency" in boxwise(*RUN, "--name", "other", *GOALS[2:], *GOALS[:2], *flags)[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--threshold", "latency>=5"], "as in 'latency<=5'"),
        (["--threshold", "latncy=5"], "did you mean 'latency'?"),
        (["--minimize", "size"], "printed no size=NUMBER"),
    ],
)
def test_mistakes(flags, message, boxwise):
    code, _, err = boxwise(*RUN, *GOALS, *flags, "--", *TRADE)
    assert (code, message in err) == (2, True), err
