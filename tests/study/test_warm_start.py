import math

import numpy as np
import pytest

import boxwise as bw
from boxwise.history.events import WarmStarted
from boxwise.study import warm_start

SPACE = {"x": bw.Float(0, 1), "y": bw.Float(0, 1)}


def bowl(params):
    return (params["x"] - 0.85) ** 2 + (params["y"] - 0.15) ** 2


def recorded(objective=bowl, space=SPACE, count=30, cost=lambda params: 1.0, **settings):
    study = bw.Study(space, policy="sobol", seed=0, **settings)
    for _ in range(count):
        trial = study.ask()
        study.tell(trial, objective(trial.params), cost=cost(trial.params))
    return study


def run(study, objective=bowl, count=8, cost=lambda params: 1.0):
    while len(study.trials) < count and (trial := study.ask()):
        study.tell(trial, objective(trial.params), cost=cost(trial.params))
    return study


@pytest.fixture(scope="module")
def earlier():
    return recorded()


def test_earlier_results_guide_the_search_but_are_never_its_results_best_or_spend(earlier):
    study = bw.Study(SPACE, budget=10, warm_start=earlier, seed=0)
    assert (study.trials, study.best, study.spent) == ([], None, 0)
    run(study, lambda params: bowl(params) + 5, count=4)
    assert bowl(study.trials[0].params) < 0.02
    assert study.best.value >= 5
    assert study.spent == 4


def test_the_scale_and_direction_of_earlier_scores_do_not_matter(earlier):
    other = recorded(lambda params: 7 - 1000 * bowl(params), direction="maximize")
    first, second = (run(bw.Study(SPACE, warm_start=one, seed=0), count=5).trials for one in (earlier, other))
    assert [one.params["x"] for one in first] == pytest.approx([one.params["x"] for one in second], abs=1e-3)


def test_trust_tells_a_good_study_from_an_upside_down_one_and_from_noise(earlier):
    rng = np.random.default_rng(0)
    sources = [earlier, recorded(lambda params: -bowl(params)), recorded(lambda params: rng.random())]
    study = bw.Study(SPACE, warm_start=sources, seed=0)
    assert {one.verdict for one in study.earlier_studies} == {"untested"}
    good, upside_down, noise = run(study, count=14).earlier_studies
    assert (good.verdict, noise.verdict) == ("trusted", "unclear")
    assert upside_down.verdict in ("ignored", "reversed")
    assert abs(noise.weight) < 0.2 < good.weight - upside_down.weight
    assert "study 1, 30 trials: trusted" in study.summary()
    assert study.status()["earlier_studies"][0]["verdict"] == "trusted"


def test_a_misled_study_recovers():
    study = run(bw.Study(SPACE, warm_start=recorded(lambda params: -bowl(params)), seed=0), count=14)
    assert bowl(study.trials[0].params) > 0.5
    assert study.best.value < 0.01
    assert study.earlier_studies[0].verdict == "reversed"


def test_spaces_may_differ_in_ranges_values_and_parameters():
    old = {"x": bw.Float(0.5, 3), "kind": bw.Choice(["gone", "a", "b"]), "dropped": bw.Int(1, 5)}
    source = recorded(lambda params: abs(params["x"] - 0.85) + (params["kind"] != "b"), old, count=60)
    study = bw.Study(SPACE | {"kind": bw.Choice(["a", "b", "new"])}, warm_start=source, seed=0)
    first = study.ask().params
    assert first["kind"] == "b"
    assert first["x"] > 0.6
    assert study.earlier_studies[0].missing == ("y",)
    with study.context() as context:  # it claims nothing about the parameter that it lacks
        mean = context.surrogates.belief.mean  # one point at a time, since the rows of a product round differently
        assert np.ptp([mean(np.array([[0.8, y, 1]])).values for y in (0, 0.5, 1)]) < 1e-12


def test_a_study_resumes_without_its_sources_and_stores_them_once(tmp_path):
    old, new = tmp_path / "old.db", tmp_path / "new.db"
    recorded(storage=old).close()
    uninterrupted = run(bw.Study(SPACE, warm_start=old, seed=0), count=6)
    run(bw.Study(SPACE, storage=new, warm_start=[old, old], seed=0), count=2).close()
    run(bw.Study(SPACE, storage=new, warm_start=[old, new], budget=math.inf), count=3).close()  # new is itself
    old.unlink()
    run(bw.Study(SPACE, storage=new, warm_start=old), count=4).close()
    with run(bw.load(new), count=6) as study:
        assert [trial.params for trial in study.trials] == [trial.params for trial in uninterrupted.trials]
        assert sum(isinstance(event, WarmStarted) for event in study._journal.store.read(0)) == 1
        study.configure(warm_start=[])
        assert study.earlier_studies == []


