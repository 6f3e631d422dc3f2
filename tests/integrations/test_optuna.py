import importlib
import math
import pickle
import statistics
import sys
import threading
import time
from datetime import datetime, timedelta

import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.samplers import PartialFixedSampler, RandomSampler
from optuna.trial import TrialState, create_trial

import boxwise as bw
from boxwise.integrations.optuna import BoxwisePruner, BoxwiseSampler, BoxwiseStopper

optuna.logging.set_verbosity(optuna.logging.ERROR)

needs_set_constraint = pytest.mark.skipif(not hasattr(optuna.Trial, "set_constraint"), reason="new in Optuna 5")

UNIT = {"x": FloatDistribution(0, 1), "y": FloatDistribution(0, 1)}


def bowl(trial):
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    trial.set_user_attr("cost", price(trial.params))
    return (x - 0.3) ** 2 + (y - 0.7) ** 2


def price(params):
    return 1 + 4 * params["x"]


def training(trial):
    """Sixteen steps at a cost of 1 each, on a curve whose order shows early."""
    final = (trial.suggest_float("x", 0, 1) - 0.3) ** 2 + (trial.suggest_float("y", 0, 1) - 0.7) ** 2
    for step in range(1, 17):
        trial.report(final + 1 / step, step)
        trial.set_user_attr("cost", step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return final + 1 / 16


def create(storage=None, pruner=None, direction=None, **terms):
    sampler = BoxwiseSampler(**{"seed": 0} | terms)
    return optuna.create_study(
        sampler=sampler, storage=storage, pruner=pruner, direction=direction, study_name="s", load_if_exists=True
    )


def paid(study):
    return sum(trial.user_attrs.get("cost", 0) for trial in study.trials)


def inside(study):
    return study.sampler.as_boxwise(study)


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_finds_the_optimum_and_a_seed_repeats_the_search(direction, sign):
    first, again = create(direction=direction), create(direction=direction)
    for study in (first, again):
        study.optimize(lambda trial: sign * bowl(trial), n_trials=20)
    assert abs(first.best_value) < 1e-3
    assert [trial.params for trial in first.trials] == [trial.params for trial in again.trials]


def test_from_the_same_history_it_suggests_what_a_native_study_does():
    study, native = create(budget=200), bw.Study({"x": bw.Float(0, 1), "y": bw.Float(0, 1)}, budget=200, seed=0)
    study.add_trial(create_trial(params={"x": 0.5, "y": 0.5}, distributions=UNIT, value=0.08, user_attrs={"cost": 3}))
    native.add({"x": 0.5, "y": 0.5}, 0.08, cost=3, charge=False)
    study.optimize(bowl, n_trials=15)
    for trial in study.trials[1:]:
        asked = native.ask()
        assert asked.params == trial.params
        native.tell(asked, trial.value, trial.user_attrs["cost"])


@pytest.mark.parametrize("cost", [None, "cost", price])
def test_a_budget_ends_optimize_with_no_callback(cost):
    study = create(budget=50, cost=cost)
    study.optimize(bowl, n_trials=200)
    assert 45 < paid(study) <= 50
    assert inside(study).spent == pytest.approx(paid(study))
    assert study.sampler.stop_reason.kind == "budget"
    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE}


def test_a_duration_counts_seconds_and_ignores_an_attribute_called_cost():
    study = create(budget="1h")
    study.optimize(lambda trial: time.sleep(0.01) or bowl(trial), n_trials=4)
    costs = [trial.cost for trial in inside(study).trials if trial.state == "complete"]
    for cost, trial in zip(costs, study.trials, strict=True):
        assert 0.01 <= cost < trial.duration.total_seconds()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": "dollars"}, r"set_user_attr\('dollars'"),
        ({"cost": lambda params: params["z"]}, "cost function needs 'z'"),
        ({"pruner": BoxwisePruner(lambda params: params["z"])}, "steps function needs 'z'"),
    ],
)
def test_a_missing_cost_is_named_and_the_result_is_kept(options, message):
    study = create(budget=10, **options)
    with pytest.raises(bw.InputError, match=message):
        study.optimize(bowl, n_trials=3)
    assert study.trials[0].state == TrialState.COMPLETE


