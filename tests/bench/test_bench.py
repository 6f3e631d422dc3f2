import csv
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import boxwise as bw
from boxwise.bench import frames, plots
from boxwise.bench.batch import run_all
from boxwise.bench.problems import make
from boxwise.bench.runs import Run, StopRecorder, execute, prepare
from boxwise.bench.suites import SUITES


def at(problem, x):
    return dict(zip(problem.space, np.broadcast_to(x, len(problem.space)).tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "optimum"),
    [("ackley", 0.5), ("levy", 0.55), ("rosenbrock", 0.4), ("branin", [(np.pi + 5) / 15, 2.275 / 15])],
)
def test_regret_is_zero_at_the_optimum_alone(name, optimum):
    problem = make(name, 0)
    regrets = [problem.regret(None, problem.evaluate(at(problem, x)).value) for x in (optimum, 0.3, 0.9)]
    assert regrets[0] == pytest.approx(0, abs=1e-9)
    assert min(regrets[1:]) > 0.1


def test_rosenbrock_matches_scipy():
    problem, x = make("rosenbrock:d=5", 0), np.random.default_rng(0).random(5)
    assert problem.regret(None, problem.evaluate(at(problem, x)).value) == pytest.approx(optimize.rosen(15 * x - 5))


@pytest.mark.parametrize(
    ("action", "cost", "score"),
    [(0, 0, -21.95), (1, 20, -20.02), (2, 14, -14.03), (3, 12.25, -12.28), (4, 12.5, -12.52)],
)
def test_pest_controls_constant_plans(action, cost, score):
    problem = make("pest", 0)
    plan = at(problem, (action + 0.5) / 5)
    assert (problem.known_cost(plan), problem.evaluate(plan).value) == pytest.approx((cost, score))


def test_prior_samples_have_the_matern_covariance_and_their_maximum_is_found():
    problems = [make("gp:d=2", seed) for seed in range(600)]
    values = np.array([[one.evaluate(at(one, x)).value for x in ([0.2, 0.2], [0.26, 0.28])] for one in problems])
    correlation = (1 + 5**0.5 + 5 / 3) * np.exp(-(5**0.5))
    assert np.cov(values.T) == pytest.approx(np.array([[1, correlation], [correlation, 1]]), abs=0.13)
    line = make("gp:d=1", 0)
    highest = max(line.evaluate(at(line, x)).value for x in np.linspace(0, 1, 5001))
    assert line.regret(None, 0.0) == pytest.approx(highest, abs=1e-4)


@pytest.mark.slow
def test_gymnasiums_own_controller_lands():
    problem = make("lander:episodes=5", 0)
    good, idle = (
        problem.evaluate(at(problem, x)) for x in ([0.5, 1, 0.4, 0.55, 0.5, 1, 0.5, 0.5, 0, 0.5, 0.05, 0.05], 0)
    )
    assert good.value > 200 > 0 > idle.value
    assert good.cost > idle.cost > 0


@pytest.mark.parametrize(("trap", "victim", "gain"), [("against-eipu", "eipu", 5), ("against-ei", "logei", 3)])
@pytest.mark.slow
def test_the_index_does_well_on_both_counterexamples(trap, victim, gain):
    def found(policy):
        return np.mean(
            [
                execute(Run(problem=f"{trap}:epsilon=0.02", policy=policy, seed=seed))["trace"][-1]["best"]
                for seed in range(30)
            ]
        )

    assert min(found("pbgi"), found("pbgi-fixed")) > gain * found(victim)


def test_a_gain_counts_only_once_it_is_paid_for():
    trace = [{"spent": spent, "best": 0, "regret": regret} for spent, regret in [(0, 9), (4, 5), (10, 1)]]
    curve = frames.curves({Run(problem="p", policy="q", seed=0): {"trace": trace, "budget": 10}}).set_index("spent")
    assert curve["median"].iloc[[0, 39, 40, 99, 100]].tolist() == [9, 9, 5, 5, 1]


def test_a_recorded_stop_is_where_the_rule_really_stops(monkeypatch):
    run = Run(problem="gp:d=1", policy="pbgi-fixed", seed=0, by_trials=True, length=0.2, price=1e-3)
    result = execute(run)
    stops = frames.stops({run: result}).set_index("rule")["cost_adjusted_regret"]
    assert stops["hindsight"] == stops.min() < stops["immediate"] == result["trace"][0]["regret"]
    for name in ("gittins", "gittins-published"):
        monkeypatch.setattr(StopRecorder, "check", lambda self, context, name=name: self.rules[name].check(context))
        end = execute(run)["trace"][-1]
        assert 0 < end["trial"] == result["stops"][name] < 40
        assert stops[name] == pytest.approx(end["regret"] + 1e-3 * end["spent"])


