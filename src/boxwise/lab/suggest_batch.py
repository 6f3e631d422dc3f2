"""Writing the next batch, or the price of every candidate, to a sheet."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from boxwise.analysis.remaining_trials import expected_costs
from boxwise.errors import InputError
from boxwise.formatting import Line, round_significant
from boxwise.history.trials import State, Trial
from boxwise.lab.campaign import Campaign, available_values, representative_points, resolve_parameter_name
from boxwise.lab.purchases import listed_value
from boxwise.sheets.formatting import cell_value
from boxwise.sheets.reading import read_sheet
from boxwise.sheets.writing import Cell, check_destination, write_sheet
from boxwise.spaces import Space
from boxwise.values import Params, count_of, parse_number

_ANOTHER_NAME = "give another name, or leave out -o to have the sheets numbered"


def suggest(
    campaign: Campaign, output: Path | None, stem: Path, fix_flags: Sequence[tuple[str, str]], more: bool
) -> tuple[Path | None, list[Line]]:
    """Write the next batch, and return its path or None. Without `output`, the name is `stem` and a number."""
    study, lab_settings = campaign.study, campaign.lab_settings
    fixed = _fixed_params(study.history.space, fix_flags)
    batch, lines = [] if more else campaign.waiting, list[Line]()
    numbered = (stem.with_name(f"{stem.name}-batch-{number}{lab_settings.suffix}") for number in count(1))
    earlier = [output] if output else []
    while output is None and (path := next(numbered)).exists():
        earlier.append(path)
    path = output or path
    if batch:
        waiting = f"{count_of(len(batch), 'experiment')} with no result yet, so nothing new is suggested"
        lines += [("Waiting for", f"{waiting}; record them, mark them skipped, or add --more")]
        if sheets := _sheets_with_batch(campaign, earlier, batch):
            share = "some" if sheets[1:] else "them"
            return sheets[0], [*lines, *(("Sheet", f"{one} has {share}, and was left as it is") for one in sheets)]
    check_destination(path, _ANOTHER_NAME)
    if not (batch := batch or study.ask_batch(lab_settings.size, same=lab_settings.same, fixed=fixed)):
        reason: str = study.stop_reason or "nothing more can start until some results are recorded"
        if study.stop_reason and study.stop_reason.kind == "gain":
            reason = "at your --worth, no experiment is expected to gain more than it costs"
        return None, [
            ("No new batch", "no untried experiment with those values is worth its price" if fixed else reason)
        ]

    to_fill = [campaign.metric, *campaign.outcomes, campaign.heading("actual cost"), campaign.heading("notes")]
    to_fill = [name for name in to_fill if not (lab_settings.counts and name == campaign.heading("actual cost"))]
    header = [
        campaign.heading("id"),
        *campaign.parameter_names,
        *to_fill,
        campaign.heading("price"),
        *campaign.prediction_headings,
    ]
    forecasts = _prediction_cells(campaign, [trial.params for trial in batch], [trial.expected_cost for trial in batch])
    rows = [
        [campaign.id_of(trial.number), *_parameter_cells(campaign, trial.params), *[None] * len(to_fill), *forecast]
        for trial, forecast in zip(batch, forecasts, strict=True)
    ]
    try:
        write_sheet(path, header, rows, to_fill=to_fill)
    except InputError as error:
        raise InputError(f"{error}. The batch is kept: suggest again to write it") from None
    return path, [
        *lines,
        ("Sheet", f"{path}, with {count_of(len(batch), 'experiment')}"),
        *_batch_summary(campaign, batch),
    ]


def list_prices(campaign: Campaign, path: Path) -> list[Line]:
    """Write the current price of every candidate, or of a grid over the ranges. No budget is reserved."""
    check_destination(path, "give another name")
    with campaign.study.context() as context:
        space = context.history.space
        points = representative_points(context.space)
        if passes_where := context.surrogates.passes_where:
            points = points[passes_where(points)]
        prices, all_params = expected_costs(context, points, space.features(points)), context.space.decode(points)
    if prices is None:
        raise InputError("no price is known yet; give --price, or record some actual costs first")
    forecasts = _prediction_cells(campaign, all_params, prices.tolist())
    rows = [
        [*_parameter_cells(campaign, params), *forecast] for params, forecast in zip(all_params, forecasts, strict=True)
    ]
    write_sheet(path, [*campaign.parameter_names, campaign.heading("price"), *campaign.prediction_headings], rows)
    amount = campaign.study.history.format_cost
    span = f"from {amount(prices.min())} to {amount(prices.max())}"
    return [("Prices", f"{path} lists {count_of(len(rows), 'experiment')}, {span}; nothing was reserved")]


def _fixed_params(space: Space, fix_flags: Sequence[tuple[str, str]]) -> Params:
    fixed, available = dict[str, Any](), available_values(space) if fix_flags else {}
    for written, text in fix_flags:
        if (name := resolve_parameter_name(written, space, "--fix")) in fixed:
            raise InputError(f"--fix is given twice for {name!r}; keep one value, or suggest a batch for each")
        if values := available[name]:
            fixed[name] = listed_value(name, text.strip(), values)
        else:
            number = parse_number(text)
            fixed[name] = space.parameters[name].check(f"--fix {name}", text if number is None else number)
    return fixed


def _sheets_with_batch(campaign: Campaign, paths: Sequence[Path], batch: Sequence[Trial]) -> list[Path]:
    """The latest sheets that together hold the whole batch, or [] if some trial is in none of them."""
    missing, sheets = {trial.number for trial in batch}, list[Path]()
    for path in reversed(paths):
        with suppress(InputError):
            sheet = read_sheet(path, [campaign.heading("id"), campaign.metric])
            column = sheet.column(campaign.heading("id"))
            if found := missing & {campaign.number_in(row.cells[column]) for row in sheet.rows}:
                missing, sheets = missing - found, [path, *sheets]
        if not missing:
            return sheets
    return []


def _parameter_cells(campaign: Campaign, params: Params) -> list[Cell]:
    return [cell_value(params[name]) if name in params else None for name in campaign.parameter_names]


def _prediction_cells(campaign: Campaign, all_params: list[Params], prices: Sequence[float | None]) -> list[list[Cell]]:
    space = campaign.study.history.space
    # A batch may have been suggested before the space was narrowed.
    inside = [i for i, params in enumerate(all_params) if _is_in_space(space, params)]
    rows = [[_rounded(price, 6)] for price in prices]
    for name in campaign.objectives:
        low, high = (name == campaign.metric and campaign.lab_settings.bounds) or (-math.inf, math.inf)
        predicted = campaign.study.predict([all_params[i] for i in inside], objective=name)
        predictions = dict(zip(inside, predicted or [], strict=False))
        for row, one in zip(rows, map(predictions.get, range(len(rows))), strict=True):
            row += [_rounded(min(max(x, low), high), 4) for x in (one.value, one.low, one.high)] if one else [None] * 3
    return rows


def _is_in_space(space: Space, params: Params) -> bool:
    try:
        space.check(params)
    except InputError:
        return False
    return True


def _rounded(number: float | None, digits: int) -> Cell:
    return None if number is None else cell_value(round_significant(number, digits))


def _batch_summary(campaign: Campaign, batch: Sequence[Trial]) -> list[Line]:
    history, lab_settings = campaign.study.history, campaign.lab_settings
    amount, budget, lines = history.format_cost, history.settings.budget, list[Line]()
    if all(trial.expected_cost is not None for trial in batch) and (budget or not lab_settings.counts):
        total = ("" if history.cost_is_known else "about ") + amount(sum(one.expected_cost or 0.0 for one in batch))
        left = f", which leaves {amount(max(round(history.available, 9), 0.0))} of {amount(budget)}" if budget else ""
        lines += [("Batch price", total + left)]
    numbers = {trial.number for trial in batch}
    before = [trial for trial in history.trials if trial.number not in numbers and trial.state != State.LOST]
    to_buy = [
        f"{value} for {amount(price)}"
        for name, value, price in history.settings.purchases or []
        if price
        and any(trial.params.get(name) == value for trial in batch)
        and not any(trial.params.get(name) == value for trial in before)
    ]
    lines += [("To buy", f"{', '.join(to_buy)}; each is in the price of the first row that needs it")] if to_buy else []
    if history.states[State.COMPLETE] < 2:
        lines += [("Predictions", "none yet; they begin once there are results")]
    return lines
