"""Several objectives: settings, results, the front and picking from it."""

import math

import numpy as np
import pytest

import boxwise as bw
from tests.problems import LINE

GOALS = {"accuracy": "maximize", "latency": "minimize"}
ROWS = [(0.80, 5), (0.78, 9), (0.91, 12), (0.93, 40), (0.91, 12), (0.93, 41)]


def filled(**settings):
    study = bw.Study(LINE, **{"objectives": GOALS, "seed": 0} | settings)
    for number, (accuracy, latency) in enumerate(ROWS):
        study.add({"x": number / 10}, {"latency": latency, "accuracy": accuracy, "memory": 10 - number}, cost=1)
    return study


def front(study):
    return [trial.number for trial in study.best_trials]


def test_the_front_keeps_ties_and_drops_what_is_matched_in_one_objective_and_beaten_in_another():
    study = filled()
    assert front(study) == [3, 2, 4, 0]
    assert study.trials[0].values == {"accuracy": 0.8, "latency": 5}
    assert "values={'accuracy': 0.8, 'latency': 5.0}" in repr(study.trials[0])


@pytest.mark.parametrize(
    ("settings", "numbers"),
    [
        ({"constraints": "memory<=6"}, [5, 4]),
        ({"constraints": ["accuracy>=0.9", "latency<=20"]}, [2, 4]),
        ({"thresholds": {"latency": 12}}, [2, 4, 0]),
        ({"thresholds": {"accuracy": 0.99}}, []),
        ({"objectives": {"accuracy": "maximize"}}, [3, 5]),
        ({"objectives": GOALS | {"memory": "minimize"}}, [3, 5, 4, 0, 1]),
    ],
)
def test_the_front_follows_the_settings_whenever_they_are_given(settings, numbers):
    later = filled()
    later.configure(**settings)
    assert front(filled(**settings)) == front(later) == numbers


def test_picking_by_weights_and_limits():
    study = filled()
    assert study.best.number == study.pick().number == 2
    assert study.pick(weights={"accuracy": 10, "latency": 1}).number == 3
    assert study.pick(weights={"latency": 1}).number == 0
    assert study.pick(limits="latency<=100").number == 3
    assert study.pick(limits=["accuracy>=0.7"]).number == 0
    assert study.pick(limits="memory<=5").number == 5  # it is dominated only by results that break the limit
    assert study.pick(limits="latency<=1") is None


@pytest.mark.parametrize(
    "result",
    [
        {"accuracy": 0.9, "latency": 3},
        (0.9, 3),
        np.array([0.9, 3]),
        bw.Result({"accuracy": 0.9, "latency": 3}),
        bw.Result(0.9, outcomes={"latency": 3}),
    ],
)
def test_each_form_of_a_result_is_accepted(result):
    study = bw.Study(LINE, objectives=GOALS).optimize(lambda params: result, n_trials=1, progress=False)
    study.tell(study.ask(), result)
    study.add({"x": 0.5}, result)
    assert [trial.values for trial in study.best_trials] == [{"accuracy": 0.9, "latency": 3}] * 3


@pytest.mark.parametrize("bad", [None, math.nan, math.inf, -math.inf])
def test_any_objective_without_a_number_fails_the_trial_and_the_others_are_kept(bad):
    study = bw.Study(LINE, objectives=GOALS)
    told = study.tell(study.ask(), {"accuracy": 0.9, "latency": bad}, cost=1)
    added = study.add({"x": 0.5}, {"accuracy": bad, "latency": 3}, cost=1)
    assert (told.state, told.values["accuracy"], added.state, added.values["latency"]) == ("failed", 0.9, "failed", 3)
    assert front(study) == []
    assert study.correct(told, {"latency": 4}).values == {"accuracy": 0.9, "latency": 4}
    assert study.trials[0].outcomes == {"latency": 4}
    assert front(study) == [0]


def test_a_missing_objective_is_named_and_what_was_told_is_kept():
    study = bw.Study(LINE, objectives=GOALS)
    trial = study.ask()
    with pytest.raises(bw.InputError, match=r"'acuracy': 0.9.*with no 'accuracy'"):
        study.tell(trial, {"acuracy": 0.9, "latency": 3}, cost=1)
    with pytest.raises(bw.InputError, match="has no 'latency', but has latancy"):
        study.tell(trial, {"accuracy": 0.9, "latancy": 3}, cost=1)
    with pytest.raises(bw.InputError, match="with no 'latency'"):
        study.add({"x": 0.5}, 0.9)
    assert ([trial.value for trial in study.trials], study.best, front(study)) == ([0.9], None, [])


