"""Fronts and hypervolumes, against moocore."""

import moocore
import numpy as np
import pytest

from boxwise.maths.pareto import hypervolume, improvement, non_dominated, open_boxes


@pytest.mark.parametrize("k", [2, 3, 4])
@pytest.mark.parametrize("decimals", [1, 12])  # with many ties, and with none
def test_fronts_hypervolumes_and_improvements_agree_with_moocore(k, decimals):
    rng = np.random.default_rng(k)
    for count in (1, 2, 7, 60):
        points = np.abs(rng.normal(size=(count, k)))
        points = (points / np.linalg.norm(points, axis=1)[:, None] * rng.uniform(0.8, 1, (count, 1))).round(decimals)
        reference = np.full(k, 0.1)
        volume = moocore.Hypervolume(reference, maximise=True)
        assert (non_dominated(points) == moocore.is_nondominated(points, maximise=True, keep_weakly=True)).all()
        assert hypervolume(points, reference) == pytest.approx(volume(points), abs=1e-12)
        boxes = open_boxes(points, reference)
        for new in rng.uniform(0, 1.2, (10, k)):
            assert improvement(boxes, new) == pytest.approx(
                volume(np.vstack([points, new])) - volume(points), abs=1e-12
            )
