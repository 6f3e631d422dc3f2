"""Whether boxwise, BoTorch and brute force agree on one posterior. docs/benchmarks/botorch.md has the details.

python benchmarks/botorch_agreement.py [method ...]

Needs the peers extra. Exits with 1 if any check fails on any seed.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from botorch import acquisition
from botorch.acquisition.predictive_entropy_search import qPredictiveEntropySearch
from botorch.acquisition.utils import get_optimal_samples, project_to_target_fidelity
from botorch.models.cost import AffineFidelityCostModel
from botorch.sampling.pathwise import draw_matheron_paths
from botorch_command import run
from botorch_posterior import FIXED_COST, PROBES, Case, EvenSampler, incumbent, quantiles
from scipy.special import ndtr
from scipy.stats import spearmanr

import boxwise as bw
from boxwise.acquisition.maxima import sample_maxima, support_features
from boxwise.policies.lookahead import Shortlist, rollout_values
from boxwise.policies.multi_fidelity import FullFidelity

SEEDS = range(5)
EXACT, SAMPLED = 1e-5, 0.005  # the largest differences allowed, without and with sampling in BoTorch's formula
MIN_RANK, MAX_DISTANCE = 0.8, 0.08
NO_INFORMATION = 1e-6  # nats; BoTorch clamps probabilities at 1e-8, and near there its estimates take either sign
RANK_TOLERANCE = 0.1  # a lower rank with brute force passes if BoTorch's is no more than this above it


def difference(label, ours, theirs, most=EXACT):
    largest = np.abs(ours - theirs).max()
    return {f"largest difference, {label}": (largest, None if most is None else largest <= most)}


def rank(these, those):
    return spearmanr(these, those).statistic


def ranking(ours, at_defaults, theirs, brute, floor=-np.inf):
    """Each figure comes with whether it passes, or None if it is only reported. Scores under `floor` tie."""
    with_theirs = rank(np.maximum(ours, floor), np.maximum(theirs, floor))
    with_brute, bar = rank(ours, brute), rank(theirs, brute)
    return {
        "rank, boxwise with BoTorch": (with_theirs, with_theirs >= MIN_RANK),
        "rank, boxwise with brute force": (with_brute, with_brute >= min(MIN_RANK, bar - RANK_TOLERANCE)),
        "rank, BoTorch with brute force": (bar, None),
        "rank, boxwise at its defaults with brute force": (rank(at_defaults, brute), None),
        "share of the best value, boxwise at its defaults": (brute[at_defaults.argmax()] / brute.max(), None),
        "share of the best value, BoTorch": (brute[theirs.argmax()] / brute.max(), None),
    }


def logei(seed):
    case = Case(seed)
    ours = case.ours(bw.policies.LogEI()) + np.log(case.context.objective.unit)
    theirs = case.theirs(acquisition.LogExpectedImprovement(case.model, case.best))
    size = np.maximum(np.abs(theirs), 1)  # boxwise rounds scores to 24 bits, which a far tail magnifies
    return difference("in logs", ours, theirs, None) | difference("as a share of the log", ours / size, theirs / size)


def ucb(seed):
    case = Case(seed)
    ours = case.context.objective.to_score(case.ours(bw.policies.UCB(width=2.0)))
    return difference("in value", ours, case.theirs(acquisition.UpperConfidenceBound(case.model, beta=4.0)))


def thompson(seed):
    """How often each probe is the highest in a drawn function. Distance is total variation."""
    case, policy = Case(seed), bw.policies.Thompson()
    redrawing = SimpleNamespace(objective=case.context.objective, rng=lambda purpose: case.rng)
    outlook, probes = case.context.outlook(case.probes), torch.tensor(case.probes)
    draws = (
        np.array([policy.score(redrawing)(outlook).values for _ in range(2000)]),
        np.vstack([draw_matheron_paths(case.model, torch.Size([50]))(probes).detach() for _ in range(40)]),
        case.draws[:, :PROBES],
    )
    ours, theirs, brute = (np.bincount(one.argmax(axis=1), minlength=PROBES) / len(one) for one in draws)
    from_theirs, from_brute = np.abs(ours - theirs).sum() / 2, np.abs(ours - brute).sum() / 2
    return {
        "distance, boxwise from BoTorch": (from_theirs, from_theirs <= MAX_DISTANCE),
        "distance, boxwise from brute force": (from_brute, from_brute <= MAX_DISTANCE),
        "distance, BoTorch from brute force": (np.abs(theirs - brute).sum() / 2, None),
    } | ranking(ours, ours, theirs, brute)


def one_shot(case, function, samplers, choices, score):
    """BoTorch's value of a tree from each probe, whose later points are the `choices` of the highest `score`."""
    choices, values = torch.tensor(choices), []
    for probe in torch.tensor(case.probes):
        model, tree = case.model, [probe[None, None]]
        for sampler in samplers:
            model = model.fantasize(tree[-1], sampler)
            scores = score(model)(choices.view(-1, *[1] * len(model.batch_shape), 1, 2))
            tree.append(choices[scores.argmax(dim=0)].unsqueeze(-2))
        values.append(function(torch.cat([level.reshape(1, -1, 2) for level in tree], dim=1)).item())
    return np.array(values)


