"""What a study keeps of the earlier studies that it starts from. They are evidence, and never its own trials."""

from collections.abc import Callable
from typing import Any, NamedTuple

from boxwise.values import Params

UNNAMED = "value"  # the name of an objective that has none


class EarlierTrial(NamedTuple):
    params: Params  # in its own study's space
    outcomes: dict[str, float]  # all that it measured, with the objectives if it finished
    cost: float | None = None  # of a full run
    failed: bool = False  # or broke a constraint that the objective itself reported
    steps: int | None = None  # in a full run
    curve: tuple[tuple[int, float], ...] = ()  # some steps, each with the first objective's value there


class EarlierRecord(NamedTuple):
    """One earlier study."""

    name: str
    objectives: dict[str, str]  # the direction of each, by name
    trials: list[EarlierTrial]

    def with_params(self, convert: Callable[[Params], Params]) -> "EarlierRecord":
        return self._replace(trials=[trial._replace(params=convert(trial.params)) for trial in self.trials])

    def to_json(self) -> dict[str, Any]:
        trials = [[*trial[:-1], [list(reading) for reading in trial.curve]] for trial in self.trials]
        return {"name": self.name, "objectives": self.objectives, "trials": trials}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "EarlierRecord":
        trials = [EarlierTrial._make([*fields, tuple(map(tuple, curve))]) for *fields, curve in stored["trials"]]
        return cls(stored["name"], stored["objectives"], trials)
