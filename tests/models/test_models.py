import logging
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import boxwise as bw
from boxwise.models import GP, LinearCost, LogCostGP
from boxwise.models.gp.cholesky import whitener_of
from boxwise.models.gp.exact import OutputScalePrior
from boxwise.models.gp.hyperparameters import GPRegression, HyperparameterPrior, subsample_rows
from boxwise.models.gp.kernels import Kernel
from boxwise.models.gp.stationary import STATIONARY_KERNELS
from boxwise.models.gp.warping import OutputWarps
from boxwise.spaces import TreeSpace
from tests.problems import bowl, data_of, drive


def points(count, seed, categorical=False):
    features = np.random.default_rng(seed).random((count, 3))
    if categorical:
        features[:, 2] = np.floor(4 * features[:, 2])
    return features


def regression(categorical=False, trend=0.0):
    features = points(25, 0, categorical)
    targets = (np.sin(5 * features[:, :1]) + features[:, 1:2] * features[:, 2:]) + 3
    prior = HyperparameterPrior(0.5, 1.0, 0.7, 0.01, 2.0, scale=OutputScalePrior(1.0), trend=trend)
    return GPRegression(features, np.array([False, False, categorical]), targets, np.zeros_like(targets), prior)


THETA = np.log([0.4, 0.9, 1.7, 0.02, 2.0])
SHAPES = pytest.mark.parametrize(("nominal", "trend"), [(False, 0.0), (True, 0.0), (False, 1.0), (True, 1.0)])


def test_posterior_matches_scikit_learn():
    problem, new = regression(), points(40, 1)
    ours = problem.gp(THETA)
    # A huge constant kernel stands for our flat prior on the level.
    kernel = ours.amplitude * kernels.Matern(np.exp(THETA[:3]), nu=2.5) + kernels.ConstantKernel(1e6)
    theirs = GaussianProcessRegressor(kernel, alpha=ours.amplitude * 0.02, optimizer=None)
    mean, sd = theirs.fit(problem.features, problem.targets[:, 0]).predict(new, return_std=True)
    assert ours.predict(new).mean == pytest.approx(mean, abs=1e-5)
    assert ours.predict(new).sd == pytest.approx(sd, abs=1e-5)
    assert ours.fitted == pytest.approx(theirs.predict(problem.features), abs=1e-5)


def test_likelihood_matches_integrating_scikit_learns_over_the_amplitude():
    problem = regression()

    def integrated(theta):
        amplitudes = np.geomspace(0.01, 20, 80)
        shape = kernels.Matern(np.exp(theta[:3]), nu=2.5) + kernels.WhiteKernel(np.exp(theta[3]))
        fits = [GaussianProcessRegressor(a * shape + kernels.ConstantKernel(1e6), optimizer=None) for a in amplitudes]
        logs = np.array([fit.fit(problem.features, problem.targets).log_marginal_likelihood() for fit in fits])
        return np.logaddexp.reduce(logs - np.log(amplitudes) - 1 / amplitudes)  # inverse-gamma(1, 1), in log amplitude

    other = THETA + np.array([0.5, -0.3, 0.2, 1.0, 0])
    ours = problem.gp(THETA).log_likelihood - problem.gp(other).log_likelihood
    assert ours == pytest.approx(integrated(THETA) - integrated(other), abs=1e-3)


@SHAPES
def test_hyperparameter_gradient_matches_finite_differences(nominal, trend):
    problem = regression(nominal, trend)
    expected = approx_fprime(THETA, lambda theta: problem.loss(theta)[0], 1e-6)
    assert problem.loss(THETA)[1] == pytest.approx(expected, abs=1e-4)