def kg(seed):
    case = Case(seed)
    function = acquisition.qKnowledgeGradient(case.model, num_fantasies=128)
    theirs = one_shot(case, function, [function.sampler], case.points, acquisition.PosteriorMean)
    moves = case.covariance[:PROBES] / np.sqrt(case.covariance.diagonal()[:PROBES, None] + case.noise)
    brute = np.array([(case.mean + np.outer(quantiles(2000), move)).max(axis=1).mean() for move in moves])
    ours = case.ours(bw.policies.KnowledgeGradient())
    return ranking(ours, ours, theirs, brute - case.mean.max())


def max_value_search(case, policy, build, costs=1.0):
    maxima = case.draws[:, case.points[:, 1] == 1 if case.fidelity else slice(None)].max(axis=1)
    brute = case.information(np.digitize(maxima, np.quantile(maxima, np.arange(1, 16) / 16))) / costs
    # BoTorch's defaults, Gumbel maxima and 128 sampled results, are too rough to rank the probes that say little.
    function = partial(build, case.model, torch.rand(1000, 2))
    theirs = case.theirs(function(num_mv_samples=40, num_y_samples=8192, use_gumbel=False), at_once=1)
    ours = np.exp(case.ours(policy(samples=100))) / case.context.costs.unit
    return ranking(ours, case.ours(policy()), theirs, brute, NO_INFORMATION) | {
        "rank, boxwise with BoTorch and no floor": (rank(ours, theirs), None),
        "rank, BoTorch at its defaults with brute force": (rank(case.theirs(function()), brute), None),
    }


def given_our_maxima(case, policy, build):
    """Information for each unit of cost, in both libraries, about the same sampled maxima."""
    ours = np.exp(case.ours(policy())) / case.context.costs.unit
    function = build(case.model, torch.rand(10, 2), num_y_samples=8192)
    support = support_features(case.context)
    support = FullFidelity(case.context).features(support) if case.fidelity else support
    maxima = sample_maxima(case.context, policy().samples, support)  # the same draws as the policy's
    function.posterior_max_values = torch.tensor(case.context.objective.to_score(maxima))[:, None]
    return difference("given the same maxima", ours, case.theirs(function, at_once=1), SAMPLED)


def mes(seed):
    """Ours ignores noise and BoTorch's does not, so values are compared where there is next to none."""
    parts = bw.policies.MES, acquisition.qMaxValueEntropy
    return given_our_maxima(Case(seed, noise=1e-7), *parts) | max_value_search(Case(seed), *parts)


def mf_mes(seed):
    case, policy = Case(seed, fidelity=True), bw.policies.MultiFidelityMES
    build = partial(
        acquisition.qMultiFidelityMaxValueEntropy,
        cost_aware_utility=acquisition.InverseCostWeightedUtility(AffineFidelityCostModel(fixed_cost=FIXED_COST)),
        project=partial(project_to_target_fidelity, target_fidelities={1: 1.0}, d=2),
    )
    return given_our_maxima(case, policy, build) | max_value_search(case, policy, build, FIXED_COST + case.probes[:, 1])


