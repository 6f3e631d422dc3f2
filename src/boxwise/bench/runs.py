"""One run: a policy on a problem with a seed, under the papers' protocol.

An initial design of 2 (d + 1) trials comes first, and is not charged. The run then lasts for the problem's budget, or
for its number of trials.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.stats import qmc

from boxwise import stopping
from boxwise.acquisition.compatibility import StudySpec
from boxwise.acquisition.context import Context
from boxwise.bench import problems
from boxwise.bench.problems import Problem
from boxwise.errors import InputError
from boxwise.maths.threads import one_blas_thread
from boxwise.spaces import Pool
from boxwise.study import Study
from boxwise.values import Params

_MAX_STOPPING_TRIALS = 200
_N_FRONT_SNAPSHOTS = 5


@dataclass(frozen=True, kw_only=True)
class Run:
    problem: str
    policy: str
    seed: int
    model: str | None = None  # in place of the paper's
    equal_costs: bool = False
    by_trials: bool = False  # last for a number of trials, whatever they cost
    learned_cost: bool = False  # hide a known cost from the policy
    length: float = 1.0  # multiplies the paper's budget or number of trials
    price: float | None = None  # if set, record when each stopping rule would have stopped
    price_is_relative: bool = True  # the price is in units of the problem's regret_scale per cost_scale
    fronts: bool = False


class StopRecorder:
    """A stopping rule that never stops, but records when each real rule would first have stopped."""

    uses_price: ClassVar[bool] = True

    def __init__(self, regret_scale: float) -> None:
        self.stopped: dict[str, int] = {}
        self.rules: dict[str, stopping.StoppingRule] = {
            "gittins-published": stopping.PublishedGittins(),
            "gittins": stopping.Gittins(),
            "logeipc-med": stopping.LogEIPCMedian(),
            "srgap-med": stopping.SRGapMedian(),
            "ucb-lcb": stopping.UCBLCB(threshold=0.001 * regret_scale),
            "prb": stopping.PRB(epsilon=0.02 * regret_scale),
            "gss": stopping.GSS(),
            "convergence": stopping.Convergence(),
        }

    def validate(self, setup: StudySpec) -> None:
        replace(setup, part_label="stopping 'srgap-med'").needs_joint_model()

    def check(self, context: Context) -> None:
        for name, rule in self.rules.items():
            if name not in self.stopped and rule.check(context):
                self.stopped[name] = sum(trial.charged for trial in context.history.trials)


def prepare(run: Run) -> tuple[Problem, Study, StopRecorder]:
    """Raises InputError if the run cannot work, without evaluating anything."""
    problem = problems.make(run.problem, run.seed)
    recorder, policy = StopRecorder(problem.regret_scale / problem.regret_per_value), run.policy
    settings: dict[str, Any]
    if run.equal_costs:
        settings = {"cost": lambda _: 1.0, "budget": math.ceil(problem.trials * run.length)}
    else:
        settings = {"cost": None if run.learned_cost else problem.known_cost}
        settings["budget"] = None if run.by_trials else problem.budget * run.length
    # The authors' code gives a prior sample its true kernel, except where costs vary under a budget.
    model = run.model or ((run.equal_costs or run.by_trials) and problem.true_model) or problem.model
    if run.price is not None:
        if problem.regret is None:
            raise InputError(f"problem {run.problem!r} has no known optimum, so it has no regret to compare rules by")
        price = run.price * (problem.regret_scale / problem.cost_scale if run.price_is_relative else 1)
        price /= problem.regret_per_value
        settings |= {"min_gain_per_cost": price, "stopping": recorder}
        policy = f"pbgi-fixed:multiplier={price!r}" if policy == "pbgi-fixed" else policy
    study = Study(problem.space, direction="maximize", policy=policy, model=model, seed=run.seed, **settings)
    if isinstance(problem.space, Pool) and (rows := len(problem.space)) <= (free := _n_initial_trials(study)):
        raise InputError(f"{run.problem} has {rows} rows, which the {free} free trials would use up; add more rows")
    return problem, study, recorder


def execute(run: Run) -> dict[str, Any]:
    """`trace` has a row for the free trials together, and then one for each trial."""
    problem, study, recorder = prepare(run)
    max_trials = (
        math.inf
        if not run.by_trials
        else math.ceil(run.length * (_MAX_STOPPING_TRIALS if run.price else problem.trials))
    )
    trace: list[dict[str, Any]] = []
    fronts: list[dict[str, Any]] = []

    def evaluate(params: Params) -> tuple[Any, float | None]:
        result, known = problem.evaluate(params), problem.known_cost
        if run.equal_costs:
            return result.value, 1.0
        if known is None:
            return result.value, result.cost
        return result.value, params[known] if isinstance(known, str) else known(params)

    def record(seconds: float | None) -> None:
        best = study.best
        assert best is not None
        regret = problem.regret(best.params, best.value or 0.0) if problem.regret else None
        trace.append(
            {"trial": len(trace), "spent": study.spent, "best": best.value, "regret": regret, "seconds": seconds}
        )

    with one_blas_thread():
        for params in problem.start or _initial_design(study, run.seed):
            study.add(params, *evaluate(params), charge=False)
        record(None)
        while len(trace) <= max_trials:
            if run.fronts and (len(trace) - 1) % math.ceil(max_trials / _N_FRONT_SNAPSHOTS) == 0:
                fronts += [
                    {"trial": len(trace) - 1, "gain": gain, "cost": cost}
                    for _, gain, cost in study.next_trial_options()
                ]
            start = time.perf_counter()
            if not (trial := study.ask()):
                break
            seconds = time.perf_counter() - start
            study.tell(trial, *evaluate(trial.params))
            record(seconds)
    stops = {name: recorder.stopped.get(name, len(trace) - 1) for name in recorder.rules} if run.price else {}
    rate = study.history.settings.min_gain_per_cost
    totals = {
        "budget": study.budget,
        "rate": rate and rate * problem.regret_per_value,
        "usual_regret": problem.regret_scale,
    }
    return totals | {"trace": trace, "stops": stops, "fronts": fronts}


def _n_initial_trials(study: Study) -> int:
    return max(2 * (len(study.history.space.layout.names) + 1), 5)


def _initial_design(study: Study, seed: int) -> list[Params]:
    space = study.history.space
    d, count = len(space.layout.names), _n_initial_trials(study)
    if isinstance(space, Pool):
        return space.decode(space.sample(np.random.default_rng(seed), count))
    return space.decode(space.from_uniform(qmc.Sobol(d, seed=seed).random_base2(math.ceil(math.log2(count)))[:count]))
