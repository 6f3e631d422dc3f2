"""What the report says about errors, effects, interactions, several objectives, a baseline and a warm start."""

import json
import re

import numpy as np
import pytest

import boxwise as bw
from tests.report.test_report import LINE, along_a_line, filled, trace

ERROR = "RuntimeError: " + "the first line is long. " * 30 + "\n  and the <b>cause</b> is on the last"


def sampled_study(function, count=50, noise=0.0, names="abc"):
    rng = np.random.default_rng(0)
    rows = rng.random((count, len(names))).tolist()
    results = [(dict(zip(names, row, strict=True)), function(*row) + rng.normal(0, noise), 1.0) for row in rows]
    return filled({name: bw.Float(0, 1) for name in names}, results)


def trade_off(objectives=2, count=30, **settings):
    """Accuracy and latency both rise with size. Memory and energy depend on waste."""
    names = {"accuracy": "maximize", "latency": "minimize", "memory": "minimize", "energy": "minimize"}
    names = dict(list(names.items())[:objectives])
    study = bw.Study({"size": bw.Float(0, 1), "waste": bw.Float(0, 1)}, objectives=names, seed=0, **settings)
    for size, waste in np.random.default_rng(0).random((count, 2)).tolist():
        values = [size**0.5, 1 + 9 * size + 3 * waste, 5 - waste, (waste - 0.5) ** 2]
        study.add({"size": size, "waste": waste}, dict(zip(names, values, strict=False)), cost=1 + size)
    return study


def test_when_every_trial_failed_it_says_so_and_shows_the_whole_error(words):
    study = bw.Study(LINE, seed=0)
    for error in (ERROR, "out of memory", ERROR):
        study.fail(study.ask(), 1, error=error)
    text = words(study)
    assert "No result: 3 trials failed" in text
    assert "too early" not in text.lower()
    assert f"{' '.join(ERROR.split())} Trials 0 2 1 \N{MULTIPLICATION SIGN} out of memory" in text
    assert text.index("out of memory") < text.index("Workers")


def test_without_an_eligible_result_it_shows_the_nearest(words):
    study = bw.Study(LINE, constraints=["memory<=300"])
    for x, memory in ((0.25, 900), (0.75, 310)):
        study.add({"x": x}, x, cost=1, outcomes={"memory": memory})
    assert "Nearest 0.75 in trial 1, where memory is over by 10 x=0.75" in words(study)


def test_a_parameter_without_an_effect_has_no_best_value(words):
    text = words(sampled_study(lambda a, b, c: (a - 0.3) ** 2, noise=0.02))
    assert float(re.search(r"a best near (\S+)", text)[1]) == pytest.approx(0.3, abs=0.06)
    assert "b no clear effect" in text
    assert "c no clear effect" in text
    noise = words(sampled_study(lambda a, b, c: 0.0, noise=1.0))
    assert "no parameter has a clear effect" in noise
    assert "best near" not in noise


def test_an_interaction_is_drawn_and_told_from_effects_that_add_up(words):
    study = sampled_study(lambda a, b, c: (a - 0.5) * (c - 0.5) + b / 4)
    surface = study.figures()["interaction:a:c"].data[0]
    truth = np.outer(np.array(surface.y) - 0.5, np.array(surface.x) - 0.5)
    assert np.array(surface.z) - np.mean(surface.z) == pytest.approx(truth - truth.mean(), abs=0.05)
    assert "the strongest interaction is between a and c" in words(study)
    assert "no clear interaction among" in words(sampled_study(lambda a, b, c: 4 * (a - 0.3) ** 2 + np.sin(3 * b) + c))


def test_parallel_coordinates_place_each_kind_of_value():
    space = {"kind": bw.Choice(["on", "off"]), "rate": bw.Float(1e-4, 1, log=True, when={"kind": "on"})}
    results = [
        ({"kind": "on", "rate": 0.01}, 1.0, 4.0),
        ({"kind": "off"}, 3.0, 2.0),
        ({"kind": "on", "rate": 1}, 2.0, 3),
    ]
    figures = filled(space, results).figures()
    drawn = figures["parallel"]
    assert drawn.layout.xaxis.ticktext == ("kind", "rate", "value", "cost")
    assert {line.type for line in drawn.data} == {"scatter"}  # no WebGL
    lines = {line.customdata[0]: line.y[:4] for line in drawn.data}
    assert lines == {0: (0.25, 0.5, 0, 1), 1: (0.75, -0.1, 1, 0), 2: (0.25, 1, 0.5, 0.5)}


def test_a_parameter_is_not_paired_with_the_one_that_switches_it_on():
    space = {"kind": bw.Choice(["on", "off"]), "x": bw.Float(0, 1), "y": bw.Float(0, 1, when={"kind": "on"})}
    rows = np.random.default_rng(0).random((16, 2)).tolist()
    results = [({"kind": "on", "x": x, "y": y}, x + y, 1) for x, y in rows] + [({"kind": "off", "x": 0.5}, 3.0, 1)]
    pairs = {name for name in filled(space, results).figures() if name.startswith("interaction")}
    assert pairs == {"interaction:kind:x", "interaction:x:y"}


