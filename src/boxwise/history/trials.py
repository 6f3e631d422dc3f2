"""What a study shows its user: trials, results and the reason it stopped."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self

from boxwise.values import Params, to_builtin

NON_MODEL_ORIGINS = ("design", "enqueued", "added")  # the origins of trials that the policy's own rule did not choose


class State(StrEnum):
    PENDING = "pending"
    PAUSED = "paused"  # it has run some of its steps, and may be asked for again
    COMPLETE = "complete"
    FAILED = "failed"
    LOST = "lost"  # it ended through no fault of its params, which may be suggested again


UNFINISHED = (State.PENDING, State.PAUSED)


class CostSource(StrEnum):
    KNOWN = "known"
    REPORTED = "reported"
    MEASURED = "measured"
    ESTIMATED = "estimated"  # a stand-in for a cost that never came; models do not learn from it


class Spell(NamedTuple):
    """A stretch of a run with no pause in it."""

    step: int
    until: int
    started: float
    finished: float
    owner: str | None


@dataclass(frozen=True)
class Trial:
    """One trial as it stood when it was read. `tell` returns the finished one."""

    number: int
    params: Params
    state: State = State.PENDING
    value: float | None = None
    cost: float | None = None
    notes: Any = field(default_factory=dict)
    error: str | None = None
    row: int | None = field(default=None, repr=False)  # its position in a pool
    origin: str = field(default="", repr=False)  # "design", "enqueued", "added", or the policy that chose it
    expected_cost: float | None = field(default=None, repr=False)
    expected_gain: float | None = field(default=None, repr=False)  # over the best then, if a model chose it
    chance: float | None = field(default=None, repr=False)  # that it had of any gain
    stop_signal: float | None = field(default=None, repr=False)  # the gain per cost that was set against the price
    cost_source: CostSource | None = field(default=None, repr=False)
    charged: bool = field(default=True, repr=False)
    overhead: float = field(default=0.0, repr=False)  # seconds that boxwise took since the trial before
    started: float = field(default=0.0, repr=False)  # seconds since 1970
    finished: float | None = field(default=None, repr=False)
    owner: str | None = field(default=None, repr=False)  # the worker that ran it last
    constraints: dict[str, float | None] = field(default_factory=dict, repr=False)
    timed_out: bool = field(default=False, repr=False)  # so a whole trial would cost more than `cost`
    steps: int | None = field(default=None, repr=False)  # in a full run, if the study has steps
    step: int = field(default=0, repr=False)  # how many it has run, and need not run again
    until: int | None = field(default=None, repr=False)  # the last one that it is granted
    curve: tuple[float | None, ...] = field(default=(), repr=False)  # the value after each step, where it was told
    step_costs: tuple[float | None, ...] = field(default=(), repr=False)
    spells: tuple[Spell, ...] = field(default=(), repr=False)
    outcomes: dict[str, float | None] = field(default_factory=dict, repr=False)  # as measured, such as memory

    @property
    def feasible(self) -> bool:
        """Whether it is complete, with every constraint at or under 0."""
        return self.state == State.COMPLETE and all(v is not None and v <= 0 for v in self.constraints.values())


def replace_trial(trial: Trial, **fields: Any) -> Trial:
    """`dataclasses.replace` at a tenth of its cost, which counts when a long log is replayed."""
    copy = object.__new__(Trial)
    vars(copy).update(vars(trial), **fields)
    return copy


@dataclass(frozen=True, kw_only=True)
class Recommendation(Trial):
    """The finished trial that the model believes in most, with the value it expects from running it again."""

    predicted: float


@dataclass(frozen=True)
class Result:
    """What an objective returns when it has more to say than a number.

    `outcomes` are other measurements, such as {"memory": 890}, which the study's `constraints` can limit. Or the
    objective applies its own limit, and reports `constraints` that are met at or under 0.
    """

    value: float | None
    _: KW_ONLY
    cost: float | None = None
    constraints: Mapping[str, float | None] | Sequence[float | None] | None = None
    notes: Any = None
    outcomes: Mapping[str, float | None] | None = None


class StopReason(str):
    """A sentence for people, with its `kind` and the figures behind it in `evidence` for programs."""

    kind: str
    evidence: dict[str, Any]

    def __new__(cls, text: str, kind: str = "", evidence: dict[str, Any] | None = None) -> Self:
        reason = super().__new__(cls, text)
        reason.kind, reason.evidence = kind, evidence or {}
        return reason


def copy_trial(trial: Trial) -> Trial:
    """Objectives pop and change their params, which must not rewrite the history."""
    return replace_trial(trial, params=to_builtin(trial.params), outcomes=dict(trial.outcomes))
