import numpy as np
import pytest

import boxwise as bw


def decisions(seed, seconds):
    study, made = bw.Study({"a": bw.Float(1e-3, 10, log=True)}, steps=3, seed=seed, direction="maximize"), []
    while trial := study.ask(new=len(study.trials) < 10):
        made.append((trial.number, trial.params, trial.until))
        a, steps = trial.params["a"], np.arange(trial.step, trial.until)
        values = -((np.log10(a) + 1.3) ** 2) + 0.1 * steps + 0.3 * np.sin(50 * a * (steps + 1))
        study.tell(trial, values, seconds=[seconds] * len(steps), reached=trial.until)
    return made


@pytest.mark.parametrize("seed", [0, 2])
def test_without_a_budget_measured_times_do_not_change_a_seeded_search_with_steps(seed):
    assert decisions(seed, 1e3) == decisions(seed, 1e-6)
