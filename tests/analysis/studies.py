"""Small studies that the tests of this folder share."""

import boxwise as bw
from tests.problems import GRID, LINE, MIXED, bowl, drive, mixed_cost, mixed_loss

OFF_CENTRE = bw.Pool([row for row in GRID if bowl(row)])
PRICED = [{"x": i / 11, "price": 1.0 + i} for i in range(12)]


def mixed_study(trials=14, objective=mixed_loss, cost=mixed_cost, **settings):
    study = bw.Study(MIXED, **{"seed": 0} | settings)
    drive(study, objective, cost, most=trials)
    return study


def priced_pool(**settings):
    return bw.Study(bw.Pool(PRICED, LINE), cost="price", seed=0, **settings)


def run_steps(study, grants):
    for _ in range(grants):
        if trial := study.ask():
            steps = range(trial.step + 1, trial.until + 1)
            study.tell(trial, [bowl(trial.params) + 0.3 / step for step in steps], cost=[1.0] * len(steps))
    return study


def infeasible_on_the_left(params):
    return bw.Result(bowl(params), constraints={"size": 0.45 - params["x"]})
