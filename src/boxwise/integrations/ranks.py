"""Distributed training: the first rank reports, and the others wait for it, save with it and stop with it."""

import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from boxwise.errors import TrialError
from boxwise.execution.current_trial import CurrentTrial
from boxwise.execution.relay import Save

_SAVE, _CONTINUE, _STOP = "save", "continue", "stop"
_LONGEST_PAUSE = timedelta(days=365)


class Ranks(NamedTuple):
    rank: int
    broadcast: Callable[[str | None], str]  # from the first rank

    def report(self, report: Callable[[Save | None], None], save: Save | None) -> None:
        """Every rank calls this. If the run is dropped, the other ranks exit without an error."""
        if self.rank:
            while (order := self.broadcast(None)) == _SAVE and save:
                save()
            if order == _STOP:
                raise SystemExit(0)
            return
        order = _STOP
        try:
            report(save and (lambda: (self.broadcast(_SAVE), save())))
            order = _CONTINUE
        finally:
            self.broadcast(order)


def torch_ranks(trial: CurrentTrial) -> Ranks | None:
    """None in a single process. Every rank must call it."""
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return None
    # In the training's own group, a long pause would time out, and would keep the GPUs busy with waiting.
    group = distributed.new_group(backend="gloo", timeout=_LONGEST_PAUSE)
    has_search = [False] * distributed.get_world_size()
    distributed.all_gather_object(has_search, trial.runs_here, group)
    if any(has_search[1:]):
        trial.send(
            TrialError(
                "each rank runs its own search, so their params would differ; start the ranks inside the objective, "
                "as strategy='ddp_spawn' does, or tune the whole command with boxwise run",
                fatal=True,
            )
        )

    def broadcast(order: str | None) -> Any:
        distributed.broadcast_object_list(box := [order], 0, group)
        return box[0]

    return Ranks(distributed.get_rank(), broadcast)
