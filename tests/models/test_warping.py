import numpy as np
import pytest

from boxwise.models.gp.warping import OutputWarps

SCORES = np.array([83.5, 90.3, 90.7, 91.2])


@pytest.mark.parametrize("warp", range(8))
def test_a_warp_is_a_straight_line_below_the_worst_result(warp):
    warps = OutputWarps(SCORES, nonlinear=True)
    worst, steps = warps.targets[0, warp], np.arange(4.0)
    slope = (warps.to_score(warp, np.array([worst + 1e-6]))[0] - warps.to_score(warp, np.array([worst]))[0]) / 1e-6
    assert warps.to_score(warp, worst - steps) == pytest.approx(83.5 - slope * steps, rel=1e-4)
    assert warps.unit(warp, worst - 3) == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("warp", range(8))
def test_scores_and_targets_are_inverses_beyond_both_ends(warp):
    warps, scores = OutputWarps(SCORES, nonlinear=True), [-50, 83.5, 88, 91.2, 200]
    targets = np.array([warps.to_target(warp, score) for score in scores])
    assert warps.to_score(warp, targets) == pytest.approx(scores, rel=1e-5)
