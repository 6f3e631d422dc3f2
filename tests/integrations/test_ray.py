"""Ray is imported inside the tests, so that they can be collected without it."""

import math
import pickle
import time

import pytest

import boxwise as bw
from tests.execution.test_clusters import ray  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tune():
    from ray import tune

    return tune


def searcher(*arguments, **options):
    from boxwise.integrations.ray import BoxwiseSearcher

    return BoxwiseSearcher(*arguments, **{"seed": 0} | options)


def bowl(**options):
    return searcher({"x": bw.Float(0, 1)}, "loss", "min", **options)


def run(search, count, prefix="t"):
    configs = []
    while len(configs) < count and (config := search.suggest(f"{prefix}{len(configs)}")) != search.FINISHED:
        result = {"loss": (config["x"] - 0.3) ** 2, "time_total_s": 2.0, "dollars": 3.0}
        search.on_trial_complete(f"{prefix}{len(configs)}", result)
        configs.append(config)
    return configs


@pytest.mark.usefixtures("ray")
def test_a_tune_run_ends_on_its_budget_and_another_goes_on_from_it(tune, tmp_path):
    def train(config):
        assert config["data"] == "fixed"
        assert config["double"] == 2 * config["model"]["depth"]
        if config["x"] == 0.99 and not (tmp_path / "mended").exists():
            raise RuntimeError("out of memory")
        tune.report({"score": -config["shape"](config["x"] - 0.3), "dollars": config["model"]["depth"]})

    def space():
        return {
            "x": tune.uniform(0, 1),
            "model": {"depth": tune.randint(1, 3), "kind": "net"},
            "shape": tune.choice([abs, lambda gap: 1 + gap**2]),
            "double": tune.sample_from(lambda config: 2 * config["model"]["depth"]),
            "data": "fixed",
        }

    def fit(name, search):
        config = tune.TuneConfig(search_alg=search, metric="score", mode="max", num_samples=-1, reuse_actors=True)
        where = tune.RunConfig(name=name, storage_path=str(tmp_path), verbose=0)
        return tune.Tuner(train, param_space=space(), tune_config=config, run_config=where).fit()

    first = searcher(budget=8, cost="dollars", points_to_evaluate=[{"x": 0.99}])
    results = fit("first", first)
    assert results.num_errors == 1
    assert [trial.state for trial in first.study.trials] == ["failed"] + ["complete"] * (len(results) - 1)
    assert 5 <= first.study.spent <= 10
    assert first.study.best.value == results.get_best_result().metrics["score"]

    (tmp_path / "mended").touch()
    assert not tune.Tuner.restore(str(tmp_path / "first"), train, resume_errored=True, param_space=space()).fit().errors

    second = searcher(budget=15, cost="dollars")
    second.restore_from_dir(str(tmp_path / "first"))
    more = fit("second", second)
    assert len(second.study.trials) == len(results) + 1 + len(more)
    assert second.study.trials[len(results)].params["x"] == 0.99
    assert first.study.spent < second.study.spent <= 17


@pytest.mark.usefixtures("ray")
def test_trials_that_a_scheduler_stops_are_charged_and_never_best(tune, tmp_path):
    def train(config):
        for epoch in range(1, 5):
            tune.report({"loss": abs(config["x"] - 0.3) + epoch / 100})

    search = searcher(steps=4, points_to_evaluate=[{"x": 0.3}])
    config = tune.TuneConfig(
        search_alg=search,
        scheduler=tune.schedulers.ASHAScheduler(max_t=4),
        metric="loss",
        mode="min",
        num_samples=4,
        max_concurrent_trials=1,
        reuse_actors=True,
    )
    where = tune.RunConfig(storage_path=str(tmp_path), verbose=0)
    results = tune.Tuner(train, param_space={"x": tune.uniform(0, 1)}, tune_config=config, run_config=where).fit()
    trials = search.study.trials
    assert [(trial.state, len(trial.curve)) for trial in trials] == [("complete", 4)] + [("paused", 1)] * 3
    restored = searcher({"x": tune.uniform(0, 1)}, "loss", "min", steps=4)
    restored.set_state(search.get_state())
    assert [trial.curve for trial in restored.study.trials] == [trial.curve for trial in trials]
    assert [trial.cost for trial in trials] == pytest.approx([result.metrics["time_total_s"] for result in results])


