"""Random sequences of ask, tell and the related calls, checked against costs that the test adds up itself."""

import random
from collections import Counter
from dataclasses import replace

import pytest

import boxwise as bw
from tests.problems import bowl

SPACE = {"x": bw.Float(0, 1), "ligand": bw.Choice(["a", "b", "c"])}
ROWS = [{"x": x / 3, "ligand": ligand} for x in range(3) for ligand in "abc"]
PRICES = {"a": 5.0, "b": 2.0}


def price(params):
    return 3 + 4 * params["x"]


class User:
    def __init__(self, seed, storage):
        self.rng = rng = random.Random(seed)
        self.steps, self.is_known = rng.choice([None, 1, 2, 7, 7, 12]), rng.random() < 0.5
        self.prices = PRICES if self.is_known and rng.random() < 0.6 else {}
        self.functions = {"cost": price if self.is_known else None, "where": rng.choice([None, lambda p: p["x"] < 0.9])}
        self.study = bw.Study(
            rng.choice([SPACE, bw.Pool(ROWS)]),
            steps=self.steps,
            budget=rng.choice([15, 40, 100]),
            purchases={"ligand": self.prices},
            policy=rng.choice(["pbgi", "pbgi", "logei", "asha" if self.steps else "random"]),
            replicates=rng.random() < 0.2,
            min_gain_per_cost=rng.choice([None, None, 1e-2]),
            seed=seed,
            storage=storage,
            **self.functions,
        )
        self.pending, self.paid, self.bought = [], Counter(), set()
        self.added_cost = 0.0  # the cost of added trials, which the study did not choose

    def act(self):
        calls = {self.ask: 8, self.tell: 10, self.batch: 1, self.fail: 1, self.abandon: 1, self.extend: 2}
        calls |= dict.fromkeys([self.rewind, self.add, self.copy, self.correct, self.enqueue], 0.5)
        self.rng.choices(list(calls), list(calls.values()))[0]()

    def ask(self):
        fixed = {"ligand": self.rng.choice("abc")}
        how = self.rng.choice([{}, {}, {}, {"fixed": fixed}, {"whole": True}, {"new": False}, {"resume": False}])
        if trial := self.study.ask(**how):
            assert how.get("fixed", {}).items() <= trial.params.items()
            self.pending.append(trial)
        elif not self.pending and (not how or ("fixed" in how and not self.study.remaining)):
            assert self.study.stop_reason

    def batch(self):
        batch = self.study.ask_batch(3, same=["ligand"])
        assert len({trial.params["ligand"] for trial in batch}) <= 1
        self.pending += batch

    def tell(self):
        if not (trial := self._take()):
            return
        rng, how = self.rng, {"constraints": self.rng.choice([None, None, [-1.0], [trial.params["x"] - 0.5]])}
        value, last = rng.choice([bowl(trial.params)] * 9 + [0.0, 1e50, float("nan")]), trial.until
        if self.steps:
            last = rng.choice([last, last, rng.randint(trial.step + 1, last)])
            how |= {"reached": last, "finished": rng.random() < 0.1}
            value = rng.choice([value, [value + 1 / step for step in range(trial.step + 1, last + 1)]])
        cost = self._pay(trial, last)
        for given in [trial, rng.choice([trial, trial.number])][: rng.choice([1, 1, 2])]:
            self.study.tell(given, value, cost, **how)

    def fail(self):
        if trial := self._take():
            self.study.fail(trial, self._pay(trial, trial.until), timed_out=self.rng.random() < 0.5)

    def abandon(self):
        if trial := self._take():
            self.study.abandon(trial, None if self.is_known else 0.0)

    def extend(self):
        if (run := self._any("paused")) and (trial := self.study.extend(run)):
            self.pending.append(trial)

    def rewind(self):
        if run := self._any("paused"):
            self.study.rewind(run, self.rng.randint(0, len(run.curve)))

    def add(self):
        params, charge = self.rng.choice(ROWS), self.rng.random() < 0.5
        trial = self.study.add(params, bowl(params), 4.0, charge=charge)
        self._added(trial, 4.0 * charge)

    def copy(self):
        if old := self._any("paused", "complete", "failed"):
            charge = self.rng.random() < 0.5
            self._added(self.study.add_trials([old], charge=charge)[0], old.cost * charge)

    def correct(self):
        if trial := self._any("complete", "failed"):
            self.study.correct(trial, self.rng.choice([None, -1.0, 9.0]), constraints=self.rng.choice([None, [1.0]]))

    def enqueue(self):
        self.study.enqueue(self.rng.choice(ROWS))

    def check(self):
        study, trials = self.study, self.study.trials
        assert [(t.cost or 0) * t.charged for t in trials] == pytest.approx([self.paid[t.number] for t in trials])
        assert study.spent == pytest.approx(self.paid.total(), abs=1e-9)
        assert not self.is_known or study.spent <= study.budget + self.added_cost + 1e-9
        assert {t.number for t in trials if t.state == "pending"} == {t.number for t in self.pending}
        measured = [t for t in trials if t.state == "complete" and None not in t.constraints.values()]
        answers = [t.value for t in measured if max(t.constraints.values(), default=0) <= 0]
        assert (study.best and study.best.value) == min(answers, default=None)

    def _take(self):
        return self.pending.pop(self.rng.randrange(len(self.pending))) if self.pending else None

    def _any(self, *states):
        return self.rng.choice([trial for trial in self.study.trials if trial.state in states] or [None])

    def _pay(self, trial, last):
        """The cost to report, if it is not known."""
        ligand, cost = trial.params["ligand"], price(trial.params) * ((last - trial.step) / self.steps if last else 1)
        cost = cost + self.prices.get(ligand, 0) * (ligand not in self.bought) if self.is_known else cost
        cost = 0.0 if not self.is_known and self.rng.random() < 0.1 else cost
        self.paid[trial.number] += cost
        self.bought.add(ligand)
        return None if self.is_known else cost

    def _added(self, trial, cost):
        self.paid[trial.number] = cost
        self.added_cost += cost
        self.bought.add(trial.params["ligand"])


def play(seed, storage=None):
    user = User(seed, storage)
    for _ in range(70):
        user.act()
        user.check()
    return user


@pytest.mark.parametrize("seed", range(30))
def test_the_spend_and_the_best_are_right_after_every_call(seed):
    play(seed)


@pytest.mark.parametrize("seed", range(30, 36))
def test_a_reopened_study_has_the_same_trials_and_makes_the_same_choice(seed, db):
    user, twin = play(seed, db), play(seed)
    user.study.close()
    with bw.load(db, **user.functions) as reopened:
        assert (reopened.trials, reopened.spent) == (user.study.trials, user.study.spent)
        choices = []
        for study in (reopened, twin.study):
            study.configure(budget=1000)
            trial = study.ask()
            choices.append(trial and replace(trial, started=0, overhead=0, spells=()))
        assert choices[0] == choices[1]


@pytest.mark.parametrize("policy", ["pbgi", "asha", "logei"])
@pytest.mark.parametrize(("steps", "budget", "width"), [(1, 7, 1), (2, 9, 3), (7, 7, 1), (7, 10, 4), (30, 20, 8)])
def test_a_budget_that_can_pay_for_one_full_run_ends_with_a_best(policy, steps, budget, width):
    study = bw.Study(SPACE, steps=steps, budget=budget, cost=price, policy=policy, seed=0)
    while batch := study.ask_batch(width):
        for trial in batch:
            study.tell(trial, bowl(trial.params) + 1 / trial.until)
    assert len(study.best.curve) == steps
    assert study.spent <= budget
    assert study.stop_reason.kind == "budget"
