"""With `best_step`, a run's value is that of its best step."""

import pytest

import boxwise as bw
from tests.problems import LINE


@pytest.mark.parametrize(("direction", "value"), [("minimize", 1.0), ("maximize", 5.0)])
def test_the_value_is_the_best_over_several_grants_and_a_restart(direction, value, db):
    study = bw.Study(LINE, direction=direction, steps=5, best_step=True, storage=db)
    study.tell(study.ask(), [5.0, None, 1.0], [1, 1, 1], reached=3)
    study = bw.load(db)
    trial = study.ask(new=False, whole=True)
    for _ in range(2):  # telling twice is harmless
        told = study.tell(trial, [2.0, 3.0], [1, 1], reached=5)
    assert (told.state, told.value, told.curve) == ("complete", value, (5.0, None, 1.0, 2.0, 3.0))


@pytest.mark.parametrize(("steps", "returned", "value"), [(3, None, 1.0), (9, None, 1.0), (9, 7.0, 1.0), (9, 0.5, 0.5)])
def test_a_generator_that_ends_early_or_returns_its_own_value(steps, returned, value):
    def train(params):
        for loss in (3.0, 1.0, 2.0):
            yield bw.Result(loss, cost=1, stderr=loss / 10)
        return returned

    study = bw.Study(LINE, steps=steps, best_step=True)
    study.enqueue({"x": 0.5})
    best = study.optimize(train, n_trials=1, progress=False).best
    assert best.value == value
    assert returned or best.stderr == 0.1


def test_it_needs_steps_and_one_objective_and_cannot_change_silently():
    with pytest.raises(bw.InputError, match="give steps="):
        bw.Study(LINE, best_step=True)
    with pytest.raises(bw.InputError, match="several objectives"):
        bw.Study(LINE, steps=2, best_step=True, objectives={"a": "minimize", "b": "minimize"})
    study = bw.Study(LINE, steps=2)
    study.tell(study.ask(whole=True), [1.0, 2.0], [1, 1])
    with pytest.raises(bw.InputError, match="best_step is True, but the stored"):
        study.configure(best_step=True)


def test_an_export_keeps_it(tmp_path):
    study = bw.Study(LINE, steps=3, best_step=True)
    study.tell(study.ask(whole=True), [3.0, 1.0, 2.0], cost=3)
    restored = bw.import_trials(bw.export_trials(study, tmp_path / "trials.csv")).study
    assert restored.best.value == 1.0
    restored.enqueue({"x": 0.123})
    assert restored.tell(restored.ask(whole=True), [6.0, 4.0, 5.0], cost=3).value == 4.0


def test_an_export_does_not_mix_with_runs_that_are_judged_by_their_last_step(tmp_path):
    study = bw.Study(LINE, steps=3, best_step=True)
    study.tell(study.ask(whole=True), [3.0, 1.0, 2.0], cost=3)
    with pytest.raises(bw.InputError, match="by its best step, but the study by its last"):
        bw.import_trials(bw.export_trials(study, tmp_path / "trials.csv"), bw.Study(LINE, steps=3))
