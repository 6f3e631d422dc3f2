import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import boxwise as bw
from boxwise.models.gp.exact import OutputScalePrior
from boxwise.models.gp.hyperparameters import GPRegression, HyperparameterPrior
from boxwise.models.gp.known_noise import KnownNoiseRegression
from boxwise.models.gp.warping import OutputWarps

LAYOUT = bw.Study({"x": bw.Float(0, 1), "y": bw.Float(0, 1)}).history.space.layout
RNG = np.random.default_rng(0)
FEATURES, NEW, STDERRS = RNG.random((25, 2)), RNG.random((30, 2)), RNG.uniform(0, 3, 25)
SCORES = 50 + 7 * np.sin(5 * FEATURES[:, 0]) + STDERRS * RNG.standard_normal(25)


def test_standard_errors_match_scikit_learns_alpha_for_each_sample():
    model = bw.models.GP(kernel="matern52", warp=False, lengthscale=0.3, noise=0.01, mean=48, sd=5)
    posterior = model.fit(bw.models.Data(FEATURES, SCORES, LAYOUT, stderrs=STDERRS), None)
    theirs = GaussianProcessRegressor(25 * kernels.Matern(0.3, nu=2.5), alpha=STDERRS**2 + 0.25, optimizer=None)
    mean, sd = theirs.fit(FEATURES, SCORES - 48).predict(NEW, return_std=True)
    ours = posterior.predict(NEW)
    assert posterior.to_score(ours.mean) == pytest.approx(48 + mean, abs=1e-3)
    assert ours.sd * posterior.unit == pytest.approx(sd, abs=1e-3)


def test_a_standard_error_goes_through_the_slope_of_each_warp():
    warps = OutputWarps(SCORES, nonlinear=True)
    for warp, variances in enumerate(warps.variances(STDERRS).T):
        above, below = (warps.to_score(warp, warps.targets[:, warp] + step) for step in (1e-6, -1e-6))
        assert np.sqrt(variances) * (above - below) / 2e-6 == pytest.approx(STDERRS, rel=1e-3)


def test_the_fit_with_known_noise_follows_scikit_learns_likelihood():
    targets, variances = (SCORES[:, None] - 50) / 5, (STDERRS[:, None] / 5) ** 2
    prior = HyperparameterPrior(0.5, 1.0, 0.7, 0.01, 2.0, scale=OutputScalePrior(1.0))
    known = KnownNoiseRegression(GPRegression(FEATURES, np.zeros(2, bool), targets, 0 * targets, prior), variances)
    theta = np.log([0.4, 0.9, 0.02, 1.0])

    def theirs(amplitude):
        kernel = amplitude * kernels.Matern([0.4, 0.9], nu=2.5) + kernels.ConstantKernel(1e6)
        process = GaussianProcessRegressor(kernel, alpha=variances[:, 0] + 0.02 * amplitude, optimizer=None)
        return process.fit(FEATURES, targets).log_marginal_likelihood()

    small, large = (known.given(0, amplitude).gp(theta).log_likelihood for amplitude in (0.3, 4.0))
    assert small - large == pytest.approx(theirs(0.3) - theirs(4.0), abs=1e-3)
    point = np.append(theta, 0.7)
    expected = approx_fprime(point, lambda at: known.loss(0, at)[0], 1e-6)
    assert known.loss(0, point)[1] == pytest.approx(expected, abs=1e-3)
