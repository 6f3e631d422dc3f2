"""The contract of a policy."""

from typing import NamedTuple, Protocol

from boxwise.acquisition.context import Context
from boxwise.history.trials import StopReason
from boxwise.maths.numerics import Array


class Proposal(NamedTuple):
    point: Array
    origin: str | None = None  # what chose it, if not the policy's own rule
    until: int | None = None  # the steps to grant; all of them by default


class Resumption(NamedTuple):
    """More steps for a paused run."""

    number: int
    until: int


class Policy(Protocol):
    """It may also have `validate(setup)`, to refuse settings that it cannot work with.

    One that pauses runs has two more methods. With steps, `advance(context)` is called in place of `propose`,
    and returns a Proposal, a Resumption, or None if nothing can run. `extend(context, number)` gives the step up to
    which a run that cannot wait should go on, or None.
    """

    def propose(self, context: Context) -> Proposal | StopReason:
        """An allowed point, or why it has none left. At least one of `context.candidates` is allowed."""
