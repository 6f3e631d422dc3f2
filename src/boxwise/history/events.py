"""The events that a study logs. They are its only stored state.

These fields are the storage format. Any change to a released format needs a new FORMAT, and a migration if old logs
would no longer load.
An event masks secrets in its free text when it is created, so none is stored, and none from an old log is shown.
"""

import json
from dataclasses import dataclass, field
from typing import Any, get_args

from boxwise.history.masking import masked_data
from boxwise.values import Params

FORMAT = 4


def _mask(event: object, *names: str) -> None:
    for name in names:
        if given := getattr(event, name):
            object.__setattr__(event, name, masked_data(given))


@dataclass(frozen=True)
class Created:
    space: dict[str, Any]
    direction: str


@dataclass(frozen=True)
class Reshaped:
    """The space from now on. Earlier trials are translated into it."""

    space: dict[str, Any]
    keeps_results: bool = True  # whether a trial whose row has left a pool can still be the best, as before format 3


@dataclass(frozen=True)
class Configured:
    """The settings that can change during a study. The latest of these events applies."""

    seed: int = 0
    budget: float | None = None
    in_seconds: bool = False  # a budget was given as a duration
    min_gain_per_cost: float | None = None
    cost_function: bool = False
    cost_column: str | None = None
    replicates: bool | None = None  # None: only to re-measure the leaders of a noisy objective
    metric: str | None = None
    fidelity: Params | None = None
    cost_prior: list[list[Any]] | None = None  # the params and the cost of trials of an earlier study
    parts: dict[str, Any] = field(default_factory=dict)  # the policy, stopping rule and models, by role
    steps: int | None = None
    steps_function: bool = False
    best_step: bool = False  # a run's value is that of its best step, and not of its last
    where_function: bool = False
    where: list[str] = field(default_factory=list)  # formulas that suggested params satisfy, such as "a + b <= 1"
    purchases: list[list[Any]] | None = None  # the parameter, the value and the price of each thing bought once
    notes: dict[str, Any] = field(default_factory=dict)  # for the user, an integration or the command line
    constraints: list[str] = field(default_factory=list)  # limits on outcomes, such as "memory <= 300"
    program: str | None = None  # a name for what produces the results
    comparable_trials: int = 0  # this many first trials were confirmed as comparable with later ones
    other_objectives: dict[str, str] = field(default_factory=dict)  # the direction of each objective after `metric`
    baseline: Params | None = None  # today's settings, which may lie outside the space
    baseline_row: int | None = None
    thresholds: dict[str, float] = field(default_factory=dict)  # by objective, the worst value of interest

    def __post_init__(self) -> None:
        _mask(self, "program")

    @property
    def cost_is_known(self) -> bool:
        return self.cost_function or self.cost_column is not None

    @property
    def objective_names(self) -> tuple[str, ...]:
        """Empty if there is one objective, and it has no name."""
        return (self.metric, *self.other_objectives) if self.metric else ()

    @property
    def has_steps(self) -> bool:
        return self.steps is not None or self.steps_function


@dataclass(frozen=True)
class WarmStarted:
    """The earlier studies from now on, each as `EarlierRecord.to_json` gives it."""

    studies: list[dict[str, Any]]


@dataclass(frozen=True)
class Enqueued:
    params: Params
    row: int | None


@dataclass(frozen=True)
class Started:
    """A new trial. Its number is the count of earlier trials."""

    params: Params
    row: int | None
    origin: str
    at: float
    expected_cost: float | None = None
    overhead: float = 0.0
    memos: dict[str, Any] = field(default_factory=dict)  # saved state of models and policies that this decision changed
    owner: str | None = None  # the process that runs it; None if a person does
    expected_gain: float | None = None
    chance: float | None = None
    stop_signal: float | None = None
    lease: float | None = None  # seconds
    steps: int | None = None  # in a full run
    until: int | None = None


@dataclass(frozen=True)
class Stepped:
    """A run took the steps after its first `step`, and is paused unless a Finished follows."""

    number: int
    step: int
    values: list[float | None]
    costs: list[float | None]
    cost_source: str | None
    at: float
    constraints: dict[str, float | None] | None = None  # the latest of each so far
    outcomes: dict[str, float | None] | None = None  # likewise
    stderrs: list[float | None] | None = None  # the standard error of each value


@dataclass(frozen=True)
class Resumed:
    """A run is granted the steps after its first `step`, up to `until`."""

    number: int
    step: int
    until: int
    at: float
    expected_cost: float | None = None
    overhead: float = 0.0
    memos: dict[str, Any] = field(default_factory=dict)
    owner: str | None = None
    lease: float | None = None


@dataclass(frozen=True)
class Released:
    """A run is paused and no process holds it. Any worker may resume it from `step`."""

    number: int
    step: int
    cost: float | None = None  # of work that was cut short
    cost_source: str | None = None


@dataclass(frozen=True)
class Finished:
    """A trial's final result. A later one for the same trial corrects it. `cost` is that of the whole trial."""

    number: int
    state: str
    at: float
    value: float | None = None
    cost: float | None = None
    cost_source: str | None = None
    charged: bool = True
    error: str | None = None
    params: Params | None = None  # and `row`: what ran, if it was not what was suggested
    row: int | None = None
    constraints: dict[str, float | None] | None = None
    timed_out: bool = False
    outcomes: dict[str, float | None] | None = None  # as measured
    stderr: float | None = None  # the standard error of `value`

    def __post_init__(self) -> None:
        _mask(self, "error")


@dataclass(frozen=True)
class Noted:
    number: int
    notes: Any

    def __post_init__(self) -> None:
        _mask(self, "notes")


@dataclass(frozen=True)
class Stopped:
    text: str
    kind: str
    evidence: dict[str, Any]

    def __post_init__(self) -> None:
        _mask(self, "text", "evidence")


Event = (
    Created
    | Reshaped
    | Configured
    | WarmStarted
    | Enqueued
    | Started
    | Stepped
    | Resumed
    | Released
    | Finished
    | Noted
    | Stopped
)

_BY_KIND = {kind.__name__.lower(): kind for kind in get_args(Event)}


def to_record(event: Event) -> tuple[str, str]:
    return type(event).__name__.lower(), json.dumps(vars(event), separators=(",", ":"))


def from_record(kind: str, body: str) -> Event:
    event: Event = _BY_KIND[kind](**json.loads(body))
    return event
