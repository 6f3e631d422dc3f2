import numpy as np
import pytest

import boxwise as bw

FIXED = {"epochs": 30, "total": np.float64(1.5), "name": "resnet", "amp": True, "clip": None}


@pytest.mark.parametrize("policy", ["pbgi", "sobol"])
def test_a_plain_value_is_given_to_every_trial_and_is_stored(policy, db):
    with bw.Study({"x": bw.Float(0, 2)} | FIXED, storage=db, where="x <= total", policy=policy) as study:
        study.optimize(lambda params: params["x"], n_trials=5, progress=False)
        with study.context() as context:
            assert context.dimensions == 1
    with bw.load(db) as study:
        for params in [*(trial.params for trial in study.trials), study.ask().params]:
            assert params.pop("x") <= 1.5
            assert repr(params) == repr(FIXED | {"total": 1.5})


@pytest.mark.parametrize("value", [[16, 32], (0, 1), {"lr": 0.1}, range(3), np.ones(1), float("nan"), len])
def test_what_may_be_meant_as_choices_or_a_range_is_refused(value):
    with pytest.raises(bw.InputError, match=r"parameter 'x' is .*; use bw\.Float"):
        bw.Study({"x": value})
