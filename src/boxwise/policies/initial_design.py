"""The first trials, before there is a model: spread out, but cheaply, after CArBO (Lee et al., arXiv 2003.10870)."""

import numpy as np
from scipy.spatial.distance import cdist

from boxwise.acquisition.context import Context
from boxwise.acquisition.scores import Outlook
from boxwise.history.trials import State
from boxwise.maths.numerics import Array, Mask, round_mantissa
from boxwise.models.gp.means import QuadraticMean
from boxwise.policies.base import Proposal
from boxwise.policies.coverage import NOMINAL_TRIALS, Untried
from boxwise.policies.warm_design import warm_design
from boxwise.spaces import FeatureLayout, LocalSampling
from boxwise.spaces.region import Region

MIN_INITIAL_TRIALS = 5  # for the published designs, and runs with steps
_TRIALS = 3
_SAFE_SHARE, _SMALL_SHARE = 1 / 16, 1 / 100  # of the budget
_COST_WEIGHT = 0.3
_MAX_COST_RATIO = 2.5  # to the cheapest candidate
_FAR_ENOUGH = 0.25  # a squared distance, for each parameter
_NEAR_BASELINE = 0.03  # likewise
_N_GLOBAL, _N_LOCAL, _MAX_TRIED = 128, 64, 200


def needs_initial_design(context: Context, trials: int = _TRIALS) -> bool:
    """The priors say enough for the model to take over after a few trials, unless all their values are equal."""
    count = context.history.states[State.COMPLETE] + len(context.history.pending)
    return not context.has_model or count < trials


def initial_design(context: Context) -> Proposal:
    """The first trial is near a first guess, and each later one far from those before, for what it costs.

    After a baseline, every second trial is a moderate step from it instead.
    """
    if belief := context.surrogates.belief:
        return warm_design(context, belief)
    rng, layout = context.rng("design"), context.space.layout
    tried, everywhere = context.observations.features[-_MAX_TRIED:], np.ones(len(layout.categorical))
    near = (
        LocalSampling(tried, _N_LOCAL, everywhere)
        if len(tried)
        else LocalSampling(_first_guess(layout, rng)[None], _N_LOCAL, everywhere / 1e9)
    )
    baseline = context.observations.baseline if len(context.history.trials) % 2 else None
    local = near if baseline is None else LocalSampling(baseline[None], _N_GLOBAL, everywhere)
    outlook, allowed = _candidates(context, context.space.sample(rng, _N_GLOBAL, local))
    squares = squared_distances(context, outlook.features, near.centres).min(axis=1)
    size = _size(context)
    if baseline is not None:
        step, to_baseline = size * _NEAR_BASELINE, squared_distances(context, outlook.features, local.centres)
        spacing = np.log(np.clip(squares, 1e-12, step)) - np.log(np.maximum(to_baseline[:, 0], step))
    elif len(tried):
        # Far enough is enough: the farthest points are corners. Ties go to the first candidate, a uniform draw.
        spacing = 0.5 * np.log(np.clip(squares, 1e-12, size * _FAR_ENOUGH))
        spacing += QuadraticMean(layout, getattr(context.surrogates.model, "favours_middle", True))(outlook.features)
    else:
        spacing = -0.5 * np.log(squares + 0.01)
    # Cost does not count under a hundredth of the budget. A trial that might take much of the budget is a last
    # resort, which keeps the steps short while it is unknown which way cost rises.
    budget = context.history.settings.budget or NOMINAL_TRIALS * context.costs.unit
    needed = round_mantissa(outlook.cost_to_start() / budget)
    safe = allowed & (needed <= max(_SAFE_SHARE, _MAX_COST_RATIO * needed[allowed].min()))
    score = spacing - _COST_WEIGHT * np.log(np.maximum(needed, _SMALL_SHARE))
    return Proposal(outlook.points[np.where(safe, score, -np.inf).argmax()], "design")


def _size(context: Context) -> float:
    """The number of parameters. For a region, that of a box whose random points lie as far apart, if that is less."""
    if not isinstance(context.space, Region):
        return context.dimensions
    points = context.space.sample(context.rng("size"), _N_LOCAL)
    return float(np.clip(6 * squared_distances(context, points, points).mean(), 1e-9, context.dimensions))


def _candidates(context: Context, points: Array) -> tuple[Outlook, Mask]:
    """Where costs are learned, only those with the most untried choices, whose costs are bound to be uncertain."""
    if len(context.history.trials) and context.space.layout.categorical.any() and not context.history.cost_is_known:
        outlook, tried = context.with_search(relax_budget=True).outlook(points), context.observations.features
        columns = np.flatnonzero(context.space.layout.categorical).tolist()
        untried = Untried({j: np.setdiff1d(outlook.features[:, j], [-1, *tried[:, j]]) for j in columns})
        counts = untried.count(outlook.features) * outlook.allowed
        if counts.any():
            return outlook, counts == counts.max()
    outlook = context.search.allowed_among(points)
    return outlook, outlook.allowed


def _first_guess(layout: FeatureLayout, rng: np.random.Generator) -> Array:
    """Where the user says it is cheap; otherwise about the middle, with whole numbers on the small side."""
    guess = np.where(layout.is_integer, 0.3, 0.5) + rng.uniform(-0.15, 0.15, len(layout.cheap))
    return np.where(np.isnan(layout.cheap), np.where(layout.categorical, -1.0, guess), layout.cheap)


def carbo_design(context: Context) -> Proposal:
    """Five random trials. Then remove the most expensive candidate and the closest one in turn, until one is left."""
    rng = context.rng("design")
    outlook = context.search.allowed_among(context.space.sample(rng, _N_GLOBAL))
    points = outlook.points[outlook.allowed]
    if len(context.history.trials) < MIN_INITIAL_TRIALS:
        return Proposal(rng.choice(points), "design")
    distances = squared_distances(context, outlook.features[outlook.allowed], context.observations.features).min(axis=1)
    penalties, left = (outlook.cost.log_mean[outlook.allowed], -distances), np.ones(len(points), dtype=bool)
    for turn in range(len(points) - 1):
        left[np.where(left, penalties[turn % 2], -np.inf).argmax()] = False
    return Proposal(points[left][0], "design")


def squared_distances(context: Context, these: Array, those: Array) -> Array:
    """Between features, where two different choices are half a range apart."""
    categorical = context.space.layout.categorical
    squares = cdist(these[:, ~categorical], those[:, ~categorical], "sqeuclidean")
    if categorical.any():
        squares += cdist(these[:, categorical], those[:, categorical], "hamming") * categorical.sum() / 4
    return np.asarray(squares)
