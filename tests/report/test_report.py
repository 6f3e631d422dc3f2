import json
import math
import re
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import boxwise as bw
from boxwise.errors import InputError
from boxwise.history.trials import State, Trial
from boxwise.report.axes import value_scale

LINE = {"x": bw.Float(0, 1)}
MARKUP = '</script><img src=x onerror="window.hit=1"><b>%{y}$a$&amp;'


def filled(space, results, **settings):
    """A study of these (params, value, cost)."""
    study = bw.Study(space, seed=0, **settings)
    study.add_trials(Trial(0, params, State.COMPLETE, value, cost) for params, value, cost in results)
    return study


def along_a_line(values, costs=None, **settings):
    xs = np.random.default_rng(0).random(len(values)).tolist()
    return filled(LINE, zip(({"x": x} for x in xs), values, costs or [1.0] * len(values), strict=True), **settings)


def bowl(count, **settings):
    """The value depends on a alone, and the cost on b alone."""
    rows = np.random.default_rng(0).random((count, 3)).tolist()
    space = {name: bw.Float(0, 1) for name in "abc"}
    results = [({"a": a, "b": b, "c": c}, 1 + (a - 0.3) ** 2, math.exp(3 * b)) for a, b, c in rows]
    return filled(space, results, **settings)


def marked_up():
    """Markup in every place that takes text, and trials of every kind."""
    space = {MARKUP: bw.Float(0, 1), "kind": bw.Choice([MARKUP, "<i>", None, (1, 2)])}
    study = bw.Study(space, seed=0, name=MARKUP, metric="<u>m</u>", min_gain_per_cost=1e-12)
    for number in range(24):
        trial = study.ask(owner=MARKUP if number % 2 else "<i>w</i>")
        x = trial.params[MARKUP]
        if number == 3:
            study.fail(trial, 1, error=MARKUP)
        elif number == 5:
            study.abandon(trial)
        elif number < 23:
            value = 1e50 if number == 7 else math.sin(9 * x) + number % 3
            study.tell(trial, value, 1 + x, constraints={MARKUP: number % 6 - 4}, notes={MARKUP: MARKUP})
    return study


def search(study, count):
    for _ in range(count):
        if trial := study.ask():
            study.tell(trial, math.sin(9 * trial.params["x"]) + trial.params["x"], cost=1 + trial.params["x"])
    return study


def trace(figure, name):
    [found] = figure.select_traces({"name": name})
    return found


@pytest.fixture
def clock(monkeypatch):
    """Sets the time that the study logs."""
    now = [1e9]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return lambda seconds: now.__setitem__(0, 1e9 + seconds)


def test_it_leads_with_the_verdict_and_the_best_result(words):
    study = search(bw.Study(LINE, budget=25, seed=0, metric="loss"), 40)
    top = words(study).partition("Best result against spend")[0]
    assert float(re.search(r"Lowest loss: (\S+)", top)[1]) == pytest.approx(study.best.value, rel=1e-3)
    for part in (f"x {study.best.params['x']}", f"{study.spent:g} of 25", study.stop_reason[1:], study.advice()):
        assert part in top
    assert top.index(study.advice()) < top.index("Best observed")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("count", [10, 1500])
def test_a_last_and_most_expensive_result_is_the_best_everywhere(sign, count, words):
    values = [*(sign * np.random.default_rng(1).random(count)).tolist(), sign * 7.25]
    direction = "maximize" if sign > 0 else "minimize"
    study = along_a_line(values, [1.0] * count + [900.0], direction=direction, model=bw.models.Ensemble(2, 4, 0))
    figures = study.figures()
    line = trace(figures["progress"], "best so far")
    assert (line.x[-1], line.y[-1]) == (count + 900, sign * 7.25)
    assert (trace(figures["front"], "best").x, trace(figures["front"], "best").y) == ((900,), (sign * 7.25,))
    for name in ("progress", "front"):
        assert figures[name].layout.yaxis.range[0] < sign * 7.25 < figures[name].layout.yaxis.range[1]
    assert f"est value: {sign * 7.25}" in words(study)
    assert study.to_dataframe().loc[count, ["value", "cost"]].tolist() == [sign * 7.25, 900]