@pytest.mark.parametrize("relative", [True, False])
def test_a_price_is_on_the_scale_of_the_regret_that_it_is_added_to(relative):
    run = Run(
        problem="levy:d=2", policy="eipu", seed=0, by_trials=True, length=0.01, price=0.5, price_is_relative=relative
    )
    result, price_seen = execute(run), prepare(run)[1].history.settings.min_gain_per_cost
    end, unit = result["trace"][-1], 1 if relative else 100
    assert price_seen == pytest.approx(0.5 / unit)
    charged = frames.stops({run: result}).set_index("rule")["cost_adjusted_regret"]["gss"]
    assert charged == pytest.approx(unit * (-end["best"] + price_seen * end["spent"]))


def test_bars_of_one_policy_with_other_settings_have_other_labels():
    policies = SUITES["lambda"].policies
    [axes] = plots.step_times(pd.DataFrame({"problem": "p", "policy": policies, "ms_per_step": 1.0})).axes
    assert [label.get_text().replace("\n", "") for label in axes.get_yticklabels()] == policies


def test_a_damaged_saved_run_is_done_again(tmp_path):
    run = Run(problem="branin", policy="random", seed=0, length=0.1)
    spent = run_all([run], tmp_path, 1)[run]["trace"][-1]["spent"]
    [saved] = tmp_path.iterdir()
    saved.write_text("")
    assert run_all([run], tmp_path, 1)[run]["trace"][-1]["spent"] == spent


SPACE = {
    "lr": {"type": "float", "low": 0.001, "high": 1, "log": True},
    "opt": {"type": "categorical", "choices": ["adam", "sgd"]},
}
TABLE = [["lr", "opt", "score", "cost"]] + [
    [lr, opt, round(abs(np.log10(lr) + 1) + (opt == "sgd"), 4), 1.5 / lr]
    for lr in np.geomspace(0.001, 1, 15).round(5).tolist()
    for opt in ("adam", "sgd")
]


def write_table(path, rows=TABLE, space=SPACE, **dialect):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding=dialect.pop("encoding", "utf-8")) as file:
        csv.writer(file, **dialect).writerows(rows)
    path.with_suffix(".json").write_text(json.dumps({"direction": "minimize", "params": space}))
    return str(path)


def test_a_table_reads_the_same_however_it_was_saved(tmp_path):
    def contents(path):
        problem = make(path, 0)
        return [
            (row, problem.evaluate(row).value, problem.regret(row, None)) for row in problem.space.to_json()["rows"]
        ]

    clean = contents(write_table(tmp_path / "clean.csv"))
    assert clean[1] == ({"lr": 0.001, "opt": "sgd", "cost": 1500, "#": 1}, -3, pytest.approx(3 - 0.0714, abs=1e-3))
    untidy = [
        ["My runs"],
        [],
        [" LR", "Opt ", "Score", "COST"],
        *([str(cell).replace(".", ",").upper() for cell in row] for row in TABLE[1:]),
        ["", ""],
    ]
    assert contents(write_table(tmp_path / "untidy.csv", untidy, delimiter=";", encoding="utf-8-sig")) == clean


@pytest.mark.parametrize("header", ["Test Score", "test-score", "testScore"])
def test_the_test_score_counts_however_it_is_spelt(header, tmp_path):
    rows = [[*TABLE[0], header], [0.1, "adam", 1, 1, 7], [0.1, "sgd", 2, 1, 4]]
    assert make(write_table(tmp_path / "t.csv", rows), 0).regret({"#": 0}, None) == 3


def test_choices_may_have_commas_and_accents(tmp_path):
    space = {"net": {"type": "categorical", "choices": ["64,64", "na\u00efve"]}}
    rows = [["net", "score", "cost"], ["64,64", "0,5", 1], ["nai\u0308ve", 1, 1]]
    problem = make(write_table(tmp_path / "t.csv", rows, space), 0)
    assert [row["net"] for row in problem.space.to_json()["rows"]] == space["net"]["choices"]
    with pytest.raises(bw.InputError, match="'cost': '1,234' could be"):
        make(write_table(tmp_path / "u.csv", [rows[0], ["64,64", 1, "1,234"]], space), 0)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"lr": SPACE["lr"] | {"log": "false"}}, "log is 'false'"),
        ({"lr": SPACE["lr"] | {"type": "real"}}, "use one of 'float'"),
        ({"score": SPACE["lr"]}, "reserved"),
    ],
)
def test_mistakes_in_a_tables_description_are_named(space, message, tmp_path):
    with pytest.raises(bw.InputError, match=message):
        make(write_table(tmp_path / "bad.csv", space=space), 0)