def assert_gradients(predictor, at, columns):
    prediction = predictor.predict(at, gradient=True)
    for j in columns:
        up, down = predictor.predict(at + 1e-6 * np.eye(3)[j]), predictor.predict(at - 1e-6 * np.eye(3)[j])
        assert prediction.mean_gradient[:, j] == pytest.approx((up.mean - down.mean) / 2e-6, abs=1e-5)
        assert prediction.sd_gradient[:, j] == pytest.approx((up.sd - down.sd) / 2e-6, abs=1e-5)


@SHAPES
def test_prediction_gradients_match_finite_differences(nominal, trend):
    gp = regression(nominal, trend).gp(THETA)
    assert_gradients(gp, points(6, 2, nominal), range(2))
    assert_gradients(gp.fantasize(points(2, 3, nominal)), points(6, 2, nominal), range(2))


def test_choices_have_no_order():
    problem, new = regression(categorical=True), points(10, 4, categorical=True)
    before = problem.gp(THETA).predict(new)
    for features in (problem.features, new):
        features[:, 2] = np.array([2, 0, 3, 1])[features[:, 2].astype(int)]
    assert problem.gp(THETA).predict(new).mean == pytest.approx(before.mean)


def test_fantasizing_reduces_variance_only_locally():
    gp, pending, elsewhere = regression().gp(THETA), points(3, 5), points(20, 6)
    before = gp.predict(elsewhere)
    after = gp.fantasize(pending)
    assert after.predict(pending).sd.max() < 1e-3 < gp.predict(pending).sd.min()
    assert after.predict(elsewhere).mean == pytest.approx(before.mean)
    assert (after.predict(elsewhere).sd <= before.sd + 1e-12).all()
    assert np.array_equal(gp.predict(elsewhere).sd, before.sd)


def test_a_singular_covariance_is_repaired_and_logged(caplog):
    problem = regression().on(np.zeros(30, dtype=int))
    with caplog.at_level(logging.INFO, "boxwise"):
        gp = problem.gp(np.log([1, 1, 1, 1e-300, 1]))
    assert "singular" in caplog.text
    assert np.isfinite(gp.predict(points(3, 0)).mean).all()


