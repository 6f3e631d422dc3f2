"""Problems with several objectives, and tuners for them behind the interface of tuners.py. All are minimized."""

import csv
from functools import cache, partial

import moocore
import numpy as np
from replay import Replay
from tuners import Boxwise, Optuna, to_point

_WORST_SECOND = 0.9  # the quantile of a table's second objective beyond which a result adds no hypervolume


def zdt1(x):
    g = 1 + 9 * x[1:].mean()
    return [x[0], g * (1 - np.sqrt(x[0] / g))]


def dtlz2(x, k):
    angles, radius = x[: k - 1] * np.pi / 2, 1 + ((x[k - 1 :] - 0.5) ** 2).sum()
    return list(radius * np.append(1, np.cos(angles).cumprod())[::-1] * np.append(1, np.sin(angles)[::-1]))


REFERENCE = 1.1  # in each objective; both functions have fronts that run from 0 to 1
FUNCTIONS = {  # the function, its objectives, its parameters, and the hypervolume of its true front
    "zdt1": (zdt1, 2, 6, REFERENCE**2 - 1 / 3),
    "dtlz2": (partial(dtlz2, k=2), 2, 6, REFERENCE**2 - np.pi / 4),
    "dtlz2-3": (partial(dtlz2, k=3), 3, 6, REFERENCE**3 - np.pi / 6),
}


class FrontTable:
    """A table with a second objective. Both objectives run from 0 at their best to 1 at the reference point."""

    def __init__(self, replay, second):
        self.replay, self.second = replay, second
        gaps = self.second - self.second.min()
        self.points = np.column_stack([self.replay.regret, gaps / np.quantile(gaps, _WORST_SECOND)])
        self.whole = moocore.hypervolume(self.points, ref=[1, 1])

    def regret(self, rows):
        """The share of the best front's hypervolume that these rows miss."""
        return 1 - moocore.hypervolume(self.points[rows], ref=[1, 1]) / self.whole if len(rows) else 1.0


@cache
def read_front_table(path):
    with path.open(newline="") as file:
        return FrontTable(Replay(path), np.array([float(row["second"]) for row in csv.DictReader(file)]))


def has_second(path):
    with path.open(newline="") as file:
        return "second" in next(csv.reader(file))


def boxwise(policy, space, seed, budget, k):
    return Boxwise(space, seed, budget, objectives={f"f{i}": "minimize" for i in range(k)}, policy=policy)


class OptunaFront(Optuna):
    def __init__(self, sampler, space, seed, budget, k):
        import optuna

        super().__init__(sampler, space, seed, budget)
        self.study = optuna.create_study(sampler=self.study.sampler, directions=["minimize"] * k)

    def tell(self, loss, cost, ran=None):
        if ran is None:
            self.study.tell(self.trial, loss)
        else:
            self.study.tell(self.trial, state=self.trials.TrialState.FAIL)
            self.add(ran, loss)

    def add(self, params, losses):
        point = to_point(self.space, params)
        self.study.add_trial(self.trials.create_trial(params=point, distributions=self.domains, values=losses))


PEERS = {
    "optuna-gp": partial(OptunaFront, "GPSampler"),
    "optuna-tpe": partial(OptunaFront, "TPESampler"),
    "random": partial(OptunaFront, "RandomSampler"),
}
OURS = {
    "boxwise": partial(boxwise, "pbgi"),
    "logehvi": partial(boxwise, "logehvi"),
    "parego": partial(boxwise, "parego"),
}
TUNERS = OURS | PEERS
