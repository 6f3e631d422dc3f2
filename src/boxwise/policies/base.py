"""The contract of a policy."""

from typing import NamedTuple, Protocol, runtime_checkable

from boxwise.context import Context
from boxwise.numerics import Array


class Proposal(NamedTuple):
    point: Array
    origin: str | None = None  # what chose it, if not the policy's own rule


@runtime_checkable
class Policy(Protocol):
    def propose(self, context: Context) -> Proposal:
        """An allowed point. At least one of `context.candidates` is allowed."""