def test_progress_follows_the_order_of_finishing_and_charges_failures(clock):
    study = bw.Study(LINE, seed=0)
    first, second, third, fourth = study.ask_batch(4)
    clock(1)
    study.tell(third, 5.0, cost=2)
    clock(2)
    study.fail(fourth, cost=10)
    clock(3)
    study.tell(second, 1.0, cost=20, constraints=[1])
    clock(4)
    study.tell(first, 4.0, cost=3)
    figure = study.figures()["progress"]
    assert (trace(figure, "best so far").x, trace(figure, "best so far").y) == ((2, 35, 35), (5, 4, 4))
    assert (trace(figure, "failed").x, trace(figure, "infeasible").x) == ((12,), (32,))


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_the_forecast_is_the_studys_own(direction):
    study = search(bw.Study(LINE, direction=direction, seed=0), 14)
    drawn, sign = trace(study.figures()["progress"], "forecast"), 1 if direction == "maximize" else -1
    assert (drawn.x[0], drawn.y[0]) == pytest.approx((study.spent, study.best.value))
    gain = study.forecasts([x - study.spent for x in drawn.x[1:]])[-1].mean
    assert sign * (drawn.y[-1] - study.best.value) == pytest.approx(gain, rel=1e-3)


def test_the_front_is_every_pareto_optimal_trial():
    values, costs = np.random.default_rng(2).uniform(1, 2, (2, 40)).tolist()
    pairs = list(zip(costs, values, strict=True))
    pareto = sorted((c, v) for c, v in pairs if not any(c2 < c and v2 < v for c2, v2 in pairs))
    front = trace(along_a_line(values, costs).figures()["front"], "front")
    assert list(zip(front.x, front.y, strict=True)) == pareto


def test_the_cheapest_trial_that_is_nearly_as_good_is_named(words):
    values, costs = [1.0, 1.01, 1.02, 1.5, 2, 2, 2, 2, 2], [100.0, 50, 7, 1, 1, 1, 1, 1, 1]
    assert "Trial 2 is nearly as good, at 1.02 against 1, and costs 7 against 100" in words(along_a_line(values, costs))
    tenfold = along_a_line([0.001, 0.01, *values[2:]], costs, model=bw.models.GP(noise=1e-8))
    assert "cheaper trials is 1: it gives 0.01 against 0.001, for 50% less" in words(tenfold)
    assert "No trial costs clearly less than the best" in words(along_a_line(values, [0.0, *costs[1:]]))


def test_a_trial_within_half_a_percent_is_nearly_as_good_after_the_search_has_converged(words):
    values, costs = [0.95, 0.9462, 0.949, 0.9485, 0.948, 0.9475, 0.8], [100.0, 75, 100, 100, 100, 100, 100]
    assert "Trial 1 is nearly as good" in words(along_a_line(values, costs, direction="maximize"))
    offset = along_a_line([1000.0, 1003.0, 1001.0, 1002.0], [100.0, 1, 100, 100])  # the cheap one is the worst
    assert "is nearly as good" not in words(offset)


def test_a_cheaper_trial_that_the_model_recommends_is_nearly_as_good(words):
    xs = np.linspace(0, 1, 40).tolist()
    noise = np.random.default_rng(0).normal(0, 0.05, 40)
    results = [({"x": x}, 2 + (x - 0.2) ** 2 + e, 42.0) for x, e in zip(xs, noise.tolist(), strict=True)]
    study = filled(LINE, [*results, ({"x": 0.6}, 1.8, 100.0)])
    assert study.recommended.cost == 42 < study.best.cost
    assert f"Trial {study.recommended.number} is nearly as good" in words(study)