def test_the_fit_finds_the_noise_and_the_parameter_that_matters():
    features = points(150, 7)
    posterior = GP().fit(
        data_of(features, np.sin(6 * features[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 150)), None
    )
    assert posterior.lengthscales[0] < posterior.lengthscales[1:].min() / 4
    noise_sd = np.sqrt(posterior.gp.amplitude * posterior.gp.noise) * posterior.unit
    assert 0.06 < noise_sd < 0.14


def test_the_warp_helps_where_scores_have_a_long_bad_tail():
    def score(features):
        return -np.exp(12 * ((features - 0.4) ** 2).sum(axis=1))

    seen, near_the_top = points(50, 8), 0.3 + 0.2 * points(100, 9)
    errors = []
    for model in (GP(), GP(warp=False)):
        posterior = model.fit(data_of(seen, score(seen)), None)
        errors.append(np.abs(posterior.to_score(posterior.predict(near_the_top).mean) - score(near_the_top)).mean())
    assert errors[0] < errors[1] / 5


@pytest.mark.parametrize("seed", range(5))
def test_warps_keep_order_invert_and_know_their_slopes(seed):
    scores = np.sort(-np.random.default_rng(seed).lognormal(0, 1.5, 30))
    warps = OutputWarps(scores, nonlinear=True)
    for warp, targets in enumerate(warps.targets.T):
        assert (np.diff(targets) > 0).all()
        assert warps.to_score(warp, targets) == pytest.approx(scores, rel=1e-5)
        slopes = (warps.to_score(warp, targets + 1e-6) - warps.to_score(warp, targets - 1e-6)) / 2e-6
        assert [warps.unit(warp, target) for target in targets] == pytest.approx(slopes, rel=1e-4)
        assert np.ptp(warps.log_slopes[:, warp] + np.log(slopes)) < 1e-4


def test_the_quadratic_mean_favours_the_middle_of_a_range_until_the_data_say_otherwise():
    corner, seen = np.array([[0.5, 0.99, 0.99], [0.5, 0.5, 0.5]]), points(40, 3)
    few = np.column_stack([np.linspace(0, 1, 5), np.full((5, 2), 0.7)])
    quadratic, level = (GP(dome=dome).fit(data_of(few, few[:, 0]), None) for dome in (True, False))
    assert np.diff(quadratic.predict(corner).mean) > 0.3 > 0.1 > abs(np.diff(level.predict(corner).mean))
    assert_gradients(quadratic, seen[:5], range(3))
    rng = np.random.default_rng(0)
    assert quadratic.paths(rng, 2000)(corner, False)[0].mean(axis=1) == pytest.approx(
        quadratic.predict(corner).mean, abs=0.1
    )
    taught = GP().fit(data_of(seen, seen.sum(axis=1)), None)
    assert taught.to_score(taught.predict(corner).mean) == pytest.approx(corner.sum(axis=1), abs=0.05)


REAL = TreeSpace({"rate": bw.Float(0.01, 10), "depth": bw.Int(1, 9), "kind": bw.Choice(list("abcd"))})


def real_posterior(count=12, **options):
    """On a space with an input warp and a Choice, and with costs: every part of the default GP is in use."""
    seen = REAL.sample(np.random.default_rng(0), count)
    data = data_of(seen, np.sin(4 * seen[:, 0]) + seen[:, 1] + (seen[:, 2] == 1), REAL)
    return GP(**options).fit(replace(data, costs=(seen, 2 * seen[:, 1] + (seen[:, 2] == 2))), None)


def test_gradients_of_the_default_gp_match_finite_differences():
    posterior, at = real_posterior(), REAL.sample(np.random.default_rng(1), 6)
    at[:, 1] = np.clip(at[:, 1], 0.1, 0.9)  # the quadratic mean is flat beyond a range
    assert_gradients(posterior, at, range(2))
    assert_gradients(posterior.fantasize(REAL.sample(np.random.default_rng(2), 2)), at, range(2))
    theta = np.array(posterior.memo["theta"]) + 0.3
    expected = approx_fprime(theta, lambda one: posterior.regression.loss(one)[0], 1e-6)
    assert posterior.regression.loss(theta)[1] == pytest.approx(expected, abs=1e-3)


def test_paths_of_the_default_gp_have_its_mean_covariance_and_gradient():
    posterior, rng = real_posterior(5, kernel="matern52"), np.random.default_rng(1)
    at = REAL.sample(rng, 6)
    draws, covariance = (
        np.hstack([posterior.paths(rng, 300)(at, False)[0] for _ in range(20)]),
        posterior.covariance(at, at),
    )
    assert draws.mean(axis=1) == pytest.approx(posterior.predict(at).mean, abs=0.1)
    assert np.cov(draws) == pytest.approx(covariance, abs=0.08 * covariance.max())
    assert covariance.diagonal() == pytest.approx(posterior.predict(at).sd ** 2)
    assert posterior.paired_covariance(at, at[::-1]) == pytest.approx(covariance[:, ::-1].diagonal())
    path, step = posterior.paths(rng, 1), np.array([2e-4, 0, 0])
    difference = (path(at + step, False)[0] - path(at - step, False)[0])[:, 0] / 4e-4
    assert path(at, True)[1][:, 0] == pytest.approx(difference, rel=0.03, abs=0.05)


def test_a_more_expensive_trial_is_expected_to_be_better_until_results_say_otherwise():
    ends = np.array([[0.5, 0.0, 0.5], [0.5, 1.0, 0.5]])

    def lead_of_the_expensive_end(seen, scores):
        data = replace(data_of(seen, scores), costs=(points(20, 1), 4 * points(20, 1)[:, 1]))
        return np.diff(GP().fit(data, None).predict(ends).mean)[0]

    few, many = np.column_stack([np.linspace(0, 1, 4), np.full((4, 2), 0.5)]), points(20, 2)
    assert lead_of_the_expensive_end(few, few[:, 0]) > 0.5
    assert lead_of_the_expensive_end(many, many[:, 0] - many[:, 1]) < -1


def test_a_positive_range_that_spans_decades_is_resolved_at_its_low_end():
    def error(low):
        space, at = TreeSpace({"x": bw.Float(low, 10)}), np.geomspace(0.002, 0.1, 20)[:, None]
        seen = np.array([[0.001], [0.004], [0.02], [0.08], [0.3], [0.6], [1.0]])
        posterior = GP().fit(data_of(seen, np.sin(np.log(seen[:, 0])), space), None)
        return np.abs(posterior.to_score(posterior.predict(at).mean) - np.sin(np.log(at[:, 0]))).mean()

    assert error(0.01) < 0.85 * error(0)  # a range from 0 is not warped


@pytest.mark.parametrize("seed", range(3))
def test_an_optimum_in_a_corner_is_found_quickly(seed):
    study = bw.Study({f"x{i}": bw.Float(0, 1) for i in range(4)}, budget=14, cost=lambda _: 1.0, seed=seed)
    drive(study, lambda params: sum(params.values()), None)
    assert study.best.value < 0.05


def test_a_penalty_does_not_flatten_the_real_scores():
    targets = OutputWarps(np.array([-1e50, -1e50, -5, -4, -3, -2, -1.0]), nonlinear=True).targets
    assert (np.diff(targets[1:], axis=0) > 0.05).all()


def test_the_cost_model_extrapolates_a_power_law():
    seen, far = 0.5 * points(15, 10), 0.5 + 0.5 * points(20, 11)
    exponents = np.array([4.0, -1.0, 0.0])
    model = LogCostGP().fit(data_of(seen, seen @ exponents), None)
    assert np.abs(model.predict(far).mean - far @ exponents).max() < 0.3
    assert_gradients(model, far, range(3))


@pytest.mark.parametrize(("name", "nu"), [("matern32", 1.5), ("matern52", 2.5), ("squared-exponential", np.inf)])
@pytest.mark.parametrize("sign", [1, -1])
def test_fixed_hyperparameters_give_the_textbook_posterior_and_paths_drawn_from_it(name, nu, sign):
    seen, new = points(12, 0), points(8, 1)
    values = 7 + 3 * np.sin(5 * seen[:, 0])
    model = GP(kernel=name, warp=False, lengthscale=0.4, noise=0.01, mean=5, sd=2)
    ours = model.fit(replace(data_of(seen, sign * values), sign=sign), None)
    theirs = GaussianProcessRegressor(4 * kernels.Matern(0.4, nu=nu), alpha=0.04, optimizer=None).fit(seen, values - 5)
    mean, covariance = theirs.predict(new, return_cov=True)
    assert sign * ours.to_score(ours.predict(new).mean) == pytest.approx(5 + mean, abs=1e-4)
    assert ours.unit**2 * ours.covariance(new, new) == pytest.approx(covariance, abs=1e-4)
    assert ours.paired_covariance(new, new[::-1]) == pytest.approx(ours.covariance(new, new[::-1]).diagonal())
    rng = np.random.default_rng(0)
    draws = sign * ours.to_score(np.hstack([ours.paths(rng, 200)(new, False)[0] for _ in range(30)]))
    assert draws.mean(axis=1) == pytest.approx(5 + mean, abs=0.1)
    assert np.cov(draws) == pytest.approx(covariance, abs=0.2)
    if nu < 2:
        return  # its paths bend too sharply for a difference in single precision
    path, step = ours.paths(rng, 1), np.array([0, 1e-3, 0])
    difference = (path(new + step, False)[0] - path(new - step, False)[0])[:, 0] / 2e-3
    assert path(new, True)[1][:, 1] == pytest.approx(difference, abs=0.02)


@pytest.mark.parametrize("profile", STATIONARY_KERNELS.values())
@pytest.mark.parametrize(
    "scale", [OutputScalePrior(1.0), OutputScalePrior(2.0, amplitude_is_known=True), OutputScalePrior(1.0, level=2.0)]
)
def test_hyperparameter_gradients_under_other_kernels_and_known_scales(profile, scale):
    problem = regression(categorical=True)
    problem = replace(problem, prior=replace(problem.prior, stationary=profile, scale=scale))
    expected = approx_fprime(THETA, lambda theta: problem.loss(theta)[0], 1e-6)
    assert problem.loss(THETA)[1] == pytest.approx(expected, abs=1e-3)


SIZES = TreeSpace({"width": bw.Int(8, 512), "epochs": bw.Int(1, 100, log=True), "kind": bw.Choice(["a", "b"])})


@pytest.mark.parametrize(
    ("features", "cost"),
    [
        (None, lambda p: p["width"] ** 2 * p["epochs"] * (1 + (p["kind"] == "b")) / 1e5),
        (lambda p: [p["width"] ** 2, p["epochs"]], lambda p: 0.5 + 3e-5 * p["width"] ** 2 + 0.02 * p["epochs"]),
    ],
)
@pytest.mark.parametrize("outlier", [1, 100])
def test_the_linear_cost_model_recovers_an_exact_law_despite_an_outlier(features, cost, outlier):
    seen, new = (SIZES.sample(np.random.default_rng(seed), 14) for seed in (0, 1))
    logs, expected = (np.log([cost(params) for params in SIZES.decode(some)]) for some in (seen, new))
    logs[3] += np.log(outlier)
    model = LinearCost(features).fit(data_of(seen, logs, SIZES), None)
    assert model.predict(new).mean == pytest.approx(expected, abs=1e-4 if outlier == 1 else 0.02)


def test_the_linear_cost_model_does_not_shun_an_untried_choice():
    space = {"x": bw.Float(0, 1), "y": bw.Float(0, 1), "kind": bw.Choice(list("abcdefgh"))}
    study = bw.Study(space, budget=40, cost_model="linear", seed=0)
    suggested = drive(study, lambda p: bowl(p) + "abcdefgh".index(p["kind"]) / 20, lambda p: 1 + p["x"])
    assert len({params["kind"] for params in suggested}) > 4


def test_thinning_keeps_the_best_and_the_latest():
    ranked = np.random.default_rng(0).permutation(5000)
    kept = set(subsample_rows(5000, 900, ranked))
    assert len(kept) == 900
    assert kept > {*ranked[:300], *range(4700, 5000)}


@pytest.mark.parametrize("count", [191, 192, 230, 300])
def test_an_extended_factor_is_exact_and_does_not_depend_on_the_cache(count):
    def kernel(rows, lengthscale=0.4):
        return Kernel(points(300, 0, True)[:rows], np.array([False, False, True]), np.full(3, lengthscale), trend=1.0)

    noises = np.linspace(1e-4, 1e-2, count)
    whitener_of(kernel(count, 0.9), noises)
    cold = whitener_of(kernel(count), noises)
    matrix = kernel(count)(kernel(count).features)[0] + np.diag(noises)
    assert cold == pytest.approx(np.linalg.inv(np.linalg.cholesky(matrix)), abs=1e-6)
    whitener_of(kernel(count - 1), noises[:-1])
    assert np.array_equal(whitener_of(kernel(count), noises), cold)


def test_a_large_study_keeps_its_best_and_latest_results():
    seen = points(1100, 3)
    scores = -((seen - 0.4) ** 2).sum(axis=1)
    kept = {tuple(row) for row in GP().fit(data_of(seen, scores), None).gp.kernel.features}
    assert 990 <= len(kept) <= 1024
    assert kept > {tuple(row) for row in seen[[*np.argsort(-scores)[:300], *range(800, 1100)]]}
