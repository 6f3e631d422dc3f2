"""What an objective can learn about the trial that it is running."""

import atexit
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from pathlib import Path

from boxwise.errors import InputError
from boxwise.execution.checkpoints import Checkpoint
from boxwise.execution.disk import TEMPORARY_PREFIX, make_folder
from boxwise.history.trials import Result


class CurrentTrial:
    """The trial that an objective is running. Get it from `current_trial`; do not create one yourself.

    Each parameter is also an attribute.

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

    def __init__(self, number: int | None, slot: int, steps: int | None, folder: Path | None, step: int = 0) -> None:
        self.number, self.slot, self.steps = number, slot, steps
        self._folder, self.first = folder, step
        self.has_stepped = False
        self.hint = ""  # a warning for the user
        # For a program: `halt` stops it (False if it had already ended), and `overrun` has the steps run meanwhile.
        self.halt: Callable[[], bool] = lambda: True
        self.overrun: list[Result] = []
        # Whether the objective asked where to start. If not, it starts at step 0 whatever its checkpoint holds.
        self.resumes = False
        self.reports_own_step = False  # by `start_at`, so its checkpoint can be older than its latest step

    def __repr__(self) -> str:
        return f"CurrentTrial(number={self.number}, slot={self.slot}, step={self.first}, steps={self.steps})"

    @property
    def step(self) -> int:
        """The number of steps that the checkpoint holds, or 0 for a fresh start. Do not run those steps again."""
        self.resumes = True
        return self.first

    def start_at(self, step: int) -> None:
        """Say how many steps the loaded checkpoint holds. Use it if you do not save at every step.

        Parameters
        ----------
        step : int
            The number of steps already run, or 0 for a fresh start.

        Raises
        ------
        InputError
            If it is called after the first yield, or `step` is not a whole number from 0 to `steps - 1`.

        Examples
        --------
        >>> import boxwise as bw
        >>> trial = bw.current_trial()
        >>> trial.start_at(5)
        >>> trial.step
        5
        """
        if self.has_stepped:
            raise InputError("start_at was called after a yield; call it before the first one")
        if not isinstance(step, Integral) or step < 0 or (self.steps and step >= self.steps):
            allowed = f"from 0 to {self.steps - 1}" if self.steps else "0 or more"
            raise InputError(f"start_at was given {step!r}; give the number of steps already run, {allowed}")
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
