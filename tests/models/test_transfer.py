"""The models of earlier studies, against dense calculations."""

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.stats import multivariate_normal

import boxwise as bw
from boxwise.models.gp import source_means, transfer
from boxwise.models.gp.source_means import Source, SourceMeans
from boxwise.spaces import as_space

SPACE = as_space({"x": bw.Float(1, 100), "y": bw.Float(0, 1), "kind": bw.Choice(["a", "b"])})


def wave(features, phase=0.0):
    return np.sin(4 * features[:, 0] + phase) + features[:, 1] ** 2 + features[:, 2]


def sources(count, size):
    rng = np.random.default_rng(0)
    samples = [SPACE.sample(rng, size) for _ in range(count)]
    scores = [wave(one, 0.3 * k) + rng.normal(0, 0.1, size) for k, one in enumerate(samples)]
    return SourceMeans(
        SPACE.layout, [Source(x, y, np.ones(3, dtype=bool)) for x, y in zip(samples, scores, strict=True)]
    )


@pytest.fixture(scope="module")
def means():
    return sources(3, 20)


def test_the_likelihood_is_that_of_a_dense_gaussian_on_contrasts(means):
    features = SPACE.sample(np.random.default_rng(1), 6)
    targets, guides, contrasts = wave(features), transfer._guides(3)[0], null_space(np.ones((1, 6))).T
    found = transfer._log_likelihoods(means, guides, features, targets[:, None], np.zeros(1))
    residual = means.prior_covariance(features, features) + transfer._roughness(means) * np.eye(6)

    def dense(guide, relation, scale):
        (_, slope, spread), size = transfer.RELATIONS[relation], transfer._SCALES[scale]
        covariance = size**2 * (spread**2 * residual + means.noise_variance * np.eye(6))
        mean = size * slope * means(features) @ guides[guide]
        return multivariate_normal(contrasts @ mean, contrasts @ covariance @ contrasts.T).logpdf(contrasts @ targets)

    cases = [(0, 1, 4), (3, 2, 6), (5, 3, 9), (2, 4, 5)]
    differences = [found[case] - dense(*case) for case in cases]
    assert np.ptp(differences) < 1e-3


def test_the_gradient_of_a_warm_posterior_matches_finite_differences(means):
    features, point = SPACE.sample(np.random.default_rng(1), 6), np.array([[0.3, 0.6, 1.0]])
    belief = transfer.infer_belief(means, features, wave(features))
    posterior = bw.models.GP().fit(bw.models.Data(features, wave(features), SPACE.layout, belief=belief), None)
    steps = 1e-5 * np.eye(3)[:2]
    slopes = (posterior.predict(point + steps).mean - posterior.predict(point - steps).mean) / 2e-5
    assert posterior.predict(point, True).mean_gradient[0, :2] == pytest.approx(slopes, rel=1e-3)


def test_the_surrogate_predicts_better_with_related_sources(means):
    features, held_out = np.split(SPACE.sample(np.random.default_rng(2), 104), [4])

    def correlation(belief):
        data = bw.models.Data(features, wave(features), SPACE.layout, belief=belief)
        return np.corrcoef(bw.models.GP().fit(data, None).predict(held_out).mean, wave(held_out))[0, 1]

    assert correlation(transfer.infer_belief(means, features, wave(features))) > 0.9 > correlation(None)


def test_a_subset_of_inducing_points_keeps_the_means(monkeypatch):
    points, exact = SPACE.sample(np.random.default_rng(3), 50), sources(2, 70)
    monkeypatch.setattr(source_means, "_MAX_INDUCING", 60)
    assert sources(2, 70)(points) == pytest.approx(exact(points), abs=0.1)