def pes(seed):
    case = Case(seed)
    with torch.enable_grad():
        maximisers, _ = get_optimal_samples(case.model, torch.tensor([[0.0, 0], [1, 1]]), 100, num_restarts=2)
    theirs = case.theirs(qPredictiveEntropySearch(case.model, maximisers))
    brute = case.information(case.draws.argmax(axis=1))
    return ranking(case.ours(bw.policies.PES(samples=100)), case.ours(bw.policies.PES()), theirs, brute)


def simulated_gain(case, first, steps, runs=8000):
    """How far the best rises when EI picks each later probe, on drawn functions, with the posterior solved afresh."""
    truth, each = case.draws[:runs, :PROBES], np.arange(runs)[:, None]
    mean, covariance = case.mean[:PROBES], case.covariance[:PROBES, :PROBES]
    tried = np.full((runs, 1), first)
    for step in range(1, steps):
        cross = covariance[tried]
        weights = np.linalg.inv(covariance[tried[:, :, None], tried[:, None]] + case.noise * np.eye(step)) @ cross
        now = mean + np.einsum("rs,rsp->rp", truth[each, tried] - mean[tried], weights)
        sd = np.sqrt(np.maximum(covariance.diagonal() - (cross * weights).sum(axis=1), 1e-12))
        z = (now - np.maximum(truth[each, tried].max(axis=1), case.best)[:, None]) / sd
        ei = sd * (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) + z * ndtr(z))
        ei[each, tried] = -1
        tried = np.column_stack([tried, ei.argmax(axis=1)])
    return np.maximum(truth[each, tried].max(axis=1) - case.best, 0).mean()


def multistep_ei(seed):
    """The probes are the shortlist. There is next to no noise, so all three mean the same by the best so far."""
    case, policy = Case(seed, noise=1e-7), bw.policies.MultiStepEI()
    posterior, free = case.context.joint, np.zeros(PROBES)
    moments = posterior.predict(case.probes).mean, posterior.covariance(case.probes, case.probes)
    shortlist = Shortlist(*moments, posterior.noise_variance, posterior.best, free, free)

    def ours(draws):
        return posterior.unit * rollout_values(shortlist, draws, np.inf, 0.0)

    def theirs(*fantasies):
        samplers = [EvenSampler(count) for count in fantasies]
        ei, steps = acquisition.ExpectedImprovement, len(fantasies) + 1
        function = acquisition.qMultiStepLookahead(
            case.model, [1] * (steps - 1), None, samplers, [ei] * steps, [incumbent] * steps
        )
        return one_shot(case, function, samplers, case.probes, lambda model: ei(model, **incumbent(model)))

    def shuffled(count):
        return case.rng.permuted(np.tile(quantiles(count), (policy.steps - 1, 2, 1)), axis=2)

    two_steps = ours(np.tile(EvenSampler(16).normals, (1, 2, 1)))
    brute = np.array([simulated_gain(case, first, policy.steps) for first in range(PROBES)])
    same_draws = difference("two steps with the same fantasies", two_steps, theirs(16))
    many, tree = np.mean([ours(shuffled(256)) for _ in range(8)], axis=0), theirs(12, 5, 3)
    return (
        same_draws
        | difference("as a share of BoTorch's value", many / tree, 1, None)
        | difference("as a share of brute force's value", many / brute, 1, None)
        | {"share of the best value, the worst probe": (brute.min() / brute.max(), None)}
        | ranking(many, ours(shuffled(policy.fantasies)), tree, brute)
    )


METHODS = {
    method.__name__.replace("_", "-"): method for method in (logei, ucb, thompson, kg, mes, pes, multistep_ei, mf_mes)
}


def main(names):
    failed = []
    for name in names:
        print(f"# {name}: median (lowest to highest) of {len(SEEDS)} seeds")
        runs = []
        for seed in SEEDS:
            torch.manual_seed(seed)
            runs.append(METHODS[name](seed))
        for label in runs[0]:
            figures, passes = zip(*(run[label] for run in runs), strict=True)
            verdict = "" if passes[0] is None else "  ok" if all(passes) else "  FAILS"
            print(f"{label}: {np.median(figures):.3g} ({min(figures):.3g} to {max(figures):.3g}){verdict}", flush=True)
            if "FAILS" in verdict:
                failed.append(f"{name} ({label})")
    return f"disagreement: {'; '.join(failed)}" if failed else 0


if __name__ == "__main__":
    with torch.no_grad():
        run(main, METHODS)
