"""The budget while several trials run at once, and cost is not known in advance."""

import heapq
import time

import numpy as np
import pytest
from scipy import stats

import boxwise as bw
from boxwise.spaces import TreeSpace
from boxwise.surrogates.elapsed import elapsed_costs
from boxwise.surrogates.pending import PendingCosts, ProbedRegions
from tests.problems import LINE, SQUARE, bowl, drive

KINDS = {"kind": bw.Choice(list("abcd")), **SQUARE}


def one_slow_choice(params):
    return 100 if params["kind"] == "c" else 1


def simulate(study, cost, workers, watch=lambda now, started: None):
    """A trial's cost is its duration on a clock that the study cannot see. Returns the time of the last result."""
    running, started, now = [], {}, 0.0
    while True:
        while len(running) < workers and (trial := study.ask()):
            started[trial.number] = now
            heapq.heappush(running, (now + (each := cost(trial.params)), trial.number, bowl(trial.params), each))
        if not running:
            return now
        now, number, value, each = heapq.heappop(running)
        study.tell(number, value, cost=each)
        watch(now, started)


@pytest.fixture
def wait(monkeypatch):
    """Moves the wall clock on by so many seconds."""
    real, ahead = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(ahead))
    return ahead.append


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("budget", "most"), [(160, 161), (50, 112)])
def test_four_workers_start_one_expensive_trial_and_leave_room_for_it(budget, most, seed):
    study = bw.Study(KINDS, budget=budget, seed=seed)
    simulate(study, one_slow_choice, workers=4)
    assert sum(trial.cost == 100 for trial in study.trials) <= 1
    assert 0.9 * budget < study.spent <= most


def test_workers_stay_busy_while_costs_come_as_predicted():
    study = bw.Study(SQUARE, budget=40, seed=0)
    assert simulate(study, lambda params: 1, workers=4) <= 11
    assert study.spent == 40


def test_a_fresh_study_fills_its_batch_and_tries_each_choice_before_any_twice():
    batch = bw.Study(KINDS, budget=10, policy="random", seed=0).ask_batch(12)
    assert len(batch) == 12
    assert {trial.params["kind"] for trial in batch[:4]} == set("abcd")


def test_no_second_trial_goes_beyond_the_measured_range_while_the_first_is_there():
    study = bw.Study(SQUARE, budget=1000, seed=0)
    for x, y in [(0.0, 0.5), (0.1, 0.0), (0.2, 1.0), (0.3, 0.3), (0.4, 0.7), (0.5, 0.5), (0.45, 0.1)]:
        study.add({"x": x, "y": y}, -x, cost=1)
    assert sum(trial.params["x"] > 0.55 for trial in study.ask_batch(4)) == 1


def test_the_order_of_results_gives_the_true_elapsed_cost():
    study, rng, errors = bw.Study(SQUARE, budget=60, policy="random", seed=0), np.random.default_rng(0), []

    def watch(now, started):
        pending = list(study.history.pending)
        for number, elapsed in zip(pending, elapsed_costs(study.history, pending), strict=True):
            assert not elapsed > now - started[number] + 1e-9
            errors.extend([now - started[number] - elapsed] if elapsed > 0 else [])

    simulate(study, lambda params: rng.lognormal(0, 0.7), workers=4, watch=watch)
    assert len(errors) > 20
    assert max(errors) < 1e-9


def test_order_counts_for_little_where_it_has_said_nothing_about_cost():
    def elapsed(rounds):
        study = bw.Study(SQUARE, budget=1000, policy="random", seed=0)
        slow = study.ask()
        for costs in rounds:
            for trial, cost in zip(study.ask_batch(2), costs, strict=True):
                study.tell(trial, 0.0, cost=cost)
        return elapsed_costs(study.history, [slow.number])[0]

    in_order, out_of_order = [(1, 10)], [(10, 1)]
    assert elapsed(5 * in_order) == pytest.approx(50)
    assert elapsed(5 * out_of_order) == elapsed(3 * in_order + 2 * out_of_order) == pytest.approx(5)


def test_a_forgotten_trial_does_not_hold_up_a_sequential_loop():
    study = bw.Study(SQUARE, budget=20, seed=0)
    study.ask()
    assert len(drive(study)) >= 17


@pytest.mark.parametrize("seed", range(3))
def test_a_trial_asked_for_by_hand_does_not_end_a_search(seed):
    study = bw.Study(LINE, budget=8, seed=seed)
    study.ask()
    study.optimize(lambda params: bw.Result(params["x"], cost=1), progress=False, summary=False)
    assert study.spent == 7


def timed_study(**settings):
    study = bw.Study(KINDS, budget="100s", seed=0, **settings)
    for kind, x in zip("abdabd", np.linspace(0, 1, 6), strict=True):
        trial = bw.Trial(0, {"kind": kind, "x": x, "y": 1 - x}, "complete", x, 1.0, cost_source="measured")
        study.add_trials([trial])
    study.enqueue({"kind": "c", "x": 0.5, "y": 0.5})
    return study, study.ask(owner="worker")


def test_elapsed_time_counts_against_the_budget(wait):
    study, _ = timed_study()
    assert study.abandon(study.ask())
    wait(95)
    assert study.ask(interruptible=True) is None
    assert study.stop_reason is None


