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
    """number   the trial's number
    slot     the worker's, from 0; no two trials of one search run in a slot at once
    steps    the steps in a full run, if the study has steps
    """

    def __init__(self, number: int | None, slot: int, steps: int | None, folder: Path | None, step: int = 0) -> None:
        self.number, self.slot, self.steps = number, slot, steps
        self._folder, self.first = folder, step
        self.has_stepped = False
        self.hint = ""  # for the user
        # For a program: how to halt it, which is False if it has ended by itself, and the steps that it ran meanwhile.
        self.halt: Callable[[], bool] = lambda: True
        self.overrun: list[Result] = []
        # An objective that never asks where to start may fill its folder, but will begin at step 0 whatever is there.
        self.resumes = False
        self.counts_for_itself = False  # so its checkpoint need not be of its latest step

    def __repr__(self) -> str:
        return f"CurrentTrial(number={self.number}, slot={self.slot}, step={self.first}, steps={self.steps})"

    @property
    def step(self) -> int:
        """How many steps the checkpoint holds, which are not to be run again. 0 for a fresh start."""
        self.resumes = True
        return self.first

    def start_at(self, step: int) -> None:
        """Say how many steps the loaded checkpoint holds, if it is not saved at every step."""
        if self.has_stepped:
            raise InputError("start_at was called after a yield; call it before the first one")
        if not isinstance(step, Integral) or step < 0 or (self.steps and step >= self.steps):
            raise InputError(f"start_at was given {step!r}; give the steps already run, 0 or more and not all of them")
        self.first, self.resumes, self.counts_for_itself = int(step), True, True

    @property
    def checkpoint(self) -> Path:
        """A folder for this trial alone. It is made when first asked for."""
        return make_folder(Checkpoint(self.folder).path)

    @property
    def folder(self) -> Path:
        """The parent of `checkpoint`, for files that a restart is not to roll back. It may not exist yet."""
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix=TEMPORARY_PREFIX))
            atexit.register(shutil.rmtree, self._folder, ignore_errors=True)
        return self._folder


_current: ContextVar[CurrentTrial | None] = ContextVar("boxwise trial", default=None)
_in_any_thread: list[CurrentTrial] = []


def current_trial() -> CurrentTrial:
    """The trial that the calling objective is running.

    Outside a search it is a stand-in with no number and a temporary checkpoint, so the objective can be called by hand.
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