def test_a_resumed_study_keeps_its_spend_and_runs_nothing_past_the_budget(db):
    create(f"sqlite:///{db}", budget=30).optimize(bowl, n_trials=4)
    study = create(f"sqlite:///{db}", budget=30)
    study.optimize(bowl, n_trials=100)
    spent = paid(study)
    assert 25 < spent <= 30
    assert len({tuple(trial.params.values()) for trial in study.trials}) == len(study.trials)
    study = create(f"sqlite:///{db}", budget=spent)
    study.optimize(bowl, n_trials=100)
    assert paid(study) == spent
    study = create(f"sqlite:///{db}", budget=45)
    study.optimize(bowl, n_trials=100)
    assert 40 < paid(study) <= 45


def test_the_downtime_of_a_killed_trial_is_not_charged():
    storage = optuna.storages.InMemoryStorage()
    study = create(storage, budget="1h")
    study.optimize(bowl, n_trials=3)
    killed = study.ask(UNIT)
    storage.get_trial(killed._trial_id).datetime_start = datetime.now() - timedelta(days=1)
    storage.set_trial_state_values(killed._trial_id, TrialState.FAIL)  # as a heartbeat does
    resumed = inside(create(storage, budget="1h"))
    assert resumed.spent < 600
    assert resumed.trials[-1].state == "lost"


def crash(study, trial, hours=10):
    """As if its process had died, and Optuna had found it stale so much later."""
    study._storage.get_trial(trial._trial_id).datetime_start -= timedelta(hours=hours)
    study._storage.set_trial_state_values(trial._trial_id, TrialState.FAIL)


def fail_after_20_minutes(trial):
    bowl(trial)
    trial.storage.get_trial(trial._trial_id).datetime_start -= timedelta(minutes=20)
    raise RuntimeError


@pytest.mark.parametrize("is_retry", [False, True])
def test_the_downtime_of_a_trial_that_never_called_the_sampler_is_not_charged(is_retry):
    study, params = create(budget="1h"), {"x": 0.1, "y": 0.1}
    study.optimize(bowl, n_trials=3)
    if is_retry:
        study.add_trial(create_trial(state=TrialState.WAITING, params=params, distributions=UNIT))
    else:
        study.enqueue_trial(params)
    crash(study, study.ask(UNIT))
    resumed = create(study._storage, budget="1h")
    resumed.optimize(bowl, n_trials=3)
    assert len(resumed.get_trials(states=[TrialState.COMPLETE])) == 6
    assert inside(resumed).spent < 600
    assert inside(resumed).trials[3].state == "lost"


def test_an_enqueued_trial_that_raises_is_charged_its_time():
    study = create(budget="1h")
    study.enqueue_trial({"x": 0.1, "y": 0.1})
    study.optimize(fail_after_20_minutes, n_trials=1, catch=RuntimeError)
    assert 1200 <= inside(create(study._storage, budget="1h")).spent < 1800


def test_the_stopper_does_not_charge_the_downtime_of_another_samplers_trial():
    study = optuna.create_study(sampler=RandomSampler(0))
    study.optimize(bowl, n_trials=3, callbacks=[BoxwiseStopper(budget="1h")])
    crash(study, study.ask(UNIT))
    study.optimize(bowl, n_trials=3, callbacks=[BoxwiseStopper(budget="1h")])
    assert len(study.trials) == 7


@pytest.mark.parametrize("is_callback", [True, False])
def test_the_stopper_charges_real_failures_in_full_also_after_a_resume(is_callback):
    study, stopper = optuna.create_study(sampler=RandomSampler(0)), BoxwiseStopper(budget="1h")
    if is_callback:
        study.optimize(fail_after_20_minutes, n_trials=10, catch=RuntimeError, callbacks=[stopper])
        assert 2 <= len(study.trials) <= 3
    while not is_callback and len(study.trials) < 3 and not stopper.should_stop(study):
        study.tell(trial := study.ask(UNIT), state=TrialState.FAIL)
        study._storage.get_trial(trial._trial_id).datetime_complete += timedelta(minutes=20)
    assert stopper.should_stop(study)
    assert BoxwiseStopper(budget="30m").should_stop(study)


@pytest.mark.parametrize("earlier", [RandomSampler, BoxwiseSampler])
def test_a_new_budget_does_not_pay_for_earlier_trials(earlier, db):
    old = optuna.create_study(storage=f"sqlite:///{db}", study_name="s", sampler=earlier(seed=0))
    old.optimize(bowl, n_trials=12)
    before = paid(old)
    assert before > 20
    create(f"sqlite:///{db}", budget=20).optimize(bowl, n_trials=2)
    study = create(f"sqlite:///{db}", budget=20)
    study.optimize(bowl, n_trials=100)
    assert 15 < paid(study) - before <= 20
    assert inside(study).spent == pytest.approx(paid(study) - before)
    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE}
    assert inside(study).best.value == study.best_value


