"""Adapters for Dask and Ray. Neither is imported unless the user passes it."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from boxwise.errors import InputError, require

# What Dask and Ray raise when they find that the task itself crashes its worker.
TRIAL_FAULT_ERRORS = ("KilledWorker", "OutOfMemoryError")


class RayExecutor(Executor):
    """Run trials as tasks on a Ray cluster. Pass it as `executor` to `minimize`, `maximize` or `Study.optimize`.

    Call `ray.init()` first: boxwise never starts Ray. By default, as many trials run at once as the cluster has
    resources for.

    Parameters
    ----------
    **options
        Options of `ray.remote` for each trial, such as `num_gpus=1`. The defaults are `num_cpus=1` and
        `max_retries=0`, because the cost of a retry by Ray would not be charged to the budget.

    Raises
    ------
    InputError
        If Ray is not installed, or is not running when the executor is used.

    Examples
    --------
    >>> import boxwise as bw
    >>> import ray  # doctest: +SKIP
    >>> ray.init()  # doctest: +SKIP
    >>> executor = bw.RayExecutor(num_gpus=1)  # doctest: +SKIP
    >>> space = {"x": bw.Float(-1, 1)}
    >>> study = bw.minimize(lambda params: params["x"] ** 2, space, n_trials=8, executor=executor)  # doctest: +SKIP
    """

    def __init__(self, **options: Any) -> None:
        require("ray", "RayExecutor", "ray")
        import ray

        self._options: dict[str, Any] = {"num_cpus": 1, "max_retries": 0} | options
        self._ray: Any = ray
        self._task = self._ray.remote(**self._options)(run_trial)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Run `fn(*args, **kwargs)` as a Ray task. Cancelling the future kills the task."""
        self.check_running()
        reference, future = self._task.remote(partial(fn, *args, **kwargs)), Future[Any]()

        def copy_result(done: Future[Any]) -> None:
            with suppress(InvalidStateError):
                future.set_exception(error) if (error := done.exception()) else future.set_result(done.result())

        def cancel(_: Future[Any]) -> None:
            if future.cancelled() and self._ray.is_initialized():  # after a shutdown, it would start Ray again
                self._ray.cancel(reference, force=True)

        reference.future().add_done_callback(copy_result)
        future.add_done_callback(cancel)
        return future

    def check_running(self) -> None:
        """Raise `InputError` unless Ray is running."""
        # Most of Ray's calls would start it. That contacts cloud metadata addresses, so only the user may do it.
        if not self._ray.is_initialized():
            raise InputError("Ray is not running; call ray.init() first")

    def capacity(self) -> int:
        """How many tasks the cluster has room for."""
        self.check_running()
        needs = {"CPU": self._options["num_cpus"], "GPU": self._options.get("num_gpus")}
        needs |= self._options.get("resources") or {}
        resources = self._ray.cluster_resources()
        return min((int(resources.get(name, 0) / need) for name, need in needs.items() if need), default=1)


def run_trial(function: Callable[[], Any], salt: str = "") -> Any:
    """Its name is what the cluster's dashboard shows."""
    return function()


class ExecutorAdapter(NamedTuple):
    submit: Callable[..., Any]
    capacity: Callable[[], int] | None
    can_cancel: bool = False  # a task that is already running
    is_queued: Callable[[Any], bool] = lambda future: False  # False where a future does not say


def adapt_executor(executor: Any) -> ExecutorAdapter:
    if executor is sys.modules.get("ray") or (isinstance(executor, str) and executor == "ray"):
        executor = RayExecutor()
    if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor is {executor!r:.60}; give a concurrent.futures executor, a Dask Client or bw.RayExecutor()"
        )
    if isinstance(executor, RayExecutor):
        executor.check_running()
        return ExecutorAdapter(executor.submit, executor.capacity, can_cancel=True)
    client = getattr(executor, "_client", executor)
    if (dask := sys.modules.get("distributed")) and isinstance(client, dask.Client):
        # Dask names a task for its arguments, and would answer a trial that is tried again from its cache.
        def submit(function: Callable[..., Any], *arguments: Any) -> Any:
            return executor.submit(run_trial, partial(function, *arguments), os.urandom(8).hex())

        return ExecutorAdapter(submit, lambda: sum(client.nthreads().values()))
    size = getattr(executor, "_max_workers", None)
    return ExecutorAdapter(
        executor.submit,
        (lambda: size) if isinstance(size, int) else None,
        is_queued=lambda future: isinstance(future, Future) and not future.running(),
    )
