"""The flags that name a study's objectives, and those that pick one result from its front."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from boxwise.cli.flags import flags_in_order
from boxwise.errors import InputError, one_of
from boxwise.values import finite_number, format_params, parse_number

if TYPE_CHECKING:
    from boxwise.formatting import Line
    from boxwise.study import Study

Threshold = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LIMIT",
        help="With several objectives: the worst value of interest, as in 'latency<=50'. 'none' removes them.",
    ),
]
Weight = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=WEIGHT", help="Pick a result from the front by weights, as in accuracy=3,latency=1."),
]
Within = Annotated[
    list[str] | None,
    typer.Option(metavar="LIMIT", help="Pick the best result within a limit, as in 'latency<=20'."),
]

_THRESHOLD = re.compile(r"([^<>=\u2264\u2265]+)([<>]=?|[=\u2264\u2265])(.+)")


def objectives_in_order(
    context: typer.Context, minimize: Iterable[str] | None, maximize: Iterable[str] | None
) -> dict[str, str]:
    """Each direction by name, as the flags were typed. The first is the one that a run reports at each step."""
    names = {"--minimize": iter(minimize or ()), "--maximize": iter(maximize or ())}
    return as_objectives((next(names[flag]), flag[2:]) for flag in flags_in_order(context) if flag in names)


def as_objectives(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    objectives: dict[str, str] = {}
    for name, direction in pairs:
        if not (name := name.strip()):
            raise InputError(f"{direction} has an empty name; name the metric, as in --{direction} loss")
        if name.lower() in map(str.lower, objectives):
            raise InputError(f"the objective {name} is given twice; keep one")
        objectives[name] = direction
    return objectives


def read_thresholds(given: str | Sequence[str], objectives: Mapping[str, str]) -> dict[str, float]:
    """From `latency<=50` or `latency=50`. A sign that contradicts the objective's direction is refused."""
    texts, thresholds = [given] if isinstance(given, str) else list(given), dict[str, float]()
    for text in texts if texts != ["none"] else ():
        found = _THRESHOLD.fullmatch(text.strip())
        if not found or (bound := finite_number(parse_number(found[3]))) is None:
            raise InputError(f"--threshold is {text!r}; write a limit such as 'latency<=50', with the quotes")
        if (name := found[1].strip()) not in objectives:
            raise InputError(f"--threshold names {name!r}, which is not an objective; {one_of(name, objectives)}")
        wrong, right = ("<\u2264", ">=") if objectives[name] == "maximize" else (">\u2265", "<=")
        if found[2][0] in wrong:
            raise InputError(
                f"--threshold is {text!r}, but the study is to {objectives[name]} {name}; "
                f"give the worst value of interest, as in '{name}{right}{bound:g}'"
            )
        if thresholds.setdefault(name, bound) != bound:
            raise InputError(f"--threshold gives {name} twice; keep one")
    return thresholds


class Preference(NamedTuple):
    """The arguments of `Study.pick`."""

    weights: dict[str, float] | None = None
    limits: list[str] | None = None

    @property
    def is_given(self) -> bool:
        return bool(self.weights or self.limits)

    def json(self, study: "Study") -> dict[str, Any]:
        if not self.is_given:
            return {}
        trial = study.pick(weights=self.weights, limits=self.limits)
        shown = ("number", "params", "values", "outcomes", "cost")
        return {"picked": trial and {name: getattr(trial, name) for name in shown}}

    def lines(self, study: "Study") -> list["Line"]:
        from boxwise.analysis.front import format_values

        if not self.is_given:
            return []
        if (trial := study.pick(weights=self.weights, limits=self.limits)) is None:
            return [("Picked", f"no result meets {', '.join(self.limits)}" if self.limits else "none yet")]
        return [("Picked", f"{format_values(trial)} in trial {trial.number}"), ("", format_params(trial.params))]


def front_lines(study: "Study") -> list["Line"]:
    from boxwise.analysis.front import format_values

    texts = [f"{format_values(one)} in trial {one.number}: {format_params(one.params)}" for one in study.best_trials]
    return [("" if place else "Whole front", text) for place, text in enumerate(texts or ["none yet"])]


def read_preference(weights: Sequence[str] | None, limits: Sequence[str] | None) -> Preference:
    from boxwise.cli.params import split_pairs

    for text in weights or ():
        if "=" not in text:
            raise InputError(f"--weight is {text!r}; write NAME=WEIGHT, as in --weight accuracy=3,latency=1")
    numbers = {name: _weight(name, text) for name, text in split_pairs(weights or (), "--weight").items()}
    return Preference(numbers or None, list(limits or ()) or None)


def _weight(name: str, text: str) -> float:
    if (number := finite_number(parse_number(text))) is None:
        raise InputError(f"the weight of {name} is {text!r}; give a finite number >= 0")
    return number
