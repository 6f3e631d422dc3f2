"""The one estimate of future gain, through the stop and the forecast."""

import math

import numpy as np
import pytest

import boxwise as bw
from boxwise.acquisition.gain import FITTED
from boxwise.analysis.forecast import forecast_arrays
from tests.problems import SQUARE, bowl, drive


@pytest.mark.parametrize("seed", range(3))
def test_the_forecasts_slope_is_the_rate_at_which_the_study_stops(seed):
    study = bw.Study(SQUARE, cost=lambda params: 1.0, seed=seed)
    drive(study, lambda params: 1 + bowl(params) ** 0.5, None, most=20)
    assert study.forecast(1, limit=math.inf).mean == pytest.approx(study.break_even_price, rel=0.03)
    study.configure(min_gain_per_cost=1e9)
    price = study.break_even_price
    assert study.ask() is None
    assert study.stop_reason.evidence["gain_per_cost"] == pytest.approx(price)


@pytest.mark.parametrize("growth", [0.2, 1.0, 6.0])
def test_the_figures_of_a_forecast_agree_with_draws(growth):
    """New bests arrive as a Poisson process with an exponential rate."""
    features, rng, count = np.array([math.e, 3.0, 1.5, 0.4, 1.0]), np.random.default_rng(0), 400_000
    scale, odds = (math.prod(features**exponents) for exponents in (FITTED.scale, FITTED.odds))
    draws = (rng.poisson(odds * growth * rng.exponential(size=count)) > 0) * rng.exponential(size=count) ** FITTED.tail
    draws *= 2 * scale * growth / draws.mean()
    gain, low, high, chance, mean = forecast_arrays(features, 2.0, np.array(growth), math.inf)
    assert (chance, mean) == pytest.approx(((draws > 0).mean(), draws.mean()), rel=0.03)
    assert np.abs(draws - gain).mean() < 1.1 * np.abs(draws - np.median(draws)).mean()
    assert (low, high) == pytest.approx(np.quantile(draws, [0.1, 0.9]), rel=0.05, abs=1e-3)


def bump_on_a_plateau(params):
    distance = math.hypot(params["x"] - 0.25, params["y"] - 0.75)
    return 0.9 + 1e-4 * params["x"] + 0.09 * max(1 - (distance / 0.195) ** 2, 0)


@pytest.mark.parametrize("seed", range(6))
def test_a_plateau_with_a_slight_tilt_does_not_end_a_study(seed):
    study = bw.Study(SQUARE, direction="maximize", min_gain_per_cost=1e-4, seed=seed)
    while (trial := study.ask()) and not (study.best and study.best.value > 0.98):
        study.tell(trial, bump_on_a_plateau(trial.params), cost=1)
    assert study.best.value > 0.98


def test_large_values_whose_differences_are_worth_the_price_are_no_plateau():
    study = bw.Study(SQUARE, min_gain_per_cost=1e-3, seed=0)
    assert len(drive(study, lambda params: 5000 + bowl(params))) < 25
    assert study.stop_reason.kind == "gain"


def test_a_plateau_with_nothing_beyond_it_ends():
    study = bw.Study(SQUARE, min_gain_per_cost=1e-4, seed=0)
    assert len(drive(study, lambda params: 0.9 + 1e-4 * params["x"])) == 50
    assert study.stop_reason.kind == "gain"