def test_each_domain_is_searched_over_the_values_that_tune_would_draw(tune):
    space = {
        "a": tune.randint(1, 4),
        "b": tune.qrandint(3, 15, 5),
        "c": tune.lograndint(1, 5),
        "d": tune.quniform(0, 1, 0.25),
        "e": tune.qloguniform(0.1, 0.4, 0.1),
        "f": tune.qrandint(0, 3, 1),
        "g": tune.choice([(8, 8), (16,), None]),
        "h": tune.randint(2, 3),
    }
    for name, domain in space.items():
        search, suggested = searcher({name: domain}, "loss", "min"), set()
        while config := search.suggest(str(len(suggested))):
            suggested.add(config[name])
        assert suggested == {round(v, 9) if isinstance(v, float) else v for v in domain.sample(size=500)}, name


def test_nested_choices_become_conditions_and_configs_can_be_read_back(tune):
    sgd, adam = {"name": "sgd", "momentum": tune.uniform(0, 1)}, {"name": "adam", "beta": tune.qrandn(5, 1, 0.5)}
    search = searcher({"optimizer": tune.choice([sgd, adam]), "sizes": [4, tune.randint(1, 9)]}, "loss", "min")
    earlier = {"optimizer": {"name": "adam", "beta": 5.0}, "sizes": [4, 2]}
    search.add_evaluated_point(earlier, 0.5)
    configs = [search.suggest(str(number)) for number in range(8)]
    assert {tuple(config["optimizer"]) for config in configs} == {("name", "momentum"), ("name", "beta")}
    assert all(config["sizes"][0] == 4 and config["optimizer"].get("beta", 0) % 0.5 == 0 for config in configs)
    assert search.study.best.params == {"optimizer": "dict #1", "optimizer[1]/beta": 0.5, "sizes/1": 2}


@pytest.mark.parametrize(("cost", "count"), [(None, 15), ("dollars", 10), (lambda config: 5.0, 6)])
def test_each_kind_of_cost_counts_towards_the_budget(cost, count):
    search = bowl(budget=30.9, cost=cost)
    assert len(run(search, 100)) in ((count,) if cost else range(6, count + 1))  # seconds include boxwise's own
    assert search.study.stop_reason.kind == "budget"


def test_it_waits_for_running_trials_before_it_finishes():
    search = bowl(budget=2, cost=lambda config: 1.0)
    assert [search.suggest(name) is None for name in "abc"] == [False, False, True]
    search.on_trial_complete("a", {"loss": float("nan")})
    search.on_trial_complete("b", {"other": 1.0})
    assert search.suggest("c") == search.FINISHED
    assert [trial.state for trial in search.study.trials] == ["failed", "failed"]


@pytest.mark.parametrize("how", ["file", "pickle"])
def test_a_saved_searcher_keeps_its_spend_and_its_running_trials(how, tmp_path):
    search = bowl(budget=45, cost="dollars")
    before, running = run(search, 7), search.suggest("running")
    if how == "file":
        search.save(tmp_path / "state")
        search = bowl(budget=45, cost="dollars")
        search.restore(tmp_path / "state")
    else:
        search = pickle.loads(pickle.dumps(search))
    search.on_trial_complete("running", {"loss": -1.0, "dollars": 3.0})
    assert search.study.best.params == running
    after = run(search, 100, "later")
    assert len({config["x"] for config in (*before, running, *after)}) == 15
    assert search.study.spent == 45


def test_a_failed_trial_that_is_restarted_under_a_new_id_is_learned_from():
    search = bowl(budget=10, cost="dollars")
    config = search.suggest("first")
    search.on_trial_complete("first", error=True)
    search.on_trial_complete("stranger", {"config/x": 2.0, "loss": 0.0, "dollars": 1.0})
    search.on_trial_complete("again", {"config/x": config["x"], "loss": 0.5, "dollars": 3.0})
    assert (search.study.best.params, search.study.best.value, search.study.spent) == (config, 0.5, 3.0)


def result(iteration, dollars, since=None, loss=None):
    """With the fields that Tune adds. No two reports take the same time."""
    return {
        "loss": 1 / iteration if loss is None else loss,
        "dollars": dollars,
        "training_iteration": iteration,
        "iterations_since_restore": since or iteration,
        "time_total_s": dollars + time.perf_counter() % 1 * 1e-9,
    }