def test_a_new_stopper_does_not_pay_for_earlier_trials_even_pruned_ones():
    study = optuna.create_study(sampler=RandomSampler(0), pruner=optuna.pruners.PercentilePruner(10, 2))
    study.optimize(training, n_trials=10)
    before, study.pruner = paid(study), optuna.pruners.NopPruner()
    assert study.get_trials(states=[TrialState.PRUNED])
    study.optimize(training, n_trials=1, callbacks=[BoxwiseStopper(budget=64)])
    study.optimize(training, n_trials=100, callbacks=[BoxwiseStopper(budget=64)])
    assert 48 <= paid(study) - before <= 64


def test_the_seconds_of_earlier_trials_are_not_mixed_with_a_cost_that_is_reported_later():
    study = create(budget=20)
    for x in (0.1, 0.5, 0.9):
        old = create_trial(params={"x": x, "y": x}, distributions=UNIT, value=1.0)
        old.datetime_start -= timedelta(hours=1)
        study.add_trial(old)
    study.optimize(bowl, n_trials=100)
    assert 15 < paid(study) <= 20
    assert inside(study).spent == pytest.approx(paid(study))


def test_trials_that_were_charged_by_version_0_2_stay_charged():
    study, clock = create(budget=20), {"boxwise:clock": {"seconds": 1.0, "overhead": 0.0}}
    for x in (0.1, 0.5, 0.9):
        params = {"x": x, "y": x}
        study.add_trial(
            create_trial(params=params, distributions=UNIT, value=1.0, user_attrs={"cost": 3}, system_attrs=clock)
        )
    study.optimize(bowl, n_trials=100)
    assert 14 < paid(study) < 24


def test_a_pickled_study_goes_on():
    study = create(budget=40, pruner=BoxwisePruner())
    study.optimize(bowl, n_trials=5)
    copy = pickle.loads(pickle.dumps(study))
    copy.optimize(bowl, n_trials=100)
    assert 35 < paid(copy) <= 40


def test_one_sampler_serves_one_study_after_another():
    sampler = BoxwiseSampler(budget=20, seed=0)
    for _ in range(2):
        study = optuna.create_study(sampler=sampler)
        study.optimize(bowl, n_trials=100)
        assert 15 < paid(study) <= 20


def test_conditions_are_learned_from_the_trials():
    def objective(trial):
        if trial.suggest_categorical("model", ["linear", "net"]) == "linear":
            return 1 + trial.suggest_float("alpha", 1e-3, 1, log=True)
        layers = trial.suggest_int("layers", 1, 3)
        return sum((trial.suggest_float(f"width{i}", 0, 1) - 0.2) ** 2 for i in range(layers)) + 0.5 / layers

    study = create(budget=60, cost=lambda params: params["layers"] if params["model"] == "net" else 1)
    study.optimize(objective, n_trials=100)
    conditions = {name: parameter.when for name, parameter in inside(study).history.space.parameters.items()}
    assert conditions["alpha"] == {"model": ["linear"]}
    assert conditions["width0"] == {"model": ["net"]}
    assert conditions["width2"] == {"layers": [3]}
    assert study.best_value < 0.3
    assert sum(trial.params.get("layers", 1) for trial in study.trials) == pytest.approx(inside(study).spent)


def test_a_condition_on_a_float_and_a_new_parameter_are_searched_too():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return (x - 0.8) ** 2 + ((trial.suggest_float("z", 0, 1) - 0.1) ** 2 if x > 0.5 else 0.5)

    study = create()
    study.optimize(lambda trial: 1 + bowl(trial), n_trials=5)
    study.optimize(objective, n_trials=35)
    assert study.best_value < 0.01


def test_a_range_that_depends_on_another_parameter_is_searched_by_position():
    def objective(trial):
        top = trial.suggest_float("top", 1, 100)
        return (top / 100 - 0.5) ** 2 + (trial.suggest_float("part", 0, top) / top - 0.9) ** 2

    study = create()
    study.optimize(objective, n_trials=10)
    mirror = inside(study)
    study.optimize(objective, n_trials=15)
    assert inside(study) is mirror
    assert study.best_value < 1e-3