def test_a_storage_gives_all_its_studies_that_share_a_parameter(tmp_path):
    for name, space in (("a", SPACE), ("b", SPACE | {"z": bw.Int(1, 3)}), ("other", {"q": bw.Float(0, 1)})):
        recorded(lambda params: sum(params.values()), space, count=4, storage=tmp_path / "all.db", name=name).close()
    names = [one.name for one in bw.Study(SPACE, warm_start=tmp_path / "all.db").earlier_studies]
    assert names == [f"{tmp_path / 'all.db'} ({name})" for name in "ab"]


def test_a_sheet_takes_its_metric_and_direction_from_the_new_study(tmp_path, earlier):
    rows = [f"{t.params['x']},{t.params['y']},{t.value},{-t.value}" for t in earlier.trials]
    (sheet := tmp_path / "runs.csv").write_text("\n".join(["x,y,loss,gain", *rows]))
    study = bw.Study(SPACE, direction="maximize", metric="gain", warm_start=sheet, seed=0)
    assert bowl(study.ask().params) < 0.02


def test_a_sheet_with_one_column_of_results_needs_no_metric(tmp_path, earlier):
    rows = [f"{t.params['x']},{t.params['y']},{t.value},1" for t in earlier.trials]
    (sheet := tmp_path / "runs.csv").write_text("\n".join(["x,y,val_loss,cost", *rows]))
    assert bowl(bw.Study(SPACE, warm_start=sheet, seed=0).ask().params) < 0.02
    sheet.write_text("\n".join(["x,y,val_loss,accuracy", *rows]))
    with pytest.raises(bw.InputError, match="metric= names the column"):
        bw.Study(SPACE, warm_start=sheet)


def test_a_study_passes_on_its_own_earlier_studies_while_there_is_room(tmp_path, earlier, monkeypatch):
    def sizes(study):
        return [len(record.trials) for record in study.history.earlier]

    second = run(bw.Study(SPACE, warm_start=earlier, seed=0), count=2)
    run(bw.Study(SPACE, storage=(third := tmp_path / "third.db"), warm_start=second, seed=1), count=1).close()
    with bw.Study(SPACE, storage=tmp_path / "fourth.db", warm_start=third) as fourth:
        assert sizes(fourth) == [1, 2, 30]
        assert fourth.earlier_studies[2].name == f"{third} (its earlier study 2)"
        assert bowl(fourth.ask().params) < 0.02
        assert sizes(bw.Study(SPACE, warm_start=[second, earlier])) == [2, 30]
        monkeypatch.setattr(warm_start, "_MAX_WITH_INHERITED", 3)
        assert sizes(bw.Study(SPACE, warm_start=[third, recorded(count=5)])) == [1, 2, 5]
        third.unlink()
        fourth.configure(warm_start=third)
        assert sizes(fourth) == [1, 2, 30]


def test_a_retune_first_repeats_the_earlier_best_although_it_is_expensive():
    def cost(params):
        return 20 ** params["x"]

    source = recorded(lambda params: -params["x"], cost=cost)
    study = bw.Study(SPACE, budget=2 * source.best.cost, cost=cost, warm_start=source, seed=0)
    assert study.ask().params == pytest.approx(source.best.params)


def test_sources_that_are_given_later_reach_a_surrogate_that_was_already_fitted(earlier):
    def predicted(study):
        with study.context() as context:
            return context.objective.predict(np.array([[0.85, 0.15]])).mean[0]

    late, early = bw.Study(SPACE, seed=0), bw.Study(SPACE, warm_start=earlier, seed=0)
    for study in (late, early):
        for trial in earlier.trials[:4]:
            study.add(trial.params, trial.value, cost=1)
    assert predicted(late) != pytest.approx(predicted(early))
    late.configure(warm_start=earlier)
    assert predicted(late) == pytest.approx(predicted(early))


def test_under_a_price_trials_run(earlier):
    study = run(bw.Study(SPACE, min_gain_per_cost=10, warm_start=earlier, seed=0), count=50)
    assert study.best
    assert study.stop_reason.kind == "gain"


def steep(params):
    return 100 ** params["x"]


def test_costs_carry_over_and_are_corrected_in_scale_and_then_in_shape():
    sources = [recorded(cost=steep), recorded(lambda p: 2 * bowl(p), cost=lambda params: 1000 * steep(params))]
    study = bw.Study(SPACE, budget=1e9, warm_start=sources)
    ends = [{"x": 0.1, "y": 0.5}, {"x": 0.9, "y": 0.5}]
    study.add(middle := {"x": 0.5, "y": 0.5}, 1.0, cost=3 * steep(middle))
    study.add({"x": 0.5, "y": 0.4}, 2.0, cost=3 * steep(middle))
    assert [one.cost for one in study.predict(ends)] == pytest.approx([3 * steep(one) for one in ends], rel=0.15)
    for x in np.linspace(0, 1, 6):
        study.add({"x": x, "y": 0.6}, x, cost=30)
    assert [one.cost for one in study.predict(ends)] == pytest.approx([30, 30], rel=0.3)


def test_earlier_costs_in_another_unit_do_not_keep_a_study_from_starting():
    study = run(bw.Study(SPACE, budget=5, warm_start=recorded(cost=lambda params: 1e6 * steep(params)), seed=0))
    assert len(study.trials) >= 4


