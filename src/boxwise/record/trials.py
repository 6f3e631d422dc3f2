"""What a study shows its user: trials, results and the reason it stopped."""

from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any, Self

from boxwise.values import Params

UNCHOSEN = ("design", "enqueued", "added")  # the origins of trials that the policy's own rule did not choose


class State(StrEnum):
    PENDING = "pending"
    COMPLETE = "complete"
    FAILED = "failed"
    LOST = "lost"  # it ended through no fault of its params, which may be suggested again


class CostSource(StrEnum):
    KNOWN = "known"
    REPORTED = "reported"
    MEASURED = "measured"
    ESTIMATED = "estimated"  # a stand-in for a cost that never came; models do not learn from it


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
    cost_source: CostSource | None = field(default=None, repr=False)
    charged: bool = field(default=True, repr=False)
    overhead: float = field(default=0.0, repr=False)  # seconds that boxwise took since the trial before
    started: float = field(default=0.0, repr=False)  # seconds since 1970
    finished: float | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Recommendation(Trial):
    """The finished trial that the model believes in most, with the value it expects from running it again."""

    predicted: float


@dataclass(frozen=True)
class Result:
    """What an objective returns when it has more to say than a number."""

    value: float | None
    _: KW_ONLY
    cost: float | None = None
    notes: Any = None


class StopReason(str):
    """A sentence for people, with its `kind` and the figures behind it in `evidence` for programs."""

    kind: str
    evidence: dict[str, Any]

    def __new__(cls, text: str, kind: str = "", evidence: dict[str, Any] | None = None) -> Self:
        reason = super().__new__(cls, text)
        reason.kind, reason.evidence = kind, evidence or {}
        return reason
