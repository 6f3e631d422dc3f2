"""boxwise status"""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from boxwise.cli.objectives import Weight, Within, front_lines, read_preference
from boxwise.cli.shared import Json, Name, Storage
from boxwise.values import count_of, format_cost, parse_number

if TYPE_CHECKING:
    from boxwise.analysis.estimate import Estimate
    from boxwise.history.history import History

_EXTRA = "Also forecast the gain from spending this much more, such as 500 or 2h."


def status(
    storage: Storage,
    name: Name = None,
    extra: Annotated[str | None, typer.Option("--extra", "--extra-budget", metavar="AMOUNT", help=_EXTRA)] = None,
    trials: Annotated[int, typer.Option(metavar="N", min=1, help="Estimate the cost and time of N more trials.")] = 10,
    workers: Annotated[int, typer.Option(metavar="N", min=1, help="How many of those would run at once.")] = 1,
    front: Annotated[
        bool, typer.Option("--front", help="List every result on the Pareto front, with its settings.")
    ] = False,
    weight: Weight = None,
    within: Within = None,
    as_json: Json = False,
) -> None:
    """Show whether a study is worth continuing, its best parameters, its spend and why it stopped."""
    from boxwise.analysis.advice import default_extra_budget, describe_forecast
    from boxwise.formatting import format_lines
    from boxwise.lab.campaign import restore_formula
    from boxwise.study import load

    preference = read_preference(weight, within)
    with load(storage, name) as study:
        restore_formula(study)
        history = study.history
        amount = default_extra_budget(history) if extra is None else 0 if parse_number(extra) == 0 else extra
        forecast, estimate, price = study.forecast(amount), study.estimate(trials, workers), study.break_even_price
        if as_json:
            predictions = {"forecast": forecast and asdict(forecast), "estimate": estimate and asdict(estimate)}
            print(
                json.dumps(
                    study.status() | predictions | {"break_even_price": price} | preference.json(study), indent=2
                )
            )
            return
        lines = [
            ("More trials", _describe_estimate(history, estimate)),
            ("Break-even", _describe_break_even(history, price)),
        ]
        if extra is not None:  # the advice in the summary has its own forecast
            lines += [("Forecast", describe_forecast(history, forecast) if forecast else "too early to say")]
        lines += (front_lines(study) if front else []) + preference.lines(study)
        print(study.summary(), format_lines(lines), sep="\n")


def _describe_break_even(history: "History", price: float | None) -> str:
    from boxwise.formatting import format_number
    from boxwise.lab.campaign import LabSettings
    from boxwise.lab.goal import break_even

    if price is None:
        return "too early to say"
    if price and LabSettings.of(history.settings).price:
        return break_even(history, price)
    if not price:
        return "no further gain is expected at any cost"
    gain = format_number(price) + (" of the hypervolume" if history.has_several_objectives else "")
    return f"continuing pays if you accept a gain of {gain} per {history.cost_unit} (min_gain_per_cost)"


def _describe_estimate(history: "History", estimate: "Estimate | None") -> str:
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
