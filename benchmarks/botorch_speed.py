"""CPU seconds for one suggestion, fit included, in boxwise and in BoTorch. docs/benchmarks/botorch.md has the figures.

python benchmarks/botorch_speed.py [method ...]

Needs the peers extra. Exits with 1 if boxwise is under 10 times as fast at any method and size.
"""

import time
from functools import partial

import numpy as np
import torch
from botorch import acquisition
from botorch.acquisition.predictive_entropy_search import qPredictiveEntropySearch
from botorch.acquisition.thompson_sampling import PathwiseThompsonSampling
from botorch.acquisition.utils import get_optimal_samples, project_to_target_fidelity
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.cost import AffineFidelityCostModel
from botorch.optim import optimize_acqf
from botorch_command import run
from botorch_posterior import FIXED_COST, incumbent
from gpytorch.mlls import ExactMarginalLogLikelihood
from speed import cube
from versus.functions import levy

import boxwise as bw

SIZES = ((20, 3), (60, 6))  # trials and parameters
REQUIRED = 10
MAX_HISTORIES, ENOUGH_SECONDS = 7, 8.0  # for one method at one size


def unit_box(d):
    return torch.stack([torch.zeros(d), torch.ones(d)])


def search(function, d, restarts, raw, q=1, **options):
    return optimize_acqf(function, unit_box(d), q=q, num_restarts=restarts, raw_samples=raw, options=options)[0]


def logei(model, d):
    return search(acquisition.LogExpectedImprovement(model, model.train_targets.max()), d, 20, 100)


def ucb(model, d):
    return search(acquisition.UpperConfidenceBound(model, beta=2.0), d, 20, 100)


def thompson(model, d):
    return search(PathwiseThompsonSampling(model), d, 20, 100)


def kg(model, d):
    return search(acquisition.qKnowledgeGradient(model, num_fantasies=128), d, 10, 512)


def mes(model, d):
    return search(acquisition.qMaxValueEntropy(model, torch.rand(1000, d)), d, 10, 512)


def pes(model, d):
    maximisers, _ = get_optimal_samples(model, unit_box(d), num_optima=12)
    return search(qPredictiveEntropySearch(model, maximisers), d, 4, 256, with_grad=False)


def multistep_ei(model, d):
    """Eight paths of four steps, which is what boxwise simulates."""
    tree = acquisition.qMultiStepLookahead(
        model,
        batch_sizes=[1, 1, 1],
        num_fantasies=[8, 1, 1],
        valfunc_cls=[acquisition.ExpectedImprovement] * 4,
        valfunc_argfacs=[incumbent] * 4,
    )
    return search(tree, d, 10, 512, q=tree.get_augmented_q_batch_size(1))


def mf_mes(model, d):
    function = acquisition.qMultiFidelityMaxValueEntropy(
        model,
        torch.rand(1000, d),
        cost_aware_utility=acquisition.InverseCostWeightedUtility(AffineFidelityCostModel(fixed_cost=FIXED_COST)),
        project=partial(project_to_target_fidelity, target_fidelities={d - 1: 1.0}, d=d),
    )
    return search(function, d, 10, 512)


METHODS = {
    method.__name__.replace("_", "-"): method for method in (logei, ucb, thompson, kg, mes, pes, multistep_ei, mf_mes)
}


def history(trials, d, seed):
    """Scores to maximise. Every fourth trial has its last parameter at 1, which for mf-mes is full fidelity."""
    x = np.random.default_rng(seed).random((trials, d))
    x[::4, -1] = 1.0
    return x, -np.array([levy(row - 0.55) for row in x])


def boxwise_seconds(name, x, y, seed):
    """The first `ask` of a study, which has no earlier fit to reuse."""
    space = cube(x.shape[1])
    last, settings = list(space)[-1], {"cost": lambda params: 1.0}
    if name == "mf-mes":
        settings = {"cost": lambda params: FIXED_COST + params[last], "fidelity": {last: 1.0}, "budget": 4.0 * len(y)}
    study = bw.Study(space, direction="maximize", policy=name, seed=seed, **settings)
    for row, value in zip(x.tolist(), y.tolist(), strict=True):
        study.add(dict(zip(space, row, strict=True)), value)
    start = time.process_time()
    trial = study.ask()
    seconds = time.process_time() - start
    assert trial.origin == name, f"timed a trial from {trial.origin}, not from {name}"
    return seconds


def botorch_seconds(name, x, y, seed):
    torch.manual_seed(seed)
    start = time.process_time()
    # Standardised here and not by the model, so that `train_targets` is in the posterior's units.
    model = SingleTaskGP(torch.tensor(x), torch.tensor((y - y.mean()) / y.std())[:, None], outcome_transform=None)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    METHODS[name](model, x.shape[1])
    return time.process_time() - start


def timings(name, trials, d):
    """A row for each history: boxwise's seconds, and BoTorch's."""
    rows = []
    while len(rows) < MAX_HISTORIES and np.sum(rows) < ENOUGH_SECONDS:
        seed = len(rows)
        x, y = history(trials, d, seed)
        ours = np.median([boxwise_seconds(name, x, y, seed) for _ in range(3)])
        rows.append((ours, botorch_seconds(name, x, y, seed)))
    return np.array(rows)


def main(names):
    for seconds in (boxwise_seconds, botorch_seconds):  # pay for lazy imports before the clock matters
        seconds("logei", *history(*SIZES[0], 0), 0)
    slow = []
    for name in names:
        for trials, d in SIZES:
            rows = timings(name, trials, d)
            (ours, theirs), each = np.median(rows, axis=0), rows[:, 1] / rows[:, 0]
            print(
                f"{name}, {trials} trials, d={d}: boxwise {ours * 1e3:.1f} ms, BoTorch {theirs * 1e3:.0f} ms, "
                f"{theirs / ours:.0f}x (lowest of {len(rows)} histories {each.min():.0f}x)",
                flush=True,
            )
            if theirs < REQUIRED * ours:
                slow.append(f"{name} at {trials} trials")
    return f"under {REQUIRED}x: {', '.join(slow)}" if slow else 0


if __name__ == "__main__":
    run(main, METHODS)
