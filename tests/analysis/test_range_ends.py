import json

import numpy as np
import pytest

import boxwise as bw


def explored(parameter, values, loss, noise=0.0, **settings):
    """A full grid over the parameter `p`, a parameter `y` with its best value inside, and one with no effect."""
    space = {"p": parameter, "y": bw.Float(2, 3), "idle": bw.Float(2, 5)}
    study, rng = bw.Study(space, seed=0, **settings), np.random.default_rng(0)
    sign = -1 if settings.get("direction") == "maximize" else 1
    for position, value in zip(np.linspace(0, 1, len(values)), values, strict=True):
        for y in (2.0, 2.25, 2.5, 2.75, 3.0):
            result = loss(position) + (y - 2.5) ** 2 + rng.normal(0, noise)
            study.add({"p": value, "y": y, "idle": rng.choice([2.0, 5.0])}, sign * result, cost=1)
    return study


def ends(study):
    return [tuple(end.values()) for end in study.status()["ranges_to_widen"]]


def falling(position):
    return 2 - position


def rising(position):
    return 1 + position


@pytest.mark.parametrize(
    ("parameter", "values", "loss", "expected"),
    [
        (bw.Float(2, 5), np.linspace(2, 5, 7), falling, [("p", "high", 5)]),
        (bw.Float(1e-4, 1, log=True), np.geomspace(1e-4, 1, 7), rising, [("p", "low", 1e-4)]),
        (bw.Float(1e-4, 1, log=True), np.geomspace(1e-4, 1, 7), falling, [("p", "high", 1)]),
        (bw.Int(2, 8), range(2, 9), rising, [("p", "low", 2)]),
        (bw.Ordinal([16, 32, 64, 128]), [16, 32, 64, 128], falling, [("p", "high", 128)]),
        (bw.Ordinal([128, 64, 32, 16]), [128, 64, 32, 16], falling, [("p", "low", 16)]),
        (bw.Float(2, 5), np.linspace(2, 5, 7), lambda at: 1 + (at - 0.6) ** 2, []),
        (bw.Float(2, 5), np.linspace(2, 5, 11), lambda at: 1 + (at - 1) ** 2, []),  # the optimum is the end itself
        (bw.Float(2, 5), [2, 5], lambda at: 1.0, []),
        (bw.Int(2, 3), [2, 3], falling, []),
        (bw.Choice([2, 3, 4, 5]), [2, 3, 4, 5], falling, []),
        (bw.Float(0, 5), np.linspace(0, 5, 7), rising, []),
        (bw.Float(0.5, 1), np.linspace(0.5, 1, 7), falling, []),
        (bw.Float(0, 100), np.linspace(0, 100, 7), falling, []),
        (bw.Int(1, 7), range(1, 8), rising, []),
        (bw.Ordinal([2, 4, 8, None]), [2, 4, 8, None], falling, []),
    ],
)
def test_only_an_end_that_can_move_and_has_gain_beyond_it_is_named(parameter, values, loss, expected):
    assert ends(explored(parameter, values, loss)) == expected


def test_noise_does_not_make_a_parameter_with_no_effect_look_too_narrow():
    assert ends(explored(bw.Int(2, 6), range(2, 7), falling, noise=0.03, direction="maximize")) == [("p", "high", 6)]


def test_every_output_names_the_range(boxwise, db, tmp_path):
    study = explored(bw.Int(2, 6), range(2, 7), falling, storage=db)
    report = study.report(tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (study.advice(), study.summary(), boxwise("status", db)[1], report):
        assert "Widen the range of p above 6" in text
    status = json.loads(boxwise("status", db, "--json")[1])
    assert status["ranges_to_widen"] == [{"parameter": "p", "side": "high", "bound": 6}]
