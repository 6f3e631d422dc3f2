"""What an objective can learn about the trial that it is running, and how it reports to it."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from boxwise.errors import InputError, TrialError
from boxwise.execution.checkpoints import Checkpoint
from boxwise.execution.disk import TEMPORARY_PREFIX, make_folder
from boxwise.execution.relay import Relay, RunDropped, Save, send_to_relay
from boxwise.execution.run_thread import raise_in_thread
from boxwise.history.trials import Result
from boxwise.values import as_number, to_builtin

Receiver = Callable[[Result | TrialError, Save | None], None]


class CurrentTrial:
    """The trial that an objective is running. Get it from `current_trial`; do not create one yourself.

    Each parameter is also an attribute. You can pass the trial to a process that the objective starts, and report
    from there.

    Parameters
    ----------
    number : int or None
        The trial's number, or None outside a search.
    slot : int
        The worker's index, from 0. Two trials of one search never run in the same slot at the same time.
    steps : int or None
        The number of steps in a full run, or None if the study has no steps.
    folder : Path or None
        The trial's folder, or None for a temporary one.
    step : int
        The number of steps that the checkpoint holds.
    direction : str or None
        `"minimize"` or `"maximize"`, or None outside a search.

    Examples
    --------
    An objective that saves its state before each yield, and resumes from it:

    >>> import boxwise as bw
    >>> def train(params):
    ...     trial = bw.current_trial()
    ...     file = trial.checkpoint / "loss.txt"
    ...     loss = float(file.read_text()) if trial.step else 1.0
    ...     for _ in range(trial.step, trial.steps):
    ...         loss *= params["decay"]
    ...         file.write_text(str(loss))
    ...         yield bw.Result(loss, cost=1)
    >>> study = bw.minimize(train, {"decay": bw.Choice([0.5])}, steps=3, n_trials=1, progress=False)
    >>> study.best.curve
    (0.5, 0.25, 0.125)
    """

    def __init__(
        self,
        number: int | None,
        slot: int,
        steps: int | None,
        folder: Path | None,
        step: int = 0,
        direction: str | None = None,
    ) -> None:
        self.number, self.slot, self.steps, self.direction = number, slot, steps, direction
        self._folder, self.first = folder, step
        self.has_stepped = False
        self.hint = ""  # a warning for the user
        # For a program: `halt` stops it (False if it had already ended), and `overrun` has the steps run meanwhile.
        self.halt: Callable[[], bool] = lambda: True
        self.overrun: list[Result] = []
        # Whether the objective asked where to start. If not, it starts at step 0 whatever its checkpoint holds.
        self.resumes = False
        self.reports_own_step = False  # by `start_at`, so its checkpoint can be older than its latest step
        self._receiver: Receiver | None = None
        self._thread_id = 0  # of the objective
        self._relay: Relay | None = None
        self._relay_address: Any = None  # set in the copy that another process has

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self.number, self.slot, self.steps, self._folder, self.first, self.direction)
        return CurrentTrial, arguments, {"_relay_address": self._open_relay()}

    def __repr__(self) -> str:
        return f"CurrentTrial(number={self.number}, slot={self.slot}, step={self.first}, steps={self.steps})"

    @property
    def step(self) -> int:
        """The number of steps that the checkpoint holds, or 0 for a fresh start. Do not run those steps again."""
        if self._relay_address and not self.resumes:
            send_to_relay(self._relay_address, None, None)
        self.resumes = True
        return self.first

    def report(
        self, value: Any, *, cost: float | None = None, stderr: float | None = None, save: Save | None = None
    ) -> None:
        """Report the value after a step, from any depth of the objective. It does what `yield` does in a generator.

        The call waits while the run is paused. If the run is dropped, it raises `GeneratorExit`, so that `finally`
        blocks run and `except Exception` does not catch it. Under `boxwise run` it prints the value, and outside a
        search it does nothing.

        Parameters
        ----------
        value : float, Result or None
            Anything that a generator may yield. None means that this step has no value.
        cost : float, optional
            The cost of this step. By default the known cost is charged, or else the running time.
        stderr : float, optional
            The standard error of `value`.
        save : callable, optional
            A function that writes the run's state to `checkpoint`. It is called before the run is dropped, and about
            once a minute, if the objective has read `step`.

        Examples
        --------
        >>> import boxwise as bw
        >>> def train(params):
        ...     for epoch in range(1, 4):
        ...         bw.current_trial().report(params["decay"] ** epoch, cost=1)
        >>> study = bw.minimize(train, {"decay": bw.Choice([0.5])}, steps=3, n_trials=1, progress=False)
        >>> study.best.curve
        (0.5, 0.25, 0.125)
        """
        if not (save is None or callable(save)):
            raise InputError(f"save is {save!r:.60}; give a function that writes to current_trial().checkpoint")
        if not isinstance(value, Result):
            value = Result(value, cost=cost, stderr=stderr)
        elif cost is not None or stderr is not None:
            value = replace(
                value, cost=value.cost if cost is None else cost, stderr=value.stderr if stderr is None else stderr
            )
        self.send(value, save)

    def send(self, message: Result | TrialError, save: Save | None = None) -> None:
        # An error ends the run with that error, even if the objective catches exceptions.
        if self._relay_address:
            plain = Result(**to_builtin(vars(message), or_text=True)) if isinstance(message, Result) else message
            send_to_relay(self._relay_address, plain, save)
        elif self._receiver and _current.get() in (None, self):
            self._receiver(message, save)
        elif isinstance(message, TrialError):
            raise message
        elif self.number is not None:
            raise InputError(f"trial {self.number} is not running; call current_trial() in each run of the objective")
        elif (metric := os.environ.get("BOXWISE_METRIC")) and message.value is not None:
            _print_for_command(metric, message)

    @property
    def runs_here(self) -> bool:
        # Whether a search in this process is running it.
        return self._receiver is not None

    def attach(self, receiver: Receiver, thread_id: int) -> None:
        self._receiver, self._thread_id = receiver, thread_id

    def detach(self) -> None:
        self._receiver = None
        if self._relay:
            self._relay.close()
            self._relay = None

    def _open_relay(self) -> Any:
        if self._receiver and not self._relay:
            # The objective is waiting for its processes, and must not go on as if they had finished training.
            self._relay = Relay(self._receive_relayed, lambda: raise_in_thread(self._thread_id, RunDropped))
        return self._relay.address if self._relay else self._relay_address

    def _receive_relayed(self, message: Result | TrialError | int | None, save: Save | None) -> None:
        if message is None:
            self.resumes = True
        elif isinstance(message, int):
            self.start_at(message)
        else:
            self.send(message, save)

    def start_at(self, step: int) -> None:
        """Say how many steps the loaded checkpoint holds. Use it if you do not save at every step.

        Parameters
        ----------
        step : int
            The number of steps already run, or 0 for a fresh start.

        Raises
        ------
        InputError
            If it is called after the first yield or report, or `step` is not a whole number from 0 to `steps - 1`.

        Examples
        --------
        >>> import boxwise as bw
        >>> trial = bw.current_trial()
        >>> trial.start_at(5)
        >>> trial.step
        5
        """
        if self.has_stepped:
            raise InputError("start_at was called after a yield or report; call it before the first one")
        if not isinstance(step, Integral) or step < 0 or (self.steps and step >= self.steps):
            allowed = f"from 0 to {self.steps - 1}" if self.steps else "0 or more"
            raise InputError(f"start_at was given {step!r}; give the number of steps already run, {allowed}")
        if self._relay_address:
            send_to_relay(self._relay_address, int(step), None)
        self.first, self.resumes, self.reports_own_step = int(step), True, True

    @property
    def checkpoint(self) -> Path:
        """The folder for this trial's saved state. It is created on first use."""
        return make_folder(Checkpoint(self.folder).path)

    @property
    def folder(self) -> Path:
        """The parent of `checkpoint`, for files that a restart must not roll back. It is created on first use."""
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix=TEMPORARY_PREFIX))
            atexit.register(shutil.rmtree, self._folder, ignore_errors=True)
        return make_folder(self._folder)