def test_a_range_that_is_moved_keeps_the_history_and_its_cost():
    def objective(trial, low, high):
        trial.set_user_attr("cost", 1)
        return (trial.suggest_float("x", low, high) - 12) ** 2

    study = create(budget=22)
    study.optimize(lambda trial: objective(trial, 0, 10), n_trials=10)
    study.optimize(lambda trial: objective(trial, 8, 20), n_trials=100)
    assert len(study.trials) == 22
    assert sum(trial.state == "complete" for trial in inside(study).trials) == 22
    assert study.best_value < 0.1


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_any_choices_work_and_none_is_repeated_until_all_are_tried():
    choices = [None, True, "a", math.nan, (1, 2), min]
    study = create()
    study.optimize(lambda trial: len(str(trial.suggest_categorical("c", choices))), n_trials=8)
    assert len({str(trial.params["c"]) for trial in study.trials[:6]}) == 6


@pytest.mark.filterwarnings("ignore:Fixed parameter")
def test_enqueued_values_are_run_and_learned_from():
    study = create(budget=80)
    study.optimize(bowl, n_trials=12)
    for params in ({"x": 0.9}, {"x": 0.31, "y": 0.71}, {"x": 1.5, "y": 0.5}):
        study.enqueue_trial(params)
    study.optimize(bowl, n_trials=100)
    assert study.trials[12].params == {"x": 0.9, "y": pytest.approx(0.7, abs=0.3)}
    learned = [trial.params for trial in inside(study).trials if trial.state == "complete"]
    assert learned == [trial.params for trial in study.trials]
    assert 75 < paid(study) <= 80


@pytest.mark.filterwarnings("ignore:PartialFixedSampler", "ignore:Fixed parameter")
@pytest.mark.parametrize(("x", "best_y"), [(0.9, 0.9), (1.1, 1.0)])
def test_the_free_params_suit_those_that_a_partial_fixed_sampler_holds(x, best_y):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return (x - 0.3) ** 2 + (trial.suggest_float("y", 0, 1) - x) ** 2

    study = create()
    study.optimize(objective, n_trials=12)
    study.sampler = PartialFixedSampler({"x": x}, study.sampler)
    study.optimize(objective, n_trials=12)
    ran = [trial.params["y"] for trial in study.trials[12:]]
    assert len(set(ran)) == len(ran)
    assert min(abs(y - best_y) for y in ran) < 0.1


@pytest.mark.filterwarnings("ignore:PartialFixedSampler")
def test_the_budget_holds_inside_a_partial_fixed_sampler_and_a_stopper_shares_it():
    sampler, stopper = BoxwiseSampler(seed=0, budget=31, cost=price), BoxwiseStopper()
    study = optuna.create_study(sampler=PartialFixedSampler({"x": 1.0}, sampler))
    study.optimize(bowl, n_trials=100, callbacks=[stopper])
    assert paid(study) == 30
    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE}
    assert stopper.stop_reason == sampler.stop_reason is not None


@pytest.mark.filterwarnings("ignore:PartialFixedSampler")
def test_a_fixed_conditional_parameter_does_not_force_its_branch():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        is_sgd = trial.suggest_categorical("optimizer", ["sgd", "adam"]) == "sgd"
        return (x - 0.3) ** 2 + (1 + trial.suggest_float("momentum", 0, 1) if is_sgd else 0)

    study = optuna.create_study(sampler=PartialFixedSampler({"momentum": 0.9}, BoxwiseSampler(seed=0)))
    study.optimize(objective, n_trials=20)
    assert study.best_value < 0.01


@pytest.mark.parametrize("log", [False, True])
def test_a_64_bit_range_is_searched_up_to_its_end(log):
    study = create()
    study.optimize(lambda trial: -math.log(trial.suggest_int("seed", 1, 2**63 - 1, log=log)), n_trials=10)
    ran = [trial.params["seed"] for trial in study.trials]
    assert 2**62 < max(ran) < 2**63
    assert [trial.params["seed"] for trial in inside(study).trials if trial.state == "complete"] == ran


def test_choices_that_optuna_stores_as_one_are_tried_and_learned_apart():
    def objective(trial):
        return len(repr(trial.suggest_categorical("features", [1, 1.0, True, 0.25])))

    study = create()
    study.optimize(objective, n_trials=4)
    for seen in (inside(study), inside(create(study._storage))):
        learned = {repr(trial.params["features"]): trial.value for trial in seen.trials if trial.state == "complete"}
        assert learned == {"1": 1, "1.0": 3, "True": 4, "0.25": 4}


