import numpy as np
import pytest

import boxwise as bw
from tests.problems import SQUARE, drive, slope


def test_predictions_cover_new_noisy_results():
    rng, study = np.random.default_rng(0), bw.Study(SQUARE, cost=slope, policy="sobol", seed=0)

    def noisy(params):
        return 50 + 20 * params["x"] + rng.normal()

    drive(study, noisy, None, most=80)
    points = [{"x": x, "y": y} for x, y in rng.random((400, 2))]
    predictions = study.predict(points)
    assert 0.7 < np.mean([one.low < noisy(at) < one.high for one, at in zip(predictions, points, strict=True)]) < 0.92
    assert [one.value for one in predictions] == pytest.approx([50 + 20 * at["x"] for at in points], abs=2)
    assert [one.cost for one in predictions] == list(map(slope, points))
    assert study.predict([]) == []