def test_a_table_that_leaves_the_policy_nothing_to_choose_is_refused(tmp_path):
    with pytest.raises(bw.InputError, match="6 rows, which the 6 free trials would use up"):
        prepare(Run(problem=write_table(tmp_path / "small.csv", TABLE[:7]), policy="pbgi", seed=0))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*TABLE, [0.5, "adam", "n/a", 1]], "row 32, column 'score': 'n/a'"),
        ([*TABLE, [5, "adam", 1, 1]], "row 32, column 'lr': it is 5"),
        ([*TABLE, [0.5, "adam", 1, "1,234"]], "'cost': '1,234' could be"),
        ([*TABLE, [0.5, "adam", 1, 1, 7]], "more cells than the header"),
        ([row[1:] for row in TABLE], "no column named 'lr'"),
        ([[*TABLE[0], "test_score", "Test score"]], "2 columns named 'test_score'"),
        (TABLE[1:], "add a header"),
        (TABLE[:1], "no rows"),
    ],
)
def test_mistakes_in_a_table_are_named(rows, message, tmp_path):
    with pytest.raises(bw.InputError, match=message):
        make(write_table(tmp_path / "bad.csv", rows), 0)


@pytest.mark.parametrize(
    ("suite", "figures"),
    [
        ("varying", ["regret", "time-per-step"]),
        ("trade-off", ["trade-off"]),
        ("front", ["front"]),
        ("stopping", ["stopping"]),
    ],
)
@pytest.mark.slow
def test_a_suite_writes_its_tables_and_plots(suite, figures, boxwise, tmp_path):
    write_table(tmp_path / "tables" / "=cmd$.csv")
    code, out, _ = boxwise(
        "bench",
        suite,
        "--tables",
        "tables",
        "--seeds",
        2,
        "--length",
        0.2,
        "--jobs",
        1,
        "--policy",
        SUITES[suite].policies[-1],
    )
    summary = pd.read_csv(tmp_path / "bench" / suite / "summary.csv")
    assert code == 0
    assert len(out.splitlines()) == len(summary) + 1
    assert set(pd.read_csv(tmp_path / "bench" / suite / "trials.csv")["problem"]) == {"'=cmd$"}
    assert all((tmp_path / "bench" / suite / f"{plot}.png").read_bytes().startswith(b"\x89PNG") for plot in figures)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["varing"], "did you mean 'varying'?"),
        (["varying", "--problem", "gp:d=0"], "d of PriorSample is 0"),
        (["varying", "--policy", "boca"], "needs a fidelity"),
        (["uniform", "--learned-cost"], "no cost to learn"),
        (["stopping", "--problem", "pest"], "no known optimum"),
        (["stopping", "--tables", "."], "no .csv file"),
    ],
)
def test_a_mistake_shows_before_any_run(arguments, message, boxwise, tmp_path):
    code, _, err = boxwise("bench", *arguments)
    assert (code, message in err, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.slow
@pytest.mark.parametrize("suite", SUITES)
def test_every_suite_runs_as_it_is_defined(suite, boxwise):
    code, out, _ = boxwise("bench", suite, "--seeds", 1, "--length", 0.05)
    assert code == 0
    assert all(policy in out for policy in SUITES[suite].policies)


@pytest.mark.slow
def test_an_interrupted_bench_resumes(python, tmp_path):
    arguments = ["-m", "boxwise", "bench", "varying", "--problem", "branin", "--policy", "pbgi", "--seeds", "30"]
    with subprocess.Popen([sys.executable, *arguments], cwd=tmp_path) as first:
        while not list(tmp_path.glob("bench/runs/*.json")) and first.poll() is None:
            time.sleep(0.02)
        first.send_signal(signal.SIGTERM)
    saved = {path: path.stat().st_mtime_ns for path in tmp_path.glob("bench/runs/*.json")}
    assert 0 < len(saved) < 30
    assert f"{len(saved)} of 30 runs are already saved" in python(*arguments).stderr
    assert {path: path.stat().st_mtime_ns for path in saved} == saved
    assert pd.read_csv(tmp_path / "bench/varying/summary.csv")["seeds"].tolist() == [30]
