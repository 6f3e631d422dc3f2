"""What one Tune trial has reported, over all its attempts."""

from dataclasses import dataclass, field

from ray.air.constants import TRAINING_ITERATION
from ray.tune.result import TIME_TOTAL_S

from boxwise.history.outcomes import read_cost
from boxwise.values import Params, finite_number


@dataclass
class TrialReports:
    """Tune retries a trial from its last checkpoint without telling the searcher, so iterations can repeat."""

    number: int  # in the study
    reports: dict[int, float | None] = field(default_factory=dict)  # the metric, by iteration
    cost: float | None = None  # of every attempt since the trial was last charged
    iterations: int = 0  # how many ran since then, repeats included
    full_cost: float | None = None  # from a cost function that needed the config as it ran
    seconds: float = 0.0
    totals: list[tuple[int, float]] = field(default_factory=list)  # iterations, with the cost reported at each
    outcomes: dict[str, float | None] = field(default_factory=dict)  # the latest value of each later objective
    last_result: list[float | None] = field(default_factory=list)

    def record(self, trial_id: str, result: Params, metrics: list[str], cost_key: str) -> None:
        metric, *others = metrics
        self.outcomes |= {name: finite_number(result[name]) for name in others if name in result}
        signature = [finite_number(result.get(key)) for key in (TRAINING_ITERATION, TIME_TOTAL_S, metric, cost_key)]
        if signature == self.last_result or not (metric in result or cost_key in result):
            return  # Tune sends a trial's last result up to three times
        self.last_result, self.seconds = signature, finite_number(result.get(TIME_TOTAL_S)) or 0.0
        self.iterations += metric in result
        latest = next(reversed(self.reports), 0)
        iteration = result.get(TRAINING_ITERATION, latest + 1)
        if iteration <= latest:
            self.reports = {earlier: value for earlier, value in self.reports.items() if earlier < iteration}
        if metric in result:
            self.reports[iteration] = finite_number(result[metric])
        if cost_key in result:
            total = read_cost(f"trial {trial_id}", result[cost_key])
            self._add_cost(iteration, total, is_restart=result.get("iterations_since_restore") == 1)

    def mark_charged(self, is_complete: bool) -> None:
        """An unfinished trial keeps its reports, since a restored experiment may resume it."""
        self.cost, self.iterations = None, 0
        if is_complete:
            self.reports, self.totals = {}, []

    def _add_cost(self, iteration: int, total: float, is_restart: bool) -> None:
        while self.totals and self.totals[-1][0] >= iteration:
            self.totals.pop()
        before = self.totals[-1][1] if self.totals else 0.0
        if is_restart and total < before:  # the user's counter was not in the checkpoint
            before = 0.0
        self.cost = max((self.cost or 0.0) - before + total, 0.0)
        self.totals.append((iteration, total))
