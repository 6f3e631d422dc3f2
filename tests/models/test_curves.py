"""The model of learning curves: its maths, and what it learns about early steps."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import boxwise as bw
from boxwise.models.gp.curve_kernel import CurveHyperparameterPrior, running_mean_variance
from boxwise.models.gp.curves import FITTED_CURVES
from boxwise.models.gp.hyperparameters import GPRegression
from tests.problems import LINE, SQUARE


def study_of(curves, space=LINE, stderr=None, steps=16, **settings):
    """`curves` pairs params with the values so far."""
    study = bw.Study(space, steps=steps, cost=lambda params: steps, seed=0, **settings)
    for params, values in curves:
        study.enqueue(params)
        study.tell(study.ask(), list(values), reached=len(values), stderr=stderr)
    return study


def test_the_gradient_against_finite_differences():
    rng, is_choice = np.random.default_rng(0), np.zeros(2, dtype=bool)
    params, runs = rng.random((8, 2)), rng.integers(8, size=20)
    inputs = np.column_stack([params[runs], rng.random(20), runs])
    targets = (inputs[:, 0] + inputs[:, 2] + 0.1 * rng.normal(size=20))[:, None]
    prior = CurveHyperparameterPrior(
        **vars(FITTED_CURVES.objective.of_hyperparameters(is_choice)),
        step_medians=FITTED_CURVES.medians,
        step_spreads=FITTED_CURVES.spreads,
        longest=30,
    )
    regression = GPRegression(inputs, is_choice, targets, 0 * targets, prior)
    theta = rng.normal(prior.median(2), 0.4)
    assert regression.loss(theta)[1] == pytest.approx(approx_fprime(theta, lambda t: regression.loss(t)[0]), abs=1e-3)


def test_the_updates_of_a_run_are_the_falls_in_the_variance_of_its_end():
    rng = np.random.default_rng(0)
    study = study_of([({"x": x, "y": y}, x + rng.normal(0, 0.1, 8)) for x, y in rng.random((6, 2))], SQUARE)
    with study.context() as context:
        posterior = context.runs.posterior
    taus = np.array([0.2, 0.6, 1.0])
    ahead = np.array([[0.4, 0.7, tau, -1] for tau in taus])
    covariance = posterior.gp.covariance(ahead, ahead)
    noisy = covariance + posterior.gp.noise_variances[0] * np.eye(3)
    explained = [covariance[2, :k] @ np.linalg.solve(noisy[:k, :k], covariance[:k, 2]) for k in (1, 2)]
    expected = np.sqrt(np.diff([0, *explained, covariance[2, 2]]))
    assert posterior.updates(ahead[-1:], taus[None])[0] == pytest.approx(expected, abs=1e-4)


def test_the_error_of_a_running_mean_against_sampling():
    steps = np.arange(1, 11)
    means = np.random.default_rng(0).normal(size=(100_000, 10)).cumsum(axis=1) / steps
    taus = np.log(steps) / np.log(10)
    expected = running_mean_variance(np.maximum.outer(taus, taus), 10)
    assert np.cov((means - means[:, -1:]).T) == pytest.approx(expected, abs=0.01)


def test_it_learns_whether_early_ranks_hold_say_nothing_or_reverse():
    def correlation_of_start_and_end(early):
        late, points = np.clip(np.arange(1, 17) / 6 - 1, 0, 1), np.random.default_rng(0).random((12, 2))
        curves = [({"x": x, "y": y}, (1 - late) * early(x, y) + late * np.sin(7 * x)) for x, y in points]
        with study_of(curves, SQUARE).context() as context:
            kernel = context.runs.posterior.gp.kernel
        inputs = np.array([[x, x, tau, -1 - x] for tau in (0, 1) for x in (0.0, 1.0)])
        lead = np.kron(np.eye(2), [1, -1])  # of one run over another, at the start and at the end
        [[start, both], [_, end]] = lead @ kernel.on(inputs)(inputs)[0] @ lead.T
        return both / np.sqrt(start * end)

    assert correlation_of_start_and_end(lambda x, y: np.sin(7 * x)) > 0.8
    assert abs(correlation_of_start_and_end(lambda x, y: np.sin(7 * y))) < 0.45
    assert correlation_of_start_and_end(lambda x, y: -np.sin(7 * x)) < -0.1


def test_a_large_standard_error_leaves_the_end_of_a_run_uncertain():
    def doubt(stderr):
        curves = [({"x": x}, [(x - 0.3) ** 2] * 2) for x in np.linspace(0, 1, 9)]
        with study_of(curves, stderr=stderr).context() as context:
            posterior, run = context.runs.posterior, context.runs.paused[np.array([3])]
            now, end = posterior.updates(run.inputs, np.array([[0.25, 1.0]]))[0]
            return now / end

    assert doubt(0.2) > 2 * doubt(1e-6)


def test_a_warm_start_reaches_the_model():
    earlier = bw.Study(LINE)
    for x in np.linspace(0, 1, 15):
        earlier.add({"x": x}, -x + 0.2 * np.sin(9 * x), cost=16)

    def lead_of_the_far_end(**settings):
        with study_of([({"x": x}, [-x]) for x in (0.3, 0.4)], **settings).context() as context:
            middle, end = context.runs.new(np.array([[0.4], [1.0]])).mean
            return end - middle

    assert lead_of_the_far_end(warm_start=[earlier]) > lead_of_the_far_end() + 0.5


def test_hyperparameters_that_were_stored_for_another_kernel_are_fitted_again():
    study = study_of([({"x": x}, [x]) for x in (0.1, 0.3, 0.5, 0.7, 0.9)])
    with study.context() as context:
        context.history.memos["curves"] = {"count": 5, "theta": [0.0] * 9}
    assert study.ask()