def test_user_attributes_become_notes():
    def objective(trial):
        trial.set_user_attr("checkpoint", f"run-{trial.number}")
        return training(trial)

    study = create(pruner=optuna.pruners.PercentilePruner(10, 2))
    study.optimize(objective, n_trials=8)
    assert study.get_trials(states=[TrialState.PRUNED])
    for seen in (inside(study), inside(create(study._storage))):
        assert [trial.notes for trial in seen.trials if trial.notes] == [trial.user_attrs for trial in study.trials]


@pytest.mark.parametrize("failure", [RuntimeError, optuna.TrialPruned, math.nan, math.inf])
def test_failures_are_charged_and_avoided(failure):
    def objective(trial):
        value = bowl(trial)
        if trial.params["y"] > 0.4:
            return value
        if isinstance(failure, float):
            return failure
        raise failure

    study = create(budget=70)
    study.enqueue_trial({"x": 0.5, "y": 0.1})
    study.optimize(objective, n_trials=100, catch=RuntimeError)
    assert inside(study).spent == pytest.approx(paid(study))
    assert inside(study).trials[0].state == "failed"
    assert sum(trial.params["y"] <= 0.4 for trial in study.trials) < len(study.trials) / 4
    assert study.best_value < 0.01


@needs_set_constraint
def test_constraints_steer_the_search():
    def objective(trial):
        value = bowl(trial)
        trial.set_constraint("x", 0.6 - trial.params["x"])
        return value

    study = create()
    study.optimize(objective, n_trials=30)
    assert 0.6 <= study.best_params["x"] < 0.65


@needs_set_constraint
def test_a_constraint_that_is_set_only_when_broken_is_learned():
    def objective(trial):
        value = bowl(trial)
        if trial.params["x"] < 0.6:
            trial.set_constraint("x", 1.0)
        return value

    broken = []
    for seed in range(3):
        study = create(seed=seed)
        study.optimize(objective, n_trials=25)
        broken.append(sum(bool(trial.constraints) for trial in study.trials[10:]))
        assert study.best_value < 0.15
    assert statistics.median(broken) <= 10


def test_constraints_from_another_samplers_constraints_func_are_read():
    study = create()
    for x in (0.3, 0.7):
        attrs = {"constraints": [0.6 - x]}
        study.add_trial(create_trial(params={"x": x, "y": 0.7}, distributions=UNIT, value=x, system_attrs=attrs))
    assert inside(study).best.value == 0.7


def test_threads_share_a_budget_and_never_a_point():
    together = threading.Barrier(3, timeout=60)

    def objective(trial):
        value = bowl(trial)
        if trial.number < 6:
            together.wait()
        return value

    study = create(budget=80, cost=price)
    study.optimize(objective, n_trials=200, n_jobs=3)
    ran = [tuple(trial.params.values()) for trial in study.trials if trial.params]
    assert len(set(ran)) == len(ran)
    assert 65 < paid(study) <= 80


def test_workers_with_one_seed_see_each_others_plans():
    storage = optuna.storages.InMemoryStorage()
    one, other = create(storage), create(storage)
    one.optimize(bowl, n_trials=8)
    first, second = one.ask(), other.ask()
    first.suggest_float("x", 0, 1)
    bowl(second)
    bowl(first)
    assert first.params != second.params
    pending = [trial.params for trial in inside(other).trials if trial.state == "pending"]
    assert pending in ([first.params, second.params], [second.params, first.params])


@pytest.mark.parametrize("has_ended", [False, True])
def test_workers_that_choose_at_the_same_moment_do_not_run_the_same_point(has_ended):
    storage = optuna.storages.InMemoryStorage()
    create(storage).optimize(bowl, n_trials=8)
    one, other = create(storage), create(storage)
    first, second = one.ask(), other.ask()
    frozen = storage.get_trial(second._trial_id)
    space = other.sampler.infer_relative_search_space(other, frozen)
    value = bowl(first)
    if has_ended:
        one.tell(first, value)
    assert other.sampler.sample_relative(other, frozen, space) != first.params