def report(search, name, results, complete=False):
    for one in results:
        search.on_trial_result(name, one)
    if complete:  # a function that returns sends its last result twice more
        search.on_trial_result(name, results[-1] | {"done": True})
        search.on_trial_complete(name, results[-1] | {"done": True})


@pytest.mark.parametrize(
    ("steps", "expected"), [(4, ("paused", None, (1.0, 0.5), 6)), (None, ("complete", 0.5, (), 6))]
)
def test_a_paused_trial_that_is_ended_without_a_result_keeps_its_reports(steps, expected):
    search = bowl(steps=steps, cost="dollars")
    search.suggest("a")
    report(search, "a", [result(1, 3), result(2, 6)])
    search.on_trial_complete("a")
    [trial] = search.study.trials
    assert (trial.state, trial.value, trial.curve, search.study.spent) == expected


def test_a_trial_that_is_ended_before_it_starts_costs_nothing():
    search = bowl(cost=lambda config: 5.0)
    search.suggest("a")
    search.on_trial_complete("a")
    assert (search.study.trials[0].state, search.study.spent) == ("lost", 0)


@pytest.mark.parametrize("cost", [None, "dollars", lambda config: 40.0])
@pytest.mark.parametrize("steps", [None, 4])
@pytest.mark.parametrize("checkpoint", [0, 2])
@pytest.mark.parametrize("is_told", [False, True], ids=["max_failures", "resume_errored"])
def test_every_attempt_of_a_retried_trial_is_charged_once(cost, steps, checkpoint, is_told):
    search = bowl(cost=cost, steps=steps)
    search.suggest("a")
    report(search, "a", [result(i, 10 * i) for i in (1, 2, 3)])
    if is_told:
        search.on_trial_complete("a", error=True)
    report(search, "a", [result(i, 10 * i, i - checkpoint) for i in range(checkpoint + 1, 5)], complete=True)
    first_attempt = 40 if is_told and callable(cost) and not steps else 30  # its share of a full run is unknown
    assert sum(trial.cost for trial in search.study.trials) == pytest.approx(first_attempt + 40 - 10 * checkpoint)
    assert (search.study.best.value, len(search.study.best.curve)) == (0.25, steps or 0)


def test_a_cost_counter_that_starts_again_after_a_pause_is_added_up():
    search = bowl(cost="dollars")
    search.suggest("a")
    report(search, "a", [result(1, 10), result(2, 20), result(3, 10, since=1), result(4, 20, since=2)], complete=True)
    assert search.study.spent == 40


def interrupted():
    """The state of a search that has spent 30 of 100, and has reserved the rest for running trials."""
    search = bowl(budget=100, cost=lambda config: 10.0, steps=2)
    for name in "abc":
        search.suggest(name)
        report(search, name, [result(1, 5), result(2, 10)], complete=True)
    assert [search.suggest(f"running{i}") is None for i in range(8)] == [False] * 7 + [True]
    report(search, "running0", [result(1, 5)])
    return search.get_state()


def finish(search):
    for name in map(str, range(20)):
        if search.suggest(name) == search.FINISHED:
            return
        report(search, name, [result(1, 5), result(2, 10)], complete=True)
    pytest.fail("it never finished")


def test_after_tuner_restore_it_waits_for_the_resumed_trials():
    search = bowl(budget=100, cost=lambda config: 10.0, steps=2)
    search.set_search_properties("loss", "min", {"data": "fixed"})
    search.set_state(interrupted())
    for i in range(7):
        assert search.suggest("next") is None
        report(search, f"running{i}", [result(1, 5), result(2, 10)][i == 0 :], complete=True)
    assert (search.suggest("next"), search.study.spent) == (search.FINISHED, 100)


def test_a_new_tuner_spends_what_the_old_one_had_reserved():
    search = bowl(budget=100, cost=lambda config: 10.0, steps=2)
    search.set_state(interrupted())
    search.set_search_properties("loss", "min", {"data": "fixed"})
    finish(search)
    assert search.study.spent >= 95
    assert (search.study.trials[3].state, search.study.trials[3].curve) == ("paused", (1.0,))


def test_restored_trials_that_tune_never_resumes_are_given_up(monkeypatch):
    search = bowl(budget=100, cost=lambda config: 10.0, steps=2)
    search.set_state(interrupted())
    assert search.suggest("next") is None
    monkeypatch.setattr("boxwise.integrations.ray.searcher._MIN_WAIT", 0)
    search._restored_at -= 60
    finish(search)
    assert search.study.spent >= 95