def test_the_stop_signal_ends_under_its_threshold(words):
    study = search(bw.Study(LINE, min_gain_per_cost=1e-5, seed=0), 200)
    figure = study.figures()["stop_signal"]
    assert study.stop_reason.kind == "gain"
    assert list(trace(figure, "stop signal").x) == [trial.number for trial in study.trials if trial.stop_signal]
    assert trace(figure, "stop").y[0] < figure.layout.shapes[0].y0 == 1e-5 < min(trace(figure, "stop signal").y)
    assert "below your minimum of 1e-5 per unit of cost" in words(study)


def test_without_a_price_the_signal_says_what_it_is(words):
    study = search(bw.Study(LINE, seed=0), 12)
    drawn = trace(study.figures()["stop_signal"], "expected gain over expected cost")
    trial = study.trials[int(drawn.x[0])]
    assert drawn.y[0] == pytest.approx(trial.expected_gain / trial.expected_cost)
    assert "The study has no min_gain_per_cost" in words(study)


def test_effects_match_the_true_functions(words):
    study = bowl(60)
    figures = study.figures()
    value, cost = figures["effect:a"].select_traces({"mode": "lines"})
    assert value.y == pytest.approx(1 + (np.array(value.x) - 0.3) ** 2, abs=0.02)
    assert max(cost.y) < 1.1 * min(cost.y)
    value, cost = figures["effect:b"].select_traces({"mode": "lines"})
    assert np.ptp(value.y) < 0.01
    assert cost.y == pytest.approx(np.exp(3 * np.array(cost.x)), rel=0.05)
    assert re.search(
        r"Changing a moves the value most, by 0\.4\d* within the range tried; b moves the cost most", words(study)
    )


def test_conditional_and_log_parameters_are_drawn_where_they_exist(words):
    space = {"kind": bw.Choice(["on", "off"]), "rate": bw.Float(1e-4, 1, log=True, when={"kind": "on"})}
    rates = np.geomspace(1e-4, 1, 9).tolist()
    results = [({"kind": "on", "rate": rate}, (math.log10(rate) + 2) ** 2, 1.0) for rate in rates]
    study = filled(space, [*results, ({"kind": "off"}, 3.0, 1.0)])
    panel = study.figures()["effect:rate"]
    assert panel.layout.xaxis.type == "log"
    assert [x for dots in panel.select_traces({"mode": "markers"}) for x in dots.x] == rates
    assert "best near 0.01, when kind is on" in words(study)


def test_a_pools_price_column_does_not_hide_what_drives_the_cost(words):
    rows = [{"ligand": f"L{n}", "heat": heat, "price": 2.0**n} for n in range(5) for heat in (20, 60, 100)]
    study = filled(bw.Pool(rows), [(row, row["heat"], None) for row in rows], cost="price", direction="maximize")
    assert re.search(
        r"Changing heat moves the value most, by \S+ within the range tried; ligand moves the cost most", words(study)
    )
    assert study.to_dataframe()["row"].tolist() == list(range(15))


def test_predictions_are_of_results_that_the_model_has_not_seen(words):
    def agreement(study):
        return float(re.search(r"rank correlation of (-?[\d.]+)", words(study))[1])

    noise = np.random.default_rng(0).normal(size=60).tolist()
    interpolator = bw.models.GP(noise=1e-8, lengthscale=0.01)  # it fits any data exactly
    assert agreement(along_a_line(noise, model=interpolator)) < 0.4
    assert agreement(bowl(60)) > 0.95


def test_curves_show_pauses_and_paused_runs_inform_the_effects(words):
    study = bw.Study(LINE, steps=16, budget=90, seed=0)
    while trial := study.ask():
        steps = range(trial.step + 1, trial.until + 1)
        study.tell(trial, [1 / step + (trial.params["x"] - 0.3) ** 2 for step in steps], cost=[1] * len(steps))
    figures, paused = study.figures(), [trial for trial in study.trials if trial.state == "paused"]
    assert trace(figures["curves"], "best").y[:16] == pytest.approx(study.best.curve)
    assert sorted(trace(figures["curves"], "left paused").x) == sorted(len(trial.curve) for trial in paused) != []
    assert sum(len(bars.x) for bars in figures["timeline"].data) == sum(len(trial.spells) for trial in study.trials)
    assert trace(figures["progress"], "best so far").x[-1] == study.spent
    assert set(trace(figures["parallel"], "paused").customdata) - {None} == {trial.number for trial in paused}
    assert float(re.search(r"best with x near ([\d.]+\d)", words(study))[1]) == pytest.approx(0.3, abs=0.12)


