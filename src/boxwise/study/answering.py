"""What can be read from a study: its results, forecasts and figures."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from boxwise.answers.summary import as_json, as_text, spend
from boxwise.control.asktell import AskTell
from boxwise.control.opened import own_copy
from boxwise.record.trials import StopReason, Trial

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


class Answering(AskTell):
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
        return as_text(self.history, self.recommended)

    def status(self) -> dict[str, Any]:
        """The summary as plain data."""
        return as_json(self.history, self.recommended)

    @property
    def trials(self) -> list[Trial]:
        return [own_copy(trial) for trial in self.history.trials]

    @property
    def best(self) -> Trial | None:
        """The trial with the best observed value. None before any result."""
        best = self.history.best
        return best and own_copy(best)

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
        return f"<Study to {history.direction}: {len(history.trials)} trials, best {best}, spent {spend(history)}>"