def test_an_objective_may_come_at_one_step_only():
    study = bw.Study(LINE, objectives=GOALS, steps=3)
    trial = study.tell(study.ask(), [{"accuracy": 0.5, "latency": 7}, {"accuracy": 0.6}], cost=2, reached=2)
    assert front(study) == []
    study.tell(trial.number, [{"accuracy": 0.7}], cost=1, reached=3)
    assert [(one.curve, one.values) for one in study.best_trials] == [
        ((0.5, 0.6, 0.7), {"accuracy": 0.7, "latency": 7})
    ]


def test_a_stored_study_reopens_with_its_objectives_in_any_order(tmp_path):
    filled(storage=tmp_path / "a.db", thresholds={"latency": 20}).close()
    for settings in ({}, {"objectives": dict(reversed(GOALS.items()))}):
        with bw.Study(LINE, storage=tmp_path / "a.db", **settings) as study:
            assert (list(study.objectives.items()), front(study)) == (list(GOALS.items()), [2, 4, 0])
    with pytest.raises(bw.InputError, match="direction is maximize"):
        bw.load(tmp_path / "a.db", objectives={"accuracy": "minimize", "latency": "minimize"})
    with pytest.raises(bw.InputError, match="stored results are for 'accuracy'"):
        bw.load(tmp_path / "a.db", objectives={"recall": "maximize", "latency": "minimize"})


def test_trials_move_between_studies_that_list_the_objectives_in_another_order():
    study = bw.Study(LINE, objectives=dict(reversed(GOALS.items())))
    study.add_trials(filled().trials)
    assert [trial.values for trial in study.trials] == [trial.values for trial in filled().trials]


def test_a_price_for_one_objective_is_not_taken_for_a_share_of_the_hypervolume():
    study = filled(objectives={"accuracy": "maximize"}, min_gain_per_cost=0.5)
    with pytest.raises(bw.InputError, match="share of the hypervolume"):
        study.configure(objectives=GOALS)
    study.configure(objectives=GOALS, min_gain_per_cost=0.001)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bw.Study(LINE, objectives=["a", "b"]), "give a direction for each name"),
        (lambda: bw.Study(LINE, objectives={"a": "minimise"}), "did you mean 'minimize'"),
        (lambda: bw.Study(LINE, objectives=dict.fromkeys("abcde", "minimize")), "at most 4"),
        (lambda: bw.Study(LINE, objectives=GOALS, direction="minimize"), "with no direction"),
        (lambda: bw.Study(LINE, objectives=GOALS, metric="loss"), "leave metric out"),
        (lambda: bw.Study(LINE, objectives=GOALS, thresholds={"latancy": 1}), "did you mean 'latency'"),
        (lambda: bw.Study(LINE, objectives=GOALS, thresholds={"latency": math.nan}), "finite number"),
        (lambda: bw.Study(LINE, thresholds={"value": 1}), "two or more objectives"),
        (lambda: bw.Study(LINE).add({"x": 0}, {"a": 1, "b": 2}), "give the study objectives="),
        (lambda: filled().pick(weights={"latancy": 1}), "did you mean 'latency'"),
        (lambda: filled().pick(weights={"latency": -1}), ">= 0"),
        (lambda: filled().pick(weights={"latency": 0}), "above 0"),
        (lambda: filled().pick(limits="latancy<=1"), "did you mean 'latency'"),
        (lambda: filled().pick(limits={"latency": 1}), "latency<=20"),
    ],
)
def test_a_mistake_gets_a_remedy(call, message):
    with pytest.raises(bw.InputError, match=message):
        call()


def test_a_threshold_does_not_outlive_its_direction():
    objectives = {"a": "maximize", "b": "minimize"}
    study = bw.Study({"x": bw.Float(0, 1)}, objectives=objectives, thresholds={"a": 0, "b": 5})
    study.add({"x": 0.5}, (1, 2))
    study.configure(objectives=objectives | {"b": "maximize"})
    assert (study.history.settings.thresholds, len(study.best_trials)) == ({"a": 0}, 1)


def test_a_tuple_of_the_wrong_length_is_explained():
    study = bw.Study({"x": bw.Float(0, 1)}, objectives={"a": "maximize", "b": "minimize"})
    with pytest.raises(bw.InputError, match="the study has 2 objectives; report every objective by name"):
        study.tell(study.ask(), (1, 2, 3))


def test_a_dataframe_has_a_column_for_each_objective():
    study = bw.Study({"x": bw.Float(0, 1)}, objectives={"accuracy": "maximize", "latency": "minimize"})
    study.tell(study.ask(), {"accuracy": 0.9, "latency": 12.5}, cost=1, outcomes={"memory": 3})
    study.ask()
    results = study.to_dataframe().filter(regex="value|outcome")
    assert results.loc[0].to_dict() == {"values.accuracy": 0.9, "values.latency": 12.5, "outcomes.memory": 3}
    assert results.loc[1].isna().all()