def test_a_late_trial_holds_up_the_others_only_if_it_cannot_be_ended(wait):
    study, _ = timed_study()
    wait(20)
    assert study.ask() is None
    assert study.ask(interruptible=True).params["kind"] != "c"


def test_elapsed_time_teaches_the_cost_model(wait):
    study, slow = timed_study()
    study.configure(budget="10h")
    wait(60)
    assert study.ask(fixed={"kind": "c"}).expected_cost > 30 > 3 * slow.expected_cost


def test_time_does_not_run_for_a_trial_whose_process_may_have_died(wait, db):
    timed_study(storage=db)[0].close()
    wait(86400)
    assert bw.load(db).ask()


def test_the_reserve_against_a_truncated_log_normal():
    one = PendingCosts(np.array([2.0]), np.array([1.0]), 1.0, np.array([3.0]), measured=10**9)
    cost = stats.lognorm(1.0, scale=2.0)
    assert [one.total(p) for p in (0.5, 0.9)] == pytest.approx(cost.isf(cost.sf(3) * np.array([0.5, 0.1])), rel=0.12)


def pending_trial(elapsed, sd=0.05, measured=20):
    """One trial that is predicted to cost 1."""
    return PendingCosts(np.ones(1), np.array([sd]), sd, np.array([elapsed], dtype=float), measured)


def test_a_trial_far_past_its_prediction_is_expected_to_run_much_longer():
    late = pending_trial(elapsed=5.0)
    assert late.is_overdue[0]
    assert late.medians()[0] > 10


def test_a_small_delay_is_no_sign_of_an_outlier_however_exact_the_model_is():
    delayed = pending_trial(elapsed=1.2, sd=0.01)
    assert not delayed.is_overdue[0]
    assert delayed.total(0.8) < 1.25


def test_less_is_reserved_for_outliers_once_many_costs_are_measured():
    def reserve(measured):
        return PendingCosts(np.ones(16), np.full(16, 0.05), 0.05, np.zeros(16), measured).total(0.9)

    assert reserve(2) > 20
    assert reserve(1000) < 17


def test_a_trial_that_may_not_be_running_counts_at_its_median():
    assert pending_trial(elapsed=np.nan, sd=1.0).total(0.9) == 1.0


def test_a_point_just_beyond_the_measured_range_opens_no_new_region():
    def blocks_the_far_end(pending):
        regions = ProbedRegions.from_features(np.array([[pending]]), np.array([[0.1], [0.5]]), TreeSpace(LINE).layout)
        return regions.contains(np.array([[0.9]]))[0]

    assert (blocks_the_far_end(0.52), blocks_the_far_end(0.7)) == (False, True)


def test_the_order_of_results_says_nothing_until_a_later_trial_has_finished():
    study = bw.Study(SQUARE, budget=1000, policy="random", seed=0)
    first, second = study.ask(owner="a"), study.ask(owner="b")
    study.tell(first, 0.0, cost=7)
    assert elapsed_costs(study.history, [second.number]).tolist() == [0]
    study.tell(study.ask(owner="a"), 0.0, cost=2)
    assert elapsed_costs(study.history, [second.number]).tolist() == [9]


def test_a_result_from_elsewhere_adds_nothing_to_the_elapsed_cost():
    study = bw.Study(SQUARE, budget=1000, policy="random", seed=0)
    slow = study.ask(owner="a")
    study.tell(study.ask(owner="b"), 0.0, cost=2)
    study.add({"x": 0.5, "y": 0.5}, 0.0, cost=50)
    assert elapsed_costs(study.history, [slow.number]).tolist() == [2]


def test_the_steps_of_paused_runs_add_to_the_elapsed_cost():
    study = bw.Study(SQUARE, steps=9, budget=1000, policy="asha", seed=0)
    slow = study.ask(owner="a")
    for cost in (2, 3):
        study.tell(study.ask(owner="b"), [0.0], cost=[cost])
    assert elapsed_costs(study.history, [slow.number]).tolist() == [5]


def test_an_error_that_trials_share_does_not_average_out():
    def reserve(noise):
        return PendingCosts(np.ones(25), np.full(25, 0.3), noise, np.zeros(25), measured=10**9).total(0.9)

    cost = stats.lognorm(0.3)
    assert reserve(0.0) == pytest.approx(25 * cost.ppf(0.9), rel=0.02)
    assert reserve(0.3) == pytest.approx(stats.norm(25 * cost.mean(), 5 * cost.std()).ppf(0.9), rel=0.02)


@pytest.mark.parametrize("space", [KINDS, LINE])
def test_one_expensive_first_trial_does_not_end_the_study(space):
    study = bw.Study(space, budget=160, seed=0)
    study.tell(study.ask(), 1.0, cost=100)
    assert study.ask()


def test_a_trial_that_was_ended_at_the_budget_is_a_lower_bound_on_cost_and_no_failure():
    study, _ = timed_study()
    ended = {"kind": "d", "x": 0.5, "y": 0.5}
    study.add_trials([bw.Trial(0, ended, "lost", cost=30.0, cost_source="measured", timed_out=True)])
    with study.context() as context:
        assert context.surrogates.feasibility is None
        assert context.observations.timeouts()[1].tolist() == [30.0]
