"""Contracts that every named part keeps. A new row in the table of parts is tested here with no further work."""

import json

import numpy as np
import pytest
from problems import GRID, MIXED, SQUARE, bowl, distinct, drive, mixed_cost, mixed_loss, slope

import boxwise as bw
from boxwise import parts

PROBLEMS = {
    "continuous": (SQUARE, bowl, slope),
    "mixed": (MIXED, mixed_loss, mixed_cost),
    "pool": (bw.Pool(GRID), bowl, slope),
}
EVERY_PART = [(role, name) for role, named in parts.NAMED.items() for name in named]


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("policy", parts.NAMED["policy"])
def test_a_policy_suggests_new_points_within_the_budget_whatever_the_units(policy, problem):
    space, objective, cost = PROBLEMS[problem]
    study = bw.Study(space, budget=70.3, cost=cost, policy=policy, seed=0)
    suggested = drive(study, objective, cost=None)
    assert distinct(suggested) == len(suggested) > 6
    assert study.spent <= 70.3
    assert np.any([trial.origin == policy for trial in study.trials])
    flipped = bw.Study(space, direction="maximize", budget=703, cost=lambda p: 10 * cost(p), policy=policy, seed=0)
    assert drive(flipped, lambda params: -7 * objective(params), cost=None) == suggested


@pytest.mark.parametrize(("role", "name"), EVERY_PART)
def test_a_part_survives_storage(role, name):
    part = parts.resolve(role, name)
    stored = json.loads(json.dumps({role: parts.to_json(role, part)}))
    assert parts.Parts(stored, {})[role] == part


def test_pbgi_is_bold_with_much_budget_and_frugal_with_little():
    def suggestion(policy, budget):
        study = bw.Study({"x": bw.Float(0, 1)}, budget=budget, cost=lambda p: 30 ** p["x"], policy=policy, seed=0)
        for x in (0, 0.1, 0.4, 0.5, 0.6, 0.9, 1):
            study.add({"x": x}, np.cos(4 * np.pi * x) - 0.6 * x, charge=False)
        return study.ask().params["x"]

    assert (
        max(suggestion("eipu", 1e6), suggestion("pbgi", 30))
        < 0.5
        < min(suggestion("logei", 30), suggestion("pbgi", 1e6))
    )