def test_the_timeline_has_a_lane_for_each_worker_and_skips_a_night(clock, words):
    study = bw.Study(LINE, seed=0)
    one, other = study.ask(owner="gpu-0"), study.ask(owner="gpu-1")
    clock(40)
    study.tell(one, 1.0, cost=1)
    clock(100)
    study.fail(other, cost=1)
    clock(50_000)
    late = study.ask(owner="gpu-0")
    clock(50_060)
    study.tell(late, 2.0, cost=1)
    figure = study.figures()["timeline"]
    assert [text.strip() for text in figure.layout.yaxis.ticktext] == ["gpu-0", "gpu-1"]
    assert (trace(figure, "complete").x, trace(figure, "complete").y) == ((40, 60), (0, 0))
    assert (trace(figure, "failed").x, trace(figure, "failed").y) == ((100,), (1,))
    assert 100 < trace(figure, "complete").base[1] < 110
    assert "up to 2 trials ran at once" in words(study)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("tail", [[1e50], [1e50] * 30, [1e308, 1e30], [9.0, 40.0, 300.0]])
def test_a_bad_tail_does_not_flatten_the_axis(sign, tail):
    usual = np.linspace(1, 2, 20)
    scale = value_scale(-sign * np.append(usual, tail), sign)
    assert sorted([-sign * scale.low, -sign * scale.high]) == [1, 2]


@pytest.mark.parametrize(
    ("values", "costs"),
    [
        ([], []),
        ([0.0], [0.0]),
        ([3.0] * 10, [0.0] * 10),
        ([0.0] * 9 + [1.0], [None] * 10),
        ([1.7e308, -1e300, *range(8)], [1e-12, 1e12, 0.0, *range(1, 8)]),
        ([1.0] * 5 + [1e50] * 5, [*range(10)]),
        ([10.0**-power for power in range(0, 320, 32)], [*range(10)]),
        ([1e9 + 1e-3 * n for n in range(10)], [*range(10)]),
        ([None] * 10, [*range(10)]),
    ],
)
@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_odd_results_give_valid_axes(values, costs, direction, tmp_path):
    values = [value and -value for value in values] if direction == "maximize" else values
    study = along_a_line(values, costs or None, direction=direction)
    page = study.report(tmp_path / "odd.html").read_text(encoding="utf-8")
    figures = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["figures"]
    assert bool(figures) == (study.best is not None)
    for axis in (axis for figure in figures for name, axis in figure["layout"].items() if "axis" in name):
        assert axis["range"][0] != axis["range"][1]
    assert not re.search(r"\b(nan|inf)\b", page[page.index("<main>") : page.index("</main>")])


