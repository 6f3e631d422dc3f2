"""Today's settings: they run first, once and as given, the search leans towards them, and the gain is judged fairly."""

import json
import math

import numpy as np
import pytest

import boxwise as bw
from boxwise.models.gp.baseline_mean import BaselineMean
from boxwise.models.gp.means import QuadraticMean

SPACE = {
    "l2": bw.Float(1e-3, 10, log=True),
    "depth": bw.Int(2, 12),
    "loss": bw.Choice(["l1", "l2"]),
    "rate": bw.Float(0, 1),
}
TODAY = {"l2": 0, "depth": None, "loss": "huber", "rate": 0.123456789}
CUBE = {name: bw.Float(0, 1) for name in "abcd"}


def drive(study, objective, count):
    for _ in range(count):
        trial = study.ask()
        study.tell(trial, objective(trial.params), cost=1)
    return study


def test_it_runs_first_as_given_and_can_be_the_best(tmp_path):
    with bw.Study(SPACE, baseline=TODAY, seed=0, storage=tmp_path / "a.db") as study:
        drive(study, lambda p: 0.0 if p == TODAY else 1 + p["rate"], 6)
        assert (study.best.number, study.best.origin, repr(study.best.params)) == (0, "baseline", repr(TODAY))
        assert all(study.history.space.contains(trial.params) for trial in study.trials[1:])
        assert "0 in trial 0; nothing has beaten it" in study.summary()
        assert json.loads(json.dumps(study.status()))["baseline"]["gain"] == 0
        study.report(tmp_path / "a.html")


def test_it_runs_once_among_workers_and_after_a_restart(tmp_path):
    with bw.Study(SPACE, baseline=TODAY, storage=tmp_path / "a.db") as one, bw.load(tmp_path / "a.db") as other:
        one.enqueue({"rate": 0.5})
        assert [other.ask().origin, one.ask().origin, other.ask().origin] == ["baseline", "enqueued", "design"]
        one.abandon(0)
        assert one.tell(one.ask(), 1.0).params == TODAY
    with bw.Study(SPACE, baseline=TODAY, storage=tmp_path / "a.db") as study:
        assert study.ask().origin != "baseline"
        study.configure(baseline=TODAY | {"depth": -1})
        assert study.ask().params["depth"] == -1


def test_a_failed_baseline_is_not_run_again():
    study = bw.Study(SPACE, baseline=TODAY)
    study.fail(study.ask())
    assert study.ask().origin == "design"
    assert str(study.baseline) == "trial 0 failed, so there is nothing to compare with"


def test_an_added_result_counts_as_its_run():
    study = bw.Study(SPACE, baseline=TODAY)
    study.add(TODAY, 0.5)
    assert (study.ask().origin, study.baseline.value) == ("design", 0.5)


def test_missing_values_are_defaults_even_outside_the_range():
    space = SPACE | {
        "l2": bw.Float(1e-3, 10, log=True, default=0),
        "delta": bw.Float(0, 1, when={"loss": "l1"}),
        "eps": bw.Float(0, 1, when={"loss": "l2"}),
    }
    trial = bw.Study(space, baseline={"loss": "l1"}).ask()
    assert trial.params == {"l2": 0.0, "depth": 7, "loss": "l1", "rate": 0.5, "delta": 0.5}


def test_models_place_no_limit_at_the_top_and_zero_at_the_bottom():
    for depth in (None, -1):
        study = bw.Study(SPACE, baseline=TODAY | {"depth": depth})
        study.ask()
        with study.context() as context:
            assert context.observations.baseline[:2] == pytest.approx([0, 1], abs=1e-5)


def test_it_stays_eligible_when_the_space_is_narrowed_or_extended():
    study = drive(bw.Study(CUBE, baseline=dict.fromkeys(CUBE, 0.1), seed=0), lambda p: abs(p["a"] - 0.1), 3)
    study.reshape(CUBE | {"a": bw.Float(0.5, 1), "e": bw.Int(1, 5, default=1)})
    assert (study.best.number, study.baseline.params["e"]) == (0, 1)
    assert study.ask().origin != "baseline"