class Small:
    price = 1.0


class Large:
    price = 7.0


@pytest.mark.parametrize(
    ("cost", "is_known"),
    [
        (lambda config: config["net"]["kind"].price, False),
        (lambda config: 7.0 if config["net"].get("kind") is Large else 1.0, False),
        (lambda config: 1.0 + config["twice"], False),
        (lambda config: 1.0 + config["net"]["width"], True),
    ],
)
def test_a_cost_function_never_sees_tunes_placeholders(tune, cost, is_known):
    from ray.tune.impl.placeholder import create_resolvers_map, inject_placeholders, resolve_placeholders
    from ray.tune.utils import flatten_dict, merge_dicts

    space = {
        "net": {"kind": tune.choice([Small, Large]), "width": tune.uniform(0, 1)},
        "twice": tune.sample_from(lambda config: 2 * config["net"]["width"]),
        "data": object(),
    }
    space, costs = inject_placeholders(space, resolvers := create_resolvers_map()), []
    search = searcher(cost=cost)
    search.set_search_properties("loss", "min", space)
    for name in "abcdef":
        resolve_placeholders(config := merge_dicts(space, search.suggest(name)), resolvers)
        costs.append(cost(config))
        if name == "a":  # it fails, and restart_errored runs it again under another id
            search.on_trial_complete(name, error=True)
        search.on_trial_complete(name.replace("a", "again"), flatten_dict({"loss": 1.0, "config": config}))
    assert len(set(costs)) > 1
    assert [trial.cost for trial in search.study.trials[1:]] == costs
    assert (search.study.trials[0].expected_cost == costs[0]) == is_known


def test_a_cost_function_sees_constants_beside_nested_parameters():
    search = searcher({"net": {"width": bw.Choice([2])}}, cost=lambda config: math.prod(config["net"].values()))
    search.set_search_properties("loss", "min", {"net": {"depth": 3}})
    search.suggest("a")
    search.on_trial_complete("a", {"loss": 1.0})
    assert search.study.spent == 6


@pytest.mark.usefixtures("ray")
def test_hyperband_keeps_every_curve_and_cost_sees_real_objects(tune, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNE_MAX_PENDING_TRIALS_PG", "6")  # so that the brackets are full from the start

    class Train(tune.Trainable):
        def step(self):
            return {"loss": self.config["x"] + 1 / (self.iteration + 1)}

        def save_checkpoint(self, folder):
            return {}

        def load_checkpoint(self, state):
            pass

        def reset_config(self, config):
            return True

    search = searcher(steps=4, cost=lambda config: config["price"](-4.0))
    scheduler = tune.schedulers.HyperBandScheduler(max_t=4, reduction_factor=2)
    how = {"metric": "loss", "mode": "min", "num_samples": 6, "reuse_actors": True}
    config = tune.TuneConfig(search_alg=search, scheduler=scheduler, **how)
    where = tune.RunConfig(storage_path=str(tmp_path), verbose=0, stop={"training_iteration": 4})
    space = {"x": tune.uniform(0, 1), "price": abs}
    results = tune.Tuner(Train, param_space=space, tune_config=config, run_config=where).fit()
    lengths = [one.metrics["training_iteration"] for one in results]
    assert min(lengths) < 4
    assert [len(trial.curve) for trial in search.study.trials] == lengths
    assert search.study.spent == sum(lengths)


def test_mistakes_are_named(tune):
    with pytest.raises(bw.InputError, match="'x' is a grid_search"):
        searcher({"x": tune.grid_search([1, 2])})
    with pytest.raises(bw.InputError, match="nothing to search"):
        searcher(mode="min").suggest("a")
    with pytest.raises(bw.InputError, match="mode is None"):
        searcher({"x": tune.uniform(0, 1)}).suggest("a")
    with pytest.raises(bw.InputError, match="cost is 'euros', which trial t0 did not report"):
        run(bowl(cost="euros"), 1)
    search = searcher(budget=5)
    search.set_search_properties("loss", "min", {"x": tune.uniform(0, 1)}, num_samples=1)
    with pytest.warns(UserWarning, match="num_samples=-1"):
        search.suggest("a")