def test_a_study_whose_space_changed_is_drawn(words):
    space = {"x": bw.Float(0, 10), "kind": bw.Choice(["a", "b", "c"]), "size": bw.Ordinal([1, 2, 4])}
    study = filled(space, [({"x": n, "kind": "abc"[n % 3], "size": 2 ** (n // 4)}, n, 1 + n) for n in range(11)])
    study.reshape({"x": bw.Float(2, 6), "kind": bw.Choice(["b", "c"]), "size": bw.Ordinal([2, 4, 8])})
    assert study.figures()["effect:kind"].layout.xaxis.ticktext == ("b", "c")
    assert "Changing x moves" in words(study)


def test_the_frame_keeps_types_and_every_name():
    space = {"cost": bw.Int(1, 9), "params.cost": bw.Choice(["a", (1, 2)]), "x": bw.Float(0, 1, when={"cost": 2})}
    study = bw.Study(space)
    assert study.to_dataframe().empty
    study.add({"cost": 2, "params.cost": (1, 2), "x": 0.5}, 0.25, 7, constraints={"size": 1}, notes={"by": "me"})
    study.add({"cost": 3, "params.cost": "a"}, None, 8)
    frame = study.to_dataframe()
    assert frame["state"].tolist() == ["complete", "failed"]
    assert (frame["cost"].tolist(), frame["params.params.cost"].tolist()) == ([7, 8], [2, 3])
    assert frame["params.cost"].tolist() == [(1, 2), "a"]
    assert frame.loc[0, ["value", "x", "constraints.size", "feasible"]].tolist() == [0.25, 0.5, 1, False]
    assert frame.loc[1, ["value", "x"]].isna().all()
    assert abs(frame.loc[0, "finished"] - pd.Timestamp.now("UTC")) < pd.Timedelta("1h")
    frame.loc[0, "notes"]["by"] = "you"
    assert study.trials[0].notes == {"by": "me"}


def test_markup_stays_text(tmp_path, words):
    study = marked_up()
    page = study.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<img src=x" not in page
    assert MARKUP in words(study)
    for figure in study.figures().values():
        assert not re.search(r"<(?!/?b>|br>)|%\{|\$", json.dumps(figure.to_dict()))


def test_no_password_is_shown(tmp_path):
    study, url = along_a_line([1.0]), "postgresql://me:s3@cr/et@db.invalid/tune"
    study.storage = url
    study.fail(study.ask(), 1, error=f"cannot reach {url}", notes={"dsn": "host=db password=hunter2"})
    page = study.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "cannot reach postgresql://me:***@" in page
    assert not re.search("s3@|cr/et|hunter2", page)


def events(db):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute("SELECT * FROM boxwise_events").fetchall()


@pytest.mark.parametrize("name", ["tune.db", "tune.html"])
@pytest.mark.parametrize("output", ["{}", "./{}-wal", "link.html", "twin.html", "other.html"])
def test_a_database_is_never_overwritten(boxwise, tmp_path, name, output):
    along_a_line([1.0], storage=name).close()
    (tmp_path / "link.html").symlink_to(name)
    (tmp_path / "twin.html").hardlink_to(name)
    shutil.copy(name, "other.html")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, _, errors = boxwise("report", name, "-o", output.format(name))
    assert code == 2
    assert re.search("is a database|ends in .html", errors)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_only_a_report_is_replaced(tmp_path):
    (path := tmp_path / "report.html").write_text("<h1>My thesis</h1>")
    with pytest.raises(InputError, match="not a boxwise report"):
        bw.Study(LINE).report(path)
    assert path.read_text() == "<h1>My thesis</h1>"


def test_a_bad_path_is_named(tmp_path):
    for path, problem in ((tmp_path, "is a folder"), (tmp_path / "no" / "r.html", "there is no folder")):
        with pytest.raises(InputError, match=problem):
            bw.Study(LINE).report(path)


def test_a_failed_write_leaves_the_old_report(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    path = bw.Study(LINE).report(tmp_path / "report.html")
    before = path.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        along_a_line([1.0]).report(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_the_command_reads_a_study_without_its_code_and_changes_nothing(boxwise, db, tmp_path):
    search(bw.Study(LINE, storage=db, name="mine", cost=lambda params: 1 + params["x"], seed=0), 10).close()
    bw.Study(LINE, storage=db, name="other").close()
    before = events(db)
    assert boxwise("report", db, "--name", "mine") == (0, "Wrote report.html\n", "")
    assert "<title>tune.db \N{MIDDLE DOT} mine</title>" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert events(db) == before


def test_a_report_does_not_change_the_search(tmp_path):
    plain, reported = (search(bw.Study(LINE, seed=0, budget=99), 10) for _ in range(2))
    reported.report(tmp_path / "report.html")
    assert [trial.params for trial in search(plain, 4).trials] == [trial.params for trial in search(reported, 4).trials]
