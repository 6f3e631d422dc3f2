"""The arguments of one `ask`."""

from dataclasses import dataclass, field

from boxwise.values import Params


@dataclass(frozen=True)
class AskRequest:
    """What the caller of `ask` is able to run."""

    owner: str | None = None
    fixed: Params = field(default_factory=dict)
    new: bool = True  # it can start a new trial
    resumable: frozenset[int] | None = None  # the paused runs that it can resume; None for all
    whole: bool = False  # it cannot pause a run
    interruptible: bool = False  # it stops running trials once the budget is used up
    handed_out: frozenset[int] = frozenset()  # the pending trials that this process gave out
