"""How a search is to be run: the checked options of `optimize`."""

import math
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from boxwise.errors import InputError
from boxwise.values import parse_budget, whole_number

if TYPE_CHECKING:
    import asyncio

Duration = float | str | timedelta

MAX_WORKERS = 256  # processes on this machine
_LEASE = 120.0  # seconds
_PAUSED_IN_ALL, _PAUSED_IN_EACH = 8, 2
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_VISIBLE = "CUDA_VISIBLE_DEVICES"


class Caller(NamedTuple):
    """The task that awaits a search, on whose event loop the objective runs."""

    loop: "asyncio.AbstractEventLoop"
    is_cancelled: threading.Event


@dataclass(frozen=True)
class RunOptions:
    n_trials: int | None
    workers: int | None
    executor: Any
    gpus: list[str]
    timeout: float | None
    deadline: float  # seconds from now, or infinity
    max_paused: int  # in each worker
    lease: float
    finish_running: bool
    caller: Caller | None = None

    @property
    def needs_processes(self) -> bool:
        return bool((self.workers or 1) > 1 or self.gpus or self.timeout or self.deadline < math.inf)

    def environments(self) -> list[dict[str, str]]:
        """Each worker's environment variables. The cores are split evenly, unless the user has set a thread count."""
        import joblib  # it knows of a container's CPU quota

        count, cores, shared = self.workers or 1, joblib.cpu_count(), {}
        if (count > 1 or cores != os.cpu_count()) and not any(name in os.environ for name in _THREAD_LIMITS):
            shared = dict.fromkeys(_THREAD_LIMITS, str(max(cores // count, 1)))
        return [
            shared | {"BOXWISE_SLOT": str(slot)} | ({_VISIBLE: self.gpus[slot % len(self.gpus)]} if self.gpus else {})
            for slot in range(count)
        ]


def parse_run_options(
    n_trials: int | None,
    workers: int | None,
    executor: Any,
    gpus: Sequence[int | str] | None,
    timeout: Duration | None,
    deadline: Duration | datetime | None,
    max_paused: int | None,
    lease: Duration | None,
    finish_running: bool,
) -> RunOptions:
    if not isinstance(finish_running, bool):
        raise InputError(f"finish_running is {finish_running!r}; give True or False")
    devices = [] if gpus is None else _devices(gpus)
    if devices and executor is not None:
        raise InputError(
            "gpus is for workers on this machine; with an executor, leave gpus out and request GPUs from it"
        )
    if workers is None:
        workers = len(devices) or None
    elif isinstance(workers, bool) or not hasattr(workers, "__index__") or workers < 1:
        raise InputError(f"workers is {workers!r}; give how many trials may run at once, 1 or more")
    elif workers > MAX_WORKERS and executor is None:
        raise InputError(f"workers is {workers:,}; give at most {MAX_WORKERS}, or use an executor")
    if isinstance(deadline, datetime):
        if (left := deadline - datetime.now(deadline.tzinfo)) <= timedelta(0):
            raise InputError(f"deadline is {deadline}, which has passed; give a later time, or a duration")
        deadline = left
    if max_paused is None:
        max_paused = max(_PAUSED_IN_ALL // int(workers or 1), _PAUSED_IN_EACH)
    limit = _seconds("timeout", timeout, math.inf)
    return RunOptions(
        None if n_trials is None else whole_number("n_trials", n_trials),
        workers and int(workers),
        executor,
        devices,
        limit if limit < math.inf else None,
        _seconds("deadline", deadline, math.inf),
        whole_number("max_paused", max_paused),
        min(_seconds("lease", lease, _LEASE), timedelta(days=365).total_seconds()),
        finish_running,
    )


def _seconds(name: str, given: Duration | None, default: float) -> float:
    try:
        return default if given is None else parse_budget(given)[0]
    except InputError:
        raise InputError(f"{name} is {given!r}; give seconds above 0, or a duration such as '90s' or '1h30m'") from None


def _devices(gpus: Any) -> list[str]:
    """Numbers are indices into the GPUs that this process may see, which respects a job scheduler's allocation."""
    if isinstance(gpus, str) or not hasattr(gpus, "__len__") or not len(gpus):
        raise InputError(f"gpus is {gpus!r}; give a list with each worker's GPU, such as [0, 1]")
    visible = os.environ.get(_VISIBLE)
    allowed = [name.strip() for name in (visible or "").split(",") if name.strip()]

    def device(name: str) -> str:
        if name.startswith(("GPU-", "MIG-")) or (name.isdecimal() and visible is None):
            return name
        if not name.isdecimal():
            raise InputError(f"gpus has {name!r}; give each GPU's number, from 0, or its UUID")
        if int(name) >= len(allowed):
            raise InputError(f"gpus has {name}, but {_VISIBLE} is {visible!r}; count from 0 within that list")
        return allowed[int(name)]

    return [",".join(device(name.strip()) for name in str(entry).split(",")) for entry in gpus]
