"""Creating a campaign or changing its settings. Everything is validated before the study changes."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from boxwise.analysis.earlier_studies import earlier_study_lines
from boxwise.analysis.front import describe_thresholds
from boxwise.errors import InputError, one_of
from boxwise.formatting import Line, format_number
from boxwise.history.history import History
from boxwise.history.objectives import describe_objectives, directions_of
from boxwise.lab.campaign import (
    Campaign,
    LabSettings,
    as_pool_or_tree,
    available_values,
    representative_points,
    resolve_parameter_name,
    stored_study,
)
from boxwise.lab.candidates import read_candidates
from boxwise.lab.constraints import apply_limits, check_is_on_outcome, read_limits
from boxwise.lab.goal import min_gain_per_cost, read_objectives
from boxwise.lab.price_formula import PriceFormula
from boxwise.lab.purchases import listed_value, read_purchases
from boxwise.sheets.cells import column_key, match_names, read_number
from boxwise.sheets.columns import ChosenParameters
from boxwise.sheets.formatting import format_list, format_space
from boxwise.spaces import Pool, Space, TreeSpace
from boxwise.spaces.parameters import UNSET
from boxwise.spaces.rules import WhereFormula
from boxwise.spaces.where import Where, formula_columns
from boxwise.storage import Location
from boxwise.study import Study
from boxwise.study.settings import Settings, SettingsUpdate
from boxwise.values import count_of, finite_number, format_params, parse_number, value_key

_UNKNOWN, _NONE = "unknown", "none"


@dataclass(frozen=True)
class SuggestFlags:
    """The flags of `boxwise suggest`. A flag that is not given keeps its stored value."""

    objectives: Mapping[str, str] = field(default_factory=dict)  # the direction of each
    read_thresholds: Callable[[Mapping[str, str]], dict[str, float]] | None = None  # given the study's objectives
    params: ChosenParameters = field(default_factory=dict)
    candidates: str | None = None
    tab: str | None = None
    ignore: Sequence[str] = ()
    price: str | None = None
    buy: Sequence[str] = ()
    limits: Sequence[str] = ()
    where: Sequence[str] = ()
    same: Sequence[str] = ()
    bounds: str | None = None
    size: int | None = None
    suffix: str | None = None
    worth: str | None = None
    baseline: Mapping[str, str] | Literal[False] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # for Study


def set_up(storage: Location, name: str | None, flags: SuggestFlags) -> tuple[Campaign, list[Line]]:
    """Open or create the campaign. Also returns a description of its settings if they are new."""
    study = stored_study(storage, name)
    try:
        _check_goal(study.history if study else None, flags)
        if study:
            apply_limits(study)
        history = study.history if study else None
        before = LabSettings.of(history.settings) if history else LabSettings()
        objectives, stored_goal = read_objectives(flags.objectives, history), history and _goal_lines(history)
        limits = history.constraints if history else []
        if flags.limits:
            limits = read_limits([text for text in flags.limits if text != _NONE], objectives, history)
        lab_settings = replace(before, size=flags.size or before.size, suffix=flags.suffix or before.suffix)
        if flags.bounds:
            lab_settings = replace(lab_settings, bounds=_parse_range(flags.bounds))
        metric, limited = next(iter(objectives)), [limit.outcome for limit in limits]
        if len(objectives) == 1 and column_key(metric) in map(column_key, limited):
            remedy = "to stop once it is good enough, give --stopping target:value=N"
            raise InputError(
                f"--limit is for other outcomes than {metric!r}; drop it (--limit none removes all); {remedy}"
            )
        space, lab_settings, lines = _read_space(history, flags, lab_settings, list(objectives), limited)
        for objective in objectives:
            if column_key(objective) in map(column_key, space.parameters):
                raise InputError(f"{objective!r} is both a parameter and an outcome; rename one of them")
        for limit in limits:
            check_is_on_outcome(limit, space.parameters)
        if flags.same:
            lab_settings = replace(
                lab_settings, same=[resolve_parameter_name(one, space, "--same") for one in flags.same if one != _NONE]
            )
        lab_settings, pricing = _read_pricing(history, flags, lab_settings, space)
        settings: Any = {**flags.settings, **pricing, **lab_settings.as_settings()}
        settings["objectives"] = objectives if flags.objectives else None
        settings["thresholds"] = flags.read_thresholds and flags.read_thresholds(objectives)
        settings["constraints"] = [str(limit) for limit in limits]
        if flags.where:
            settings["where"] = _read_where(flags.where, space)
        elif history and history.settings.where and space is not history.space:
            Where(history.settings.where, space).check()
        if settings.get("replicates") is None:  # an experiment is repeated only on the user's word
            settings["replicates"] = bool(history and history.settings.replicates)
        if isinstance(budget := settings.get("budget"), str):
            settings["budget"] = read_number(budget.strip()) or budget  # such as $500
        settings["min_gain_per_cost"] = min_gain_per_cost(flags.worth, objectives, history)
        if flags.baseline is not None:
            settings["baseline"] = False if flags.baseline is False else _read_baseline(flags.baseline, space)
        if settings["thresholds"] and len(objectives) == 1:
            raise InputError("--threshold needs two or more objectives; add one, or limit an outcome with --limit")
        if study is None:
            study = Study(as_pool_or_tree(space), storage=storage, name=name, **settings)
        else:
            SettingsUpdate(settings).apply_to(study.history.settings, space, study.history)
            if space is not study.history.space:
                if flags.where:  # the old formulas may not fit the new space
                    study.configure(where=[])
                study.reshape(as_pool_or_tree(space), keep_results=True)
            study.configure(**settings)
        apply_limits(study)
        campaign = Campaign(study)
    except BaseException:
        if study:
            study.close()
        raise
    has_changed = replace(lab_settings, size=0, suffix="") != replace(before, size=0, suffix="")
    is_new = has_changed or lines or flags.where or _goal_lines(study.history) != stored_goal
    is_new = is_new or flags.baseline is not None or flags.settings.get("warm_start") is not None
    return campaign, [*lines, *_describe(campaign)] if is_new else []


def _check_goal(history: History | None, flags: SuggestFlags) -> None:
    if history is None and not (flags.objectives and (flags.params or flags.candidates)):
        raise InputError(
            "there is no such study yet; check the path, or to start one say what to improve and what to choose from, "
            "as in --maximize yield --candidates FILE, or --maximize yield --param temperature=20..100:step=5"
        )
    if history and history.settings.has_steps:
        raise InputError("this study runs its trials in steps, which a sheet cannot hold; import them into a new one")


def _read_space(
    history: History | None, flags: SuggestFlags, lab_settings: LabSettings, objectives: list[str], limited: list[str]
) -> tuple[Space, LabSettings, list[Line]]:
    if flags.candidates:
        chosen = flags.params or dict.fromkeys(lab_settings.chosen)
        ignore = list(flags.ignore or lab_settings.ignore)
        found = read_candidates(
            flags.candidates,
            objectives=objectives,
            limited=limited,
            price=flags.price or lab_settings.price,
            chosen=chosen,
            ignore=ignore,
            must_have=flags.ignore,
            earlier=list(history.space.parameters) if history else None,
            tab=flags.tab,
        )
        skipped_rows = {"excluded": found.excluded, "repeated": found.repeated}
        counts = [
            f"{len(found.pool):,}",
            *(f"{count_of(n, f'{why} row')} left out" for why, n in skipped_rows.items() if n),
        ]
        counts += [f"row {format_list(found.remark_rows)} left out as units or remarks"] if found.remark_rows else []
        lines = [("Candidates", "; ".join(counts)), ("Parameters", format_space(found.pool))]
        lines += [("Not used", ", ".join(found.unused))] if found.unused else []
        if (
            flags.price is None
            and found.price_column
            and (lab_settings.counts or lab_settings.price == lab_settings.price_column)
        ):
            lab_settings = replace(lab_settings, price=found.price_column, counts=False)
        return (
            found.pool,
            replace(lab_settings, chosen=list(chosen), ignore=ignore, price_column=found.price_column),
            lines,
        )
    if flags.ignore or (flags.params and history and isinstance(history.space, Pool)):
        raise InputError("here --param and --ignore are about the columns of a sheet; give --candidates too")
    if history and not flags.params:
        return history.space, lab_settings, []
    parameters = dict(history.space.parameters) if history else {}
    for name, parameter in flags.params.items():
        if parameter is None:
            raise InputError(
                f"--param is {name!r}; write NAME=VALUES, as in temperature=20..100:step=5 or base=KOH,DBU"
            )
        earlier = list(history.space.parameters) if history else []
        if not (indices := match_names(name, earlier)) and history and history.trials and parameter.default is UNSET:
            remedy = f"say what they ran with, as in --param {name}=...:default=VALUE"
            raise InputError(f"the earlier experiments have no {name!r}; {remedy}, or {one_of(name, earlier)}")
        parameters[earlier[indices[0]] if indices else name] = parameter
    space = TreeSpace(parameters)
    lines = [("Parameters", format_space(space))]
    if continuous := [name for name, parameter in parameters.items() if parameter.levels == math.inf]:
        lines += [("Note", f"{', '.join(continuous)} can take any value; add :step=0.5 or similar to get round values")]
    return space, lab_settings, lines


def _read_pricing(
    history: History | None, flags: SuggestFlags, lab_settings: LabSettings, space: Space
) -> tuple[LabSettings, Settings]:
    is_known = bool(history and history.cost_is_known)
    if flags.price == _UNKNOWN and is_known:
        raise InputError("this study has prices already; give new ones, or start a new study")
    if flags.price is not None:
        lab_settings = replace(lab_settings, price=flags.price, counts=False)
    elif lab_settings.price is None and history and history.settings.cost_function:
        raise InputError(
            "this study's cost is a Python function, which is not stored; give it again as --price FORMULA"
        )
    elif lab_settings.price is None and history and history.settings.cost_column:
        lab_settings = replace(
            lab_settings, price=history.settings.cost_column, price_column=history.settings.cost_column
        )
    elif lab_settings.price is None:
        has_costs = history and any(trial.cost for trial in history.trials)
        lab_settings = replace(lab_settings, price=_UNKNOWN if has_costs else "1", counts=not has_costs)
    assert lab_settings.price is not None
    if flags.buy and (lab_settings.counts or lab_settings.price == _UNKNOWN):
        raise InputError("--buy comes on top of a price for each experiment; give --price too, such as --price 0")
    if lab_settings.price == _UNKNOWN:
        return lab_settings, {}
    available = available_values(space)
    purchases = {(name, value_key(value)): [name, value, price] for name, value, price in lab_settings.purchases}
    for text in flags.buy:
        purchases |= {(one[0], value_key(one[1])): list(one) for one in read_purchases(text, available)}
    bought: dict[str, dict[Any, float]] = {}
    for name, value, price in purchases.values():
        if value in (available.get(name) or ()):
            bought.setdefault(name, {})[value] = price
    columns = match_names(lab_settings.price, available) if isinstance(space, Pool) else []
    # Only a new formula is checked for misspelled choices: a stored one may name a choice that is now excluded.
    cost = (
        list(available)[columns[0]]
        if columns
        else PriceFormula(lab_settings.price, available if flags.price else dict.fromkeys(available))
    )
    if isinstance(cost, PriceFormula) and (flags.price or flags.params or flags.candidates):
        for params in space.decode(representative_points(space)):
            cost(params)
    return replace(lab_settings, purchases=list(purchases.values())), {"cost": cost, "purchases": bought}


def _read_baseline(written: Mapping[str, str], space: Space) -> dict[str, Any]:
    """Names and listed values are matched as in a sheet. Any other value is kept, since a baseline may lie outside."""
    baseline, available = dict[str, Any](), available_values(space)
    for given, text in written.items():
        name, number = resolve_parameter_name(given, space, "--baseline"), parse_number(text)
        baseline[name] = text if number is None else number
        with suppress(InputError):
            baseline[name] = listed_value(name, text, available[name] or [])
    return baseline


def _read_where(texts: Sequence[str], space: Space) -> list[str]:
    """Names are matched as in a sheet, and stored as the study spells them."""
    columns = formula_columns(space)
    return [WhereFormula(text, columns, match_names).with_exact_names() for text in texts if text != _NONE]


def _parse_range(text: str) -> list[float]:
    low, high = (finite_number(parse_number(end)) for end in text.partition("..")[::2])
    if low is None or high is None or not low < high:
        raise InputError(f"--range is {text!r}; write the lowest and the highest possible result, as in 0..100")
    return [low, high]


def _goal_lines(history: History) -> list[Line]:
    goal = describe_objectives(directions_of(history.settings, history.direction))
    lines = [("Goal", " with ".join([goal, *history.settings.constraints]))]
    return lines + ([("Thresholds", describe_thresholds(history))] if history.settings.thresholds else [])


def _describe(campaign: Campaign) -> list[Line]:
    lab_settings, history = campaign.lab_settings, campaign.study.history
    price = f"the column {history.settings.cost_column!r}" if history.settings.cost_column else str(lab_settings.price)
    if lab_settings.counts:
        price = "none was given, so each experiment counts as 1; --price sets one"
    elif lab_settings.price == _UNKNOWN:
        price = f"learned from what you write under {campaign.heading('actual cost')!r}"
    lines = [*_goal_lines(history), ("Price", price)]
    lines += [("" if place else "Where", formula) for place, formula in enumerate(history.settings.where)]
    if history.settings.baseline is not None:
        lines += [("Baseline", format_params(history.settings.baseline))]
    lines += earlier_study_lines(campaign.study.earlier_studies)
    if bought := [f"{value} for {format_number(price, 6)}" for _, value, price in lab_settings.purchases]:
        lines += [("Bought once", ", ".join(bought))]
    return lines + ([("Same in a batch", ", ".join(lab_settings.same))] if lab_settings.same else [])