def test_with_steps_it_runs_to_its_end():
    study = bw.Study({"n": bw.Int(2, 9)}, baseline={"n": 20}, steps=lambda p: p["n"], budget=100)
    trial = study.ask()
    assert trial.until == 20
    study.tell(trial, [9.0, 9.0], cost=2, reached=2)
    trial = study.ask()
    assert (trial.number, trial.step, trial.until, trial.expected_cost) == (0, 2, 20, 18)
    study.tell(trial, [9.0], cost=1, reached=3)
    assert study.extend(0, resume=False).until == 20


def test_in_a_pool_it_is_a_row_or_a_complete_other_point():
    pool = bw.Pool([{"a": a, "b": b} for a in range(4) for b in "uv"])
    assert bw.Study(pool, baseline={"a": 2, "b": "v"}).ask().row == 5
    study = drive(bw.Study(pool, baseline={"a": 7, "b": "w"}, seed=0), lambda p: -p["a"], 5)
    assert (study.best.params, study.best.row) == ({"a": 7, "b": "w"}, None)
    with pytest.raises(bw.InputError, match="give 'b' too"):
        bw.Study(pool, baseline={"a": 7})


def test_it_respects_fixed_values_batches_and_a_known_cost():
    study = bw.Study(SPACE, baseline=TODAY)
    assert study.ask(fixed={"depth": 3}).origin == "design"
    first, *others = study.ask_batch(3, same=["depth"])
    assert first.params == TODAY
    assert others[0].params["depth"] == others[1].params["depth"]
    study = bw.Study(CUBE, baseline={"a": 50}, cost=lambda p: 1 + p["a"], budget=10)
    assert (study.ask().origin, str(study.baseline)) == ("design", "it has not run yet")


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        ({"dept": 3}, "'dept', which is not a parameter.*depth"),
        ([0.1], "give a dict"),
        ({"rate": math.nan}, "rate=nan"),
        ({"rate": [1, 2]}, "one finite number"),
        ({"loss": print}, "give a name"),
    ],
)
def test_bad_input(baseline, message):
    with pytest.raises(bw.InputError, match=message):
        bw.Study(SPACE, baseline=baseline)


def test_the_first_trials_stay_nearer_to_it_than_to_an_enqueued_point():
    corner, distances = dict.fromkeys(CUBE, 0.1), {}

    def distance(params):
        return math.dist(params.values(), corner.values())

    for kind in ("baseline", "enqueue"):
        studies = [bw.Study(CUBE, seed=seed, baseline=corner if kind == "baseline" else None) for seed in range(3)]
        for study in studies if kind == "enqueue" else ():
            study.enqueue(corner)
        distances[kind] = max(distance(study.ask_batch(2)[1].params) for study in studies)
    assert distances["baseline"] < 0.5 < distances["enqueue"]


@pytest.mark.parametrize(("own", "leans"), [(9.0, True), (-9.0, False)])
def test_the_model_leans_towards_it_until_results_say_otherwise(own, leans):
    rng = np.random.default_rng(0)
    features, layout = rng.random((5, 4)), bw.Study(CUBE).history.space.layout
    data = bw.models.Data(features, np.array([own, 1, 2, 3, 4]), layout)
    leaning = bw.models.Data(features, data.values, layout, baseline=features[0])
    far = 1 - features[:1].round()
    with_it, without = (bw.models.GP().fit(one, None).predict(far).mean[0] for one in (leaning, data))
    assert with_it < without - 0.1 if leans else with_it == pytest.approx(without)