@pytest.mark.parametrize(("objectives", "pairs"), [(2, 1), (4, 6)])
def test_the_front_of_several_objectives_is_drawn(objectives, pairs, words):
    study = trade_off(objectives)
    figures, text = study.figures(), words(study)
    scores = np.array([list(trial.values.values()) for trial in study.trials]) * [1, -1, -1, -1][:objectives]
    expected = {n for n, one in enumerate(scores) if not ((scores >= one).all(1) & (scores > one).any(1)).any()}
    front = trace(figures["pareto"], "front")
    assert set(front.customdata) == expected
    assert list(front.x) == [study.trials[number].values["latency"] for number in front.customdata]
    assert list(front.y) == [study.trials[number].values["accuracy"] for number in front.customdata]
    assert sum(name.startswith("pareto") for name in figures) == pairs
    assert f"Pareto front: {len(expected)} trials" in text
    assert f"Compromise trial {study.best.number} " in text
    assert not re.search("Highest|nearly as good|Best result against", text)
    latency, _ = figures["effect:size:latency"].select_traces({"mode": "lines"})
    assert np.polyfit(latency.x, latency.y, 1)[0] == pytest.approx(9, rel=0.1)


def test_the_front_is_compared_with_the_baseline_and_its_hypervolume_is_drawn(words):
    objectives, thresholds = {"a": "minimize", "b": "minimize"}, {"a": 10, "b": 10}
    study = bw.Study(LINE, objectives=objectives, thresholds=thresholds, baseline={"x": 0.5}, seed=0)
    for a, b in ((6, 6), (5, 4), (2, 8), (9, 9), (8, 7), (7, 900)):
        study.tell(study.ask(), {"a": a, "b": b}, cost=2)
    figures, text = study.figures(), words(study)
    assert "One of them is at least as good as the baseline in every objective" in text
    assert "no other beats" not in text  # the summary's list of the front
    assert trace(figures["pareto"], "baseline").customdata == (0,)
    others = trace(figures["pareto"], "trial")
    assert dict(zip(others.customdata, others.marker.symbol, strict=True))[5] == "triangle-right"
    line = trace(figures["progress"], "so far")
    assert line.x[:4] == (2, 4, 6, 8)
    assert line.y[:4] == pytest.approx([16 / 36, 30 / 36, 1, 1])
    assert "90% of its present hypervolume after 6 of the 12 spent" in text


def test_predictions_keep_to_the_formulas_of_a_mixture(words):
    rows = np.random.default_rng(0).dirichlet([1, 1, 1], 20).tolist()
    results = [(dict(zip("abc", row, strict=True)), row[0] + 2 * row[1], 1.0) for row in rows]
    study = filled({name: bw.Float(0, 1) for name in "abc"}, results, where="a + b + c == 1")
    surface = study.figures()["interaction:a:b"].data[0]
    (a, b), drawn = np.meshgrid(surface.x, surface.y), np.array(surface.z, dtype=float)
    assert (np.isnan(drawn) == (a + b > 1)).all()
    assert np.nanmax(np.abs(drawn - a - 2 * b)) < 0.05
    assert "Where a + b + c == 1" in words(study)


def test_several_objectives_without_a_front_are_drawn(words):
    assert "No result yet" in words(trade_off(count=0))
    study = trade_off(count=9, thresholds={"latency": 0.5})
    study.fail(study.ask(), 1, error="crashed")
    assert "No eligible result yet" in words(study)
    assert study.figures()["pareto"].layout.shapes[0].x0 == 0.5


def test_the_baseline_is_drawn_with_the_gain_over_it(words):
    study = bw.Study(LINE, baseline={"x": 0.9}, seed=0)
    for value in (0.75, 0.5, 0.6):
        study.tell(study.ask(), value, cost=1, stderr=0.01)
    text = words(study)
    assert "0.5 Baseline: 0.75 in trial 0; the best is 0.25 better (33%), which is more than the noise." in text
    assert re.search(r"Baseline trial 0 . copy value 0.5 0.75 cost 1 1 x \S+ 0.9 ", text)
    assert [shape.y0 for shape in study.figures()["progress"].layout.shapes if shape.name == "baseline"] == [0.75]


def test_a_baseline_outside_the_space_is_drawn():
    space = {"rate": bw.Float(1e-3, 1, log=True), "depth": bw.Int(1, 9), "size": bw.Ordinal([1, 2, 4])}
    study = bw.Study(space, baseline={"rate": 0, "depth": None, "size": "auto"}, seed=0)
    for number in range(9):
        study.tell(study.ask(), 1.0 + number, cost=1)
    assert trace(study.figures()["parallel"], "best").customdata[0] == 0


def test_a_repeated_long_text_is_stored_once(tmp_path):
    study = along_a_line([1.0])
    for _ in range(20):
        study.fail(study.ask(), 1, error=ERROR)
    data = re.search(r'id="data">(.*?)</script>', study.report(tmp_path / "r.html").read_text(encoding="utf-8"))[1]
    assert [column["texts"] for column in json.loads(data)["columns"] if column["title"] == "error"] == [[ERROR]]


def test_a_warm_start_shows_its_trust_in_each_earlier_study_and_no_folder(tmp_path, words):
    xs = np.linspace(0, 1, 15).tolist()
    for name, sign in (("alike.db", 1), ("opposite.db", -1)):
        filled(LINE, [({"x": x}, sign * (x - 0.3) ** 2, 1) for x in xs], storage=tmp_path / name).close()
    warm_start = [tmp_path / "opposite.db", tmp_path / "alike.db"]
    study = filled(LINE, [({"x": x}, (x - 0.3) ** 2, 1) for x in xs[::2]], warm_start=warm_start)
    drawn = study.figures()["warm_start"]
    assert drawn.layout.yaxis.ticktext == ("alike.db ", "opposite.db ")
    assert drawn.data[0].x == tuple(earlier.trust for earlier in study.earlier_studies[::-1])
    assert "started from 2 earlier studies: 1 reversed, 1 trusted" in words(study)
    assert tmp_path.name not in (tmp_path / "words.html").read_text(encoding="utf-8")