def test_earlier_failures_are_avoided_until_the_limit_is_seen_to_be_gone():
    source = recorded(lambda params: None if params["x"] > 0.6 else bowl(params), count=40)
    study = run(bw.Study(SPACE, warm_start=source, seed=0), count=6)
    assert max(trial.params["x"] for trial in study.trials) < 0.7
    assert run(study, count=40).best.value < 0.005


def test_this_studys_limits_apply_to_earlier_outcomes():
    source = recorded(lambda params: bw.Result(bowl(params), outcomes={"memory": params["x"]}), count=40)
    assert bw.Study(SPACE, warm_start=source, constraints="memory<=0.5", seed=0).ask().params["x"] <= 0.55


def test_runs_that_were_stopped_early_are_evidence_too():
    source = bw.Study(SPACE, steps=8)
    curves = [(t.params, tuple(t.value + 1 / step for step in range(1, 9))) for t in recorded().trials]
    source.add_trials(
        bw.Trial(0, params, bw.State.PAUSED, cost=2, steps=8, curve=curve[:2], step_costs=(1, 1))
        for params, curve in curves
    )
    study = bw.Study(SPACE, steps=8, budget=100, warm_start=source, seed=0)
    assert bowl(study.ask().params) < 0.02


def test_with_steps_the_design_ends_and_paused_runs_test_the_source():
    def loss(params):
        return bowl(params) + 3 * (params["kind"] != "b")

    space = SPACE | {"kind": bw.Choice(["a", "b", "c"])}
    study = bw.Study(space, steps=16, budget=64, warm_start=recorded(loss, space), seed=0)
    while len(study.trials) < 7 and (trial := study.ask()):
        steps = range(trial.step, trial.until)
        study.tell(trial, [loss(trial.params) + 1 / (1 + step) for step in steps], cost=len(steps))
    assert {trial.params["kind"] for trial in study.trials[:5]} == {"a", "b", "c"}
    assert sum(trial.origin == "design" for trial in study.trials) == 5
    assert sum(trial.value is not None for trial in study.trials) < 3
    assert study.earlier_studies[0].verdict == "trusted"


def test_a_pool_and_fixed_values_start_from_the_nearest_that_they_allow(earlier):
    pool = bw.Pool([{"x": x, "y": y} for x in np.linspace(0, 1, 50) for y in np.linspace(0, 1, 50)])
    assert bowl(bw.Study(pool, warm_start=earlier, seed=0).ask().params) < 0.02
    fixed = bw.Study(SPACE, warm_start=earlier, seed=0).ask(fixed={"y": 0.5}).params
    assert fixed["y"] == 0.5
    assert fixed["x"] > 0.6


def test_a_first_batch_is_spread_over_the_good_region(earlier):
    batch = [trial.params for trial in bw.Study(SPACE, warm_start=earlier, seed=0).ask_batch(5)]
    assert min(math.dist(a.values(), b.values()) for i, a in enumerate(batch) for b in batch[:i]) > 0.03
    assert np.mean([*map(bowl, batch)]) < 0.15


def test_a_large_study_is_thinned_but_keeps_its_best_trials(earlier, monkeypatch):
    monkeypatch.setattr(warm_start, "MAX_TRIALS", 9)
    [record] = bw.Study(SPACE, warm_start=earlier).history.earlier
    assert len(record.trials) == 9
    assert earlier.best.params in [trial.params for trial in record.trials]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda study: "missing.db", "'missing.db', which is not a file"),
        (lambda study: study.trials, "give a Study, an Optuna study"),
        (lambda study: True, "warm_start has a bool"),
        (lambda study: [study] * 101, "over 100 earlier studies"),
        (lambda study: recorded(lambda p: p["q"], {"q": bw.Float(0, 1)}, 2), "no parameter with values that fit"),
    ],
)
def test_bad_sources_are_refused(earlier, given, message):
    with pytest.raises(bw.InputError, match=message):
        bw.Study(SPACE, warm_start=given(earlier))


def test_each_of_several_objectives_is_matched_by_name():
    source = recorded(lambda params: -params["x"], metric="time")
    study = bw.Study(SPACE, objectives={"loss": "minimize", "time": "minimize"}, warm_start=source)
    earlier = study._state.observations().earlier
    assert (earlier.sources()[0], earlier.sources(("time", -1.0))[0]) == ([], [0])
    assert study.earlier_studies[0].verdict == "untested"


def test_values_of_a_choice_are_tried_again_unless_the_task_is_the_same():
    space = SPACE | {"kind": bw.Choice(range(8))}

    def before(params):
        return bowl(params) + params["kind"] / 4

    def after(params):
        return math.sin(9 * params["x"]) + params["y"] - (params["kind"] == 7)

    source = recorded(before, space, count=64)
    same, changed = (run(bw.Study(space, warm_start=source, seed=0), one, count=12) for one in (before, after))
    assert len({trial.params["kind"] for trial in same.trials}) < 8
    assert len({trial.params["kind"] for trial in changed.trials}) == 8