def test_the_gradient_of_the_leaning_mean():
    features, layout = np.random.default_rng(0).random((5, 4)), bw.Study(CUBE).history.space.layout
    data = bw.models.Data(features, np.array([3.5, 1, 2, 3, 4]), layout, baseline=features[0])
    mean = BaselineMean(QuadraticMean(layout), data, features[0])
    differences = [(mean(features + step) - mean(features - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    assert mean.gradient(features) == pytest.approx(np.transpose(differences), abs=1e-6)


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize(("slope", "is_real"), [(0.0, False), (5.0, True)])
def test_a_lucky_gain_is_told_from_a_real_one(direction, slope, is_real):
    rng, sign = np.random.default_rng(1), 1 if direction == "maximize" else -1
    study = bw.Study({"x": bw.Float(0, 1)}, baseline={"x": 0.0}, direction=direction)
    for x in np.linspace(0, 1, 25):
        study.add({"x": x}, 10 + sign * (slope * x + 0.3 * rng.standard_normal()))
    assert study.baseline.gain == pytest.approx(abs(study.best.value - study.trials[0].value))
    assert study.baseline.gain > 0
    assert study.baseline.exceeds_noise is is_real
    assert ("more than the noise" if is_real else "may be noise") in study.summary()


def test_values_that_are_left_out_keep_to_where():
    space = {name: bw.Float(0, 100, step=1) for name in "abc"} | {"base": bw.Choice(["KOH", "DBU"])}
    params = bw.Study(space, where="a + b + c == 100", baseline={"a": 70, "base": "NaH"}).ask().params
    assert (params["a"], params["b"] + params["c"], params["base"]) == (70, 30, "NaH")
    given = {"a": 70, "b": 70, "c": 70, "base": "KOH"}
    assert bw.Study(space, where="a + b + c == 100", baseline=given).ask().params == given
    pool = bw.Pool([{"base": "KOH", "heat": heat} for heat in (10, 20)])
    assert bw.Study(pool, where="heat >= 20", baseline={"base": "KOH"}).ask().row == 1


def test_false_removes_it(tmp_path):
    bw.Study(SPACE, baseline=TODAY, storage=tmp_path / "a.db").close()
    bw.load(tmp_path / "a.db", baseline=False).close()
    with bw.load(tmp_path / "a.db") as study:
        assert (study.baseline, study.ask().origin) == (None, "design")


def test_a_late_baseline_waits_for_a_budget_that_can_pay_for_it():
    study = bw.Study(CUBE, budget=33, seed=0)
    for _ in range(3):
        study.tell(study.ask(), 1.0, cost=10)
    study.configure(baseline={"a": 0.9})
    assert study.ask() is None
    study.configure(budget=60)
    assert study.ask().origin == "baseline"


def test_outside_a_pool_it_needs_its_price():
    pool = bw.Pool([{"heat": 10, "price": 1}, {"heat": 20, "price": 2}], {"heat": bw.Int(10, 20)})
    with pytest.raises(bw.InputError, match="give its 'price' too"):
        bw.Study(pool, cost="price", baseline={"heat": 15}).ask()
    assert bw.Study(pool, cost="price", baseline={"heat": 15, "price": 3}).ask().expected_cost == 3


@pytest.mark.parametrize("later", [False, {"a": 0.9}])
def test_a_former_baseline_outside_the_space_is_no_longer_the_best(later, tmp_path):
    with drive(bw.Study(CUBE, baseline={"a": -1}, storage=tmp_path / "a.db"), lambda params: params["a"], 2) as study:
        assert study.best.number == 0
        study.configure(baseline=later)
        assert study.best.number == 1
    with bw.load(tmp_path / "a.db") as study:
        assert study.best.number == 1
        study.configure(baseline={"a": -1})
        assert study.best.number == 0


def test_a_few_results_do_not_show_that_a_gain_is_real():
    study = bw.Study({"x": bw.Float(0, 1)}, baseline={"x": 1.0})
    verdicts = []
    for x in np.linspace(1, 0, 8):
        study.add({"x": x}, x)
        verdicts.append(study.baseline.exceeds_noise)
    assert verdicts == [None] * 7 + [True]