def test_workers_that_choose_at_the_same_moment_do_not_both_spend_the_last_of_the_budget(monkeypatch):
    options = {"budget": 9, "cost": lambda params: 1}
    one = create(**options)
    one.optimize(bowl, n_trials=8)
    one, other = create(one._storage, seed=1, **options), create(one._storage, seed=2, **options)
    choose = other.sampler.sample_relative

    def choose_too_late(*arguments):  # it has read the storage, but not yet stored its own plan
        one.optimize(bowl, n_trials=1)
        return choose(*arguments)

    monkeypatch.setattr(other.sampler, "sample_relative", choose_too_late)
    other.optimize(bowl, n_trials=1)
    assert len(other.get_trials(states=[TrialState.COMPLETE])) == 9


@pytest.mark.slow
def test_processes_share_one_storage_and_one_budget(db, python):
    code = f"""
import optuna, multiprocessing
from boxwise.integrations.optuna import BoxwiseSampler
def work():
    study = optuna.load_study(study_name="s", storage="sqlite:///{db}", sampler=BoxwiseSampler(
        seed=0, budget=40, cost=lambda params: 1))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1) ** 2 + trial.suggest_int("n", 0, 50), n_trials=100)
if __name__ == "__main__":
    workers = [multiprocessing.Process(target=work) for _ in range(3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    assert [worker.exitcode for worker in workers] == [0] * 3
"""
    study, script = create(f"sqlite:///{db}"), db.with_name("workers.py")
    script.write_text(code)
    result = python(script)
    assert result.returncode == 0, result.stderr
    ran = [tuple(trial.params.values()) for trial in study.trials if trial.state == TrialState.COMPLETE]
    assert len(set(ran)) == len(ran)
    assert 38 <= len(ran) <= 42


def test_a_trial_reads_only_what_has_changed(monkeypatch):
    storage, reads = optuna.storages.InMemoryStorage(), []
    study = create(storage)
    study.optimize(bowl, n_trials=20)
    mirror, get_all, get_one = inside(study), storage.get_all_trials, storage.get_trial
    monkeypatch.setattr(storage, "get_trial", lambda number: reads.append(number) or get_one(number))
    monkeypatch.setattr(
        storage, "get_all_trials", lambda *a, **k: (got := get_all(*a, **k), reads.extend(t.number for t in got))[0]
    )
    study.sampler.infer_relative_search_space(study, get_one(19))
    study.tell(study.ask(UNIT), 1.0)
    assert set(reads) == {20}
    assert inside(study) is mirror


@pytest.mark.parametrize(
    "pruner", [optuna.pruners.PercentilePruner(10, 2), optuna.pruners.HyperbandPruner(1, 16)], ids=type
)
def test_trials_that_another_pruner_ends_are_charged_and_learned_from(pruner):
    study = create(pruner=pruner, budget=300)
    study.optimize(training, n_trials=300)
    pruned = study.get_trials(states=[TrialState.PRUNED])
    assert inside(study).spent == paid(study)
    assert 280 <= paid(study) <= 300
    assert sum(trial.state == "paused" for trial in inside(study).trials) == len(pruned) > 0


@pytest.mark.parametrize("steps", [None, *(pytest.param(one, marks=pytest.mark.slow) for one in (16, lambda _: 16))])
def test_the_pruner_fits_more_trials_into_a_budget(steps):
    study = create(pruner=BoxwisePruner(steps), budget=200)
    study.optimize(training, n_trials=300)
    assert inside(study).spent == paid(study) <= 200
    assert len(study.trials) > 1.5 * 200 / 16
    assert study.best_value < 1 / 16 + 0.01


@pytest.mark.parametrize(
    ("direction", "returned"), [("minimize", lambda loss: 600 * loss**0.5), ("maximize", lambda loss: 100 - loss)]
)
def test_reports_on_another_scale_than_the_value_do_not_mislead_the_search(direction, returned):
    def objective(trial):
        loss = 0.1 + (trial.suggest_float("x", 0, 1) - 0.2) ** 2 + (trial.suggest_float("y", 0, 1) - 0.8) ** 2
        for epoch in range(6):
            trial.report(loss * (1 + 0.03 * (5 - epoch)), epoch)
            if epoch == 1 and trial.number % 2:
                raise optuna.TrialPruned
        return returned(loss)

    study = create(direction=direction)
    study.optimize(objective, n_trials=21)
    assert study.best_params == {"x": pytest.approx(0.2, abs=0.05), "y": pytest.approx(0.8, abs=0.05)}
    for run in inside(study).trials:
        if run.state == "paused":
            loss = 0.1 + (run.params["x"] - 0.2) ** 2 + (run.params["y"] - 0.8) ** 2
            assert run.curve[1] == pytest.approx(returned(1.12 * loss), rel=0.25)


