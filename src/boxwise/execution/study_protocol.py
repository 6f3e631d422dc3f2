"""The methods of a study that the evaluation loop calls. `Study` documents them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from boxwise.history.history import History
from boxwise.history.trials import Result, StopReason, Trial


class StudyProtocol(Protocol):
    def ask(
        self,
        *,
        lease: float | None = None,
        fixed: Mapping[str, Any] | None = None,
        owner: str | None = None,
        new: bool = True,
        resume: bool = True,
        whole: bool = False,
        interruptible: bool = False,
    ) -> Trial | None: ...

    def extend(self, trial: Trial | int, *, resume: bool = True, new: bool = True) -> Trial | None: ...

    def rewind(self, trial: Trial | int, step: int = 0) -> Trial: ...

    def renew(self, *trials: Trial | int) -> None: ...

    def enqueue(self, params: Mapping[str, Any]) -> None: ...

    def record_stop(self, reason: StopReason) -> None: ...

    @property
    def history(self) -> History: ...

    def prospects(self) -> dict[int, float]: ...

    def tell(
        self,
        trial: Trial | int,
        value: float | Result | Sequence[float | Result | None] | None,
        cost: float | Sequence[float] | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        constraints: Any = None,
        outcomes: Mapping[str, float | None] | None = None,
        stderr: float | None = None,
        notes: Any = None,
        seconds: float | Sequence[float] | None = None,
        reached: int | None = None,
        finished: bool = False,
    ) -> Trial: ...

    def fail(
        self,
        trial: Trial | int,
        cost: float | None = None,
        *,
        error: object = None,
        notes: Any = None,
        seconds: float | None = None,
        timed_out: bool = False,
    ) -> Trial: ...

    def abandon(
        self,
        trial: Trial | int,
        cost: float | None = None,
        *,
        error: str = "it was abandoned",
        seconds: float | None = None,
        timed_out: bool = False,
    ) -> Trial: ...

    def add(
        self,
        params: Mapping[str, Any],
        value: float | Result | None,
        cost: float | None = None,
        *,
        charge: bool = True,
        constraints: Any = None,
        outcomes: Mapping[str, float | None] | None = None,
        stderr: float | None = None,
        notes: Any = None,
    ) -> Trial: ...

    def note(self, trial: Trial | int, notes: Any) -> None: ...
