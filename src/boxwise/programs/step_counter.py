"""Which step a resumed program is at. It is stopped at no exact moment, so only what it prints can tell."""

from pathlib import Path

from boxwise.execution.disk import read_json, write_json

_MAX_UNHEARD = 2  # steps that it may have saved without our hearing of them


class StepCounter:
    """The counter on a trial's metric lines, so long as it rises evenly. It is kept in the trial's folder."""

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
        return before + 1 if not rest and 0 <= before <= self._steps + _MAX_UNHEARD else None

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
