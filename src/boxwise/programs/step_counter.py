"""Finding the step at which a program resumed. It can be stopped at any moment, so only its output can tell."""

from pathlib import Path

from boxwise.execution.disk import read_json, write_json

_MAX_UNREAD_STEPS = 2  # steps that it may have saved before their lines were read


class StepCounter:
    """Maps the counter on a trial's metric lines to steps, if it rises evenly. It is stored in the trial's folder."""

    def __init__(self, folder: Path, is_fresh: bool) -> None:
        self._file = folder / "counter.json"
        self._name: str | None = None
        self._first, self._stride, self._steps = 0, 1, 0
        if not is_fresh and (stored := read_json(self._file)):
            self._name, self._first, self._stride, self._steps = stored

    @property
    def is_reliable(self) -> bool:
        return self._name is not None

    def step_of(self, counter: tuple[str, int] | None) -> int | None:
        if counter is None or counter[0] != self._name:
            return None
        before, rest = divmod(counter[1] - self._first, self._stride)
        return before + 1 if not rest and 0 <= before <= self._steps + _MAX_UNREAD_STEPS else None

    def add(self, step: int, counter: tuple[str, int] | None) -> None:
        if step == 1 and counter and not self._steps:
            self._name, self._first = counter
        elif step == 2 and counter and self._steps == 1:
            self._stride = max(counter[1] - self._first, 1)
        if self.step_of(counter) != step:
            self._name = None
        self._steps = max(self._steps, step)

    def save(self) -> None:
        write_json(self._file, [self._name, self._first, self._stride, self._steps])
