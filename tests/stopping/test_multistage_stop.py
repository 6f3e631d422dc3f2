"""The default stopping rule in a study with steps."""

import numpy as np

import boxwise as bw
from boxwise.stopping import Gittins
from tests.problems import SQUARE


def test_a_plateau_of_top_results_lowers_the_gain_that_the_model_predicts():
    study = bw.Study(SQUARE, steps=4, cost=lambda params: 4, min_gain_per_cost=1e-12, seed=0)
    rng = np.random.default_rng(0)
    for i, (x, y) in enumerate(rng.random((18, 2)).tolist()):
        study.add({"x": x, "y": y}, 1 + 1e-5 * i if i < 6 else 2 + rng.random())
    with study.context() as context:
        predicted = Gittins(calibrated=False).check(context).gain_per_cost
    study.configure(min_gain_per_cost=predicted / 3)
    with study.context() as context:
        assert not Gittins(calibrated=False).check(context)
    assert study.ask() is None
    assert study.stop_reason.kind == "gain"
