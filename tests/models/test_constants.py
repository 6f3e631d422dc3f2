import numpy as np
import pytest

import boxwise as bw


def test_constants_do_not_change_the_predictions():
    points = [{"x": x, "y": y} for x, y in np.random.default_rng(0).random((16, 2)).tolist()]

    def predictions(constants):
        study = bw.Study({"x": bw.Float(0, 1), "y": bw.Float(0, 1)} | constants, budget=100)
        for one in points[:12]:
            study.add(one | constants, np.sin(5 * one["x"]) + one["y"] ** 2, cost=1 + 3 * one["x"])
        return np.array([(p.low, p.high, p.cost) for p in study.predict([one | constants for one in points[12:]])])

    constants = {f"c{i}": i if i % 2 else "adam" for i in range(20)}
    assert predictions(constants) == pytest.approx(predictions({}), abs=0.05)
