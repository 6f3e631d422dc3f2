"""What can be read from a study: its results, forecasts and figures."""

import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from boxwise.analysis.advice import advice
from boxwise.analysis.break_even import break_even_price
from boxwise.analysis.estimate import Estimate, estimate
from boxwise.analysis.forecast import Forecast, forecasts
from boxwise.analysis.prediction import Prediction, predictions
from boxwise.analysis.summary import format_spend, summary_json, summary_text
from boxwise.analysis.what_if import without_budget
from boxwise.errors import InputError
from boxwise.history.trials import StopReason, Trial, copy_trial
from boxwise.policies import Grid, Random, Sobol
from boxwise.study.ask import AskTell
from boxwise.study.settings import Budget
from boxwise.values import finite_number, parse_budget, whole_number

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


class QueryMixin(AskTell):
    def forecast(self, extra_budget: Budget, *, limit: float | None = None) -> Forecast | None:
        """What spending this much more than `spent` would gain. None if it is too early to tell.

        `limit` is the best value possible, or infinity for none. By default the results suggest it, such as 0 or 100.
        """
        found = self.forecasts([extra_budget], limit=limit)
        return found[0] if found else None

    def forecasts(self, extra_budgets: Iterable[Budget], *, limit: float | None = None) -> list[Forecast] | None:
        """Like `forecast` for each amount, in about the time of one."""
        if isinstance(extra_budgets, str) or not isinstance(extra_budgets, Iterable):
            raise InputError(f"extra_budgets is {extra_budgets!r}; give a list of amounts, or call forecast()")
        if limit is not None and finite_number(limit) is None and limit not in (math.inf, -math.inf):
            raise InputError(f"limit is {limit!r}; give the best value that is possible, or math.inf if there is none")
        extras = [_amount(extra) for extra in extra_budgets]
        with self.context() as context:
            return forecasts(without_budget(context), extras, None if limit is None else float(limit))

    @property
    def break_even_price(self) -> float | None:
        """The lowest `min_gain_per_cost` at which the study would stop now. None if it is too early to tell."""
        with self.context() as context:
            return break_even_price(context)

    def estimate(self, n_trials: int, workers: int = 1) -> Estimate | None:
        """The cost and time of this many more trials. None while nothing is known about cost."""
        if not whole_number("workers", workers):
            raise InputError("workers is 0; give the number of trials that run at once, 1 or more")
        with self.context() as context:
            samples_evenly = isinstance(self._parts().with_default_parts()["policy"], Random | Sobol | Grid)
            return estimate(without_budget(context), whole_number("n_trials", n_trials), int(workers), samples_evenly)

    def advice(self) -> str:
        """Whether to go on, in a sentence or two."""
        with self.context() as context:
            return advice(context)

    def predict(self, params: Iterable[Mapping[str, Any]]) -> list[Prediction] | None:
        """The result and the cost to expect from a trial at each of these params. None before there is a model."""
        with self.context() as context:
            return predictions(without_budget(context), params)

    def report(self, path: str | os.PathLike[str] = "report.html") -> Path:
        """Write one HTML file that opens offline."""
        from boxwise.report import write_report  # Plotly and pandas load only if they are needed

        return write_report(self, path)

    def figures(self) -> "dict[str, Figure]":
        """The report's figures by name, for a notebook."""
        from boxwise.report import figures

        return figures(self)

    def to_dataframe(self) -> "pd.DataFrame":
        """One row for each trial."""
        from boxwise.report import trial_frame

        return trial_frame(self)

    def summary(self) -> str:
        """The best settings, the spend and why it stopped."""
        return summary_text(self.history, self.recommended)

    def status(self) -> dict[str, Any]:
        """The summary as plain data."""
        return summary_json(self.history, self.recommended)

    @property
    def trials(self) -> list[Trial]:
        return [copy_trial(trial) for trial in self.history.trials]

    @property
    def best(self) -> Trial | None:
        """The trial with the best observed value. None before any result."""
        best = self.history.best
        return best and copy_trial(best)

    @property
    def direction(self) -> str:
        return self.history.direction

    @property
    def budget(self) -> float | None:
        return self.history.settings.budget

    @property
    def spent(self) -> float:
        """The cost of all trials, failed ones too, and where cost is measured time, that of choosing them."""
        return self.history.spent

    @property
    def remaining(self) -> float:
        """What is left of the budget; infinite without one."""
        return max(self.history.remaining, 0.0)

    @property
    def overshoot(self) -> float:
        """How far `spent` is over the budget."""
        return max(-self.history.remaining, 0.0)

    @property
    def overhead(self) -> float:
        """The seconds that boxwise itself has taken."""
        return self.history.overhead

    @property
    def stop_reason(self) -> StopReason | None:
        """Why the study last stopped. None if it has not, or has been given more to do since."""
        return self.history.stop_reason

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        history = self.history
        best = history.best and history.best.value
        return (
            f"<Study to {history.direction}: {len(history.trials)} trials, best {best}, spent {format_spend(history)}>"
        )


def _amount(extra: Budget) -> float:
    if finite_number(extra) == 0:
        return 0.0
    with suppress(InputError):
        if (size := parse_budget(extra)[0]) < math.inf:
            return size
    raise InputError(f"the extra budget is {extra!r}; give a finite number >= 0, or a duration such as '90s' or '2h'")