def test_reports_on_the_scale_of_the_value_are_kept_as_they_are():
    study = create(pruner=optuna.pruners.PercentilePruner(10, 2))
    study.optimize(lambda trial: training(trial) + 1e-4, n_trials=8)
    pruned = [tuple(trial.intermediate_values.values()) for trial in study.get_trials(states=[TrialState.PRUNED])]
    assert [run.curve for run in inside(study).trials if run.state == "paused"] == pruned != []


def test_the_pruner_works_with_another_sampler():
    study = optuna.create_study(sampler=RandomSampler(0), pruner=BoxwisePruner())
    study.optimize(training, n_trials=25)
    finals = [(trial.params["x"] - 0.3) ** 2 + (trial.params["y"] - 0.7) ** 2 for trial in study.trials]
    assert paid(study) < 0.6 * 25 * 16
    assert study.best_trial.number == finals.index(min(finals))


def test_the_callback_stops_any_sampler_on_a_budget_or_a_price():
    study, stopper = optuna.create_study(sampler=RandomSampler(0)), BoxwiseStopper(budget=40)
    study.optimize(bowl, n_trials=200, callbacks=[stopper])
    assert 35 < paid(study) < 45
    assert stopper.stop_reason.kind == "budget"
    study, stopper = create(min_gain_per_cost=1e-3), BoxwiseStopper()
    study.optimize(bowl, n_trials=200, callbacks=[stopper])
    assert stopper.stop_reason.kind == "gain"
    assert 8 <= len(study.trials) < 40


def test_ask_and_tell_stop_when_told_to_and_may_go_on_regardless():
    study, stopper = create(budget=30, cost=price), BoxwiseStopper()
    while not (stopper.should_stop(study) or stopper.should_stop(study)):
        trial = study.ask()
        study.tell(trial, bowl(trial))
    assert 29 <= paid(study) <= 30
    assert study.ask(UNIT).params.keys() == UNIT.keys()
    assert stopper.should_stop(study)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": "0.000001s"},
        {"budget": "3s", "cost": "cost"},
        {"budget": "3s", "cost": price},
        {"budget": 1e-6, "pruner": BoxwisePruner(4)},
        {"min_gain_per_cost": 1e9},
    ],
    ids=lambda options: " ".join(options),
)
def test_asking_past_a_limit_keeps_the_limit_and_its_unit(options):
    study = create(**options)
    for _ in range(8):
        trial = study.ask(UNIT)
        if options.get("cost"):
            trial.set_user_attr("cost", 2)
        study.tell(trial, (trial.params["x"] - 0.3) ** 2)
    assert inside(study).history.settings.in_seconds == isinstance(options.get("budget"), str)
    assert BoxwiseStopper().should_stop(study)


def test_a_pause_between_two_calls_of_optimize_is_not_running_time(monkeypatch):
    study, now = create(budget="1h"), time.time
    study.optimize(bowl, n_trials=5)
    monkeypatch.setattr(time, "time", lambda: now() + 7200)
    study.ask(UNIT)
    [running] = [trial for trial in inside(study).trials if trial.state == "pending"]
    assert time.time() - running.started < 600
    assert not BoxwiseStopper().should_stop(study)


def test_mistakes_are_named():
    with pytest.raises(bw.InputError, match="budget is 'soon'"):
        BoxwiseSampler(budget="soon")
    with pytest.raises(bw.InputError, match="steps is 0"):
        BoxwisePruner(0)
    with pytest.raises(bw.InputError, match="give BoxwiseStopper a budget"):
        BoxwiseStopper().should_stop(create())
    with pytest.raises(bw.InputError, match="5 entries; give at most 4"):
        optuna.create_study(directions=["minimize"] * 5, sampler=BoxwiseSampler()).ask(UNIT)


@pytest.mark.parametrize("library", ["optuna", "sklearn", "ray"])
def test_a_missing_library_names_its_extra(library, monkeypatch):
    monkeypatch.delitem(sys.modules, f"boxwise.integrations.{library}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(bw.InputError, match=rf"pip install .*\[{library}\]"):
        importlib.import_module(f"boxwise.integrations.{library}")
