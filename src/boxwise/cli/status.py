"""boxwise status"""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from boxwise.cli.shared import Json, Name, Storage
from boxwise.values import count_of, format_cost, parse_number

if TYPE_CHECKING:
    from boxwise.analysis.estimate import Estimate
    from boxwise.history.history import History

_EXTRA = (
    "Forecast the gain from spending this much more, such as 500 or 2h. Default: the budget left, or as much again."
)


def status(
    storage: Storage,
    name: Name = None,
    extra: Annotated[str | None, typer.Option("--extra", "--extra-budget", metavar="AMOUNT", help=_EXTRA)] = None,
    trials: Annotated[int, typer.Option(metavar="N", min=1, help="Estimate the cost and time of N more trials.")] = 10,
    workers: Annotated[int, typer.Option(metavar="N", min=1, help="How many of those would run at once.")] = 1,
    as_json: Json = False,
) -> None:
    """Show a study's best settings, its spend, why it stopped and what more would buy."""
    from boxwise.analysis.advice import default_extra_budget, describe_forecast, verdict
    from boxwise.formatting import format_lines
    from boxwise.lab.campaign import restore_formula
    from boxwise.study import load

    with load(storage, name) as study:
        restore_formula(study)
        history = study.history
        amount = default_extra_budget(history) if extra is None else 0 if parse_number(extra) == 0 else extra
        forecast, estimate, price = study.forecast(amount), study.estimate(trials, workers), study.break_even_price
        if as_json:
            ahead = {"forecast": forecast and asdict(forecast), "estimate": estimate and asdict(estimate)}
            print(json.dumps(study.status() | ahead | {"break_even_price": price, "advice": study.advice()}, indent=2))
            return
        with study.context() as context:
            advice = verdict(context)
        lines = [
            ("Forecast", describe_forecast(history, forecast) if forecast else "too early to tell"),
            ("More trials", _bill(history, estimate)),
            ("Break-even", _break_even(history, price)),
            ("Advice", advice),
        ]
        print(study.summary(), format_lines(lines), sep="\n")


def _break_even(history: "History", price: float | None) -> str:
    from boxwise.lab.campaign import LabSettings
    from boxwise.lab.status import break_even

    if price is None:
        return "too early to tell"
    if price and LabSettings.of(history.settings).price:
        return break_even(history, price)
    return f"stop if min_gain_per_cost is {price:.3g} or more"


def _bill(history: "History", estimate: "Estimate | None") -> str:
    from boxwise.formatting import round_significant

    if estimate is None:
        hint = "; the cost function is not stored, so call study.estimate() in Python"
        return "nothing is known about their cost yet" + hint * history.settings.cost_function
    if not estimate.n_trials:
        return "none is left to run"
    figures = (estimate.cost, estimate.low, estimate.high)
    cost, low, high = (history.format_cost(round_significant(figure, 3)) for figure in figures)
    text = f"{estimate.n_trials:,} would cost about {cost}" + (
        f" (80% interval {low} to {high})" if low != high else ""
    )
    if estimate.seconds is None:
        return text
    return f"{text}, and take about {format_cost(estimate.seconds, True)} on {count_of(estimate.workers, 'worker')}"