def _print_for_command(metric: str, result: Result) -> None:
    """This process is the program of `boxwise run`, which reads its output."""
    values = result.value if isinstance(result.value, Mapping) else {metric: result.value}
    numbers = {**values, **(result.outcomes or {}), "cost": result.cost, "stderr": result.stderr}
    pairs = [f"{name}={as_number(number)}" for name, number in numbers.items() if number is not None]
    print("\n" + " ".join(pairs), flush=True)  # a progress bar may have left its line open


_current: ContextVar[CurrentTrial | None] = ContextVar("boxwise trial", default=None)
_in_any_thread: list[CurrentTrial] = []


def current_trial() -> CurrentTrial:
    """Return the trial that the calling objective is running.

    Returns
    -------
    CurrentTrial
        The trial's number, worker slot, checkpoint folder and starting step. Outside a search it is a placeholder
        with no number and a temporary checkpoint folder, so you can also call the objective yourself.

    Examples
    --------
    >>> import boxwise as bw
    >>> def objective(params):
    ...     print("running trial", bw.current_trial().number)
    ...     return bw.Result(params["x"] ** 2, cost=1)
    >>> study = bw.minimize(objective, {"x": bw.Float(-1, 1)}, n_trials=2, progress=False)
    running trial 0
    running trial 1
    >>> result = objective({"x": 0.5})
    running trial None
    """
    running = list(_in_any_thread)  # a thread that the objective starts has no context
    return _current.get() or (running[0] if len(running) == 1 else CurrentTrial(None, 0, None, None))


@contextmanager
def set_current_trial(trial: CurrentTrial) -> Iterator[None]:
    token = _current.set(trial)
    _in_any_thread.append(trial)
    try:
        yield
    finally:
        _in_any_thread.remove(trial)
        _current.reset(token)


if hasattr(os, "register_at_fork"):
    # A forked child has a copy of the trial, whose reports must reach the real one.

    def _before_fork() -> None:
        current_trial()._open_relay()

    def _in_child() -> None:
        if (trial := current_trial())._relay:
            trial._relay_address, trial._relay, trial._receiver = trial._relay.address, None, None

    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
