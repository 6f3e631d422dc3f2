"""A user's program as an objective. Values go into its arguments one by one, so no shell ever reads them."""

import json
import math
import os
import re
import shutil
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from boxwise.cli.counting import Counting
from boxwise.cli.launch import Launch
from boxwise.cli.output import Constraint, Names, to_number
from boxwise.errors import InputError, TrialError, one_of
from boxwise.record.trials import Result
from boxwise.running.checkpoints import Checkpoint
from boxwise.running.current import CurrentTrial, current_trial
from boxwise.running.trees import GRACE
from boxwise.running.work import Afterword, External, Overtaken, SuspectError
from boxwise.values import Params

_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")
_TOO_MANY = (
    "The program prints {} more often than its {} steps, so a run can be stopped only in its first part. "
    "Print it once for each step, or raise --steps."
)


class Program(External):
    unresumed = (
        "The program uses its checkpoint folder, but a stopped run starts again, since its step is not known. "
        "Print a counter that rises evenly on the metric's line, as in epoch=3 loss=0.25."
    )

    def __init__(
        self,
        command: list[str],
        metric: str,
        cost_name: str,
        space: Iterable[str],
        folder: Path | None,
        constraints: Sequence[Constraint] = (),
    ) -> None:
        self._command, self._metric, self._names, self._folder = command, metric, set(space), folder
        self._constraints = constraints
        self._heard = Names(metric, cost_name, tuple(constraint.name for constraint in constraints))
        used = {name for word in command for name in _PLACEHOLDER.findall(word)}
        for name in (name for name in space if name not in used):
            unknown = [other for other in sorted(used - self._names) if other.isidentifier()]
            remedy = f"it has {{{unknown[0]}}}; {one_of(unknown[0], space)}" if unknown else f"add {{{name}}} to it"
            raise InputError(f"the command never uses the parameter {name!r}: {remedy}")
        program = command[0] if folder is None or not os.path.dirname(command[0]) else folder / command[0]  # noqa: PTH120
        if not _PLACEHOLDER.search(command[0]) and not shutil.which(str(program)):
            raise InputError(
                f"cannot run {command[0]!r}; check its name, or put its interpreter first, as in python train.py"
            )

    def __call__(self, params: Params) -> Result | Iterator[Result]:
        trial = current_trial()
        if trial.steps:
            return self._stepwise(params, trial)
        with self._launched(params, trial) as launch:
            for _ in launch.readings():
                pass
            launch.check_exit(launch.cost)
            result = self._result(launch, launch.stream.last.metric, launch.cost)
            return replace(result, constraints=self._excesses(launch, result.cost))

    def arguments(self, params: Params) -> list[str]:
        """The command with its values. An inactive parameter drops its argument, and the flag before a bare one."""

        def text(match: re.Match[str]) -> str:
            value = params.get(match[1], match[0])
            return value if isinstance(value, str) else json.dumps(value)

        arguments: list[str] = []
        for before, word in zip(["", *self._command], self._command, strict=False):
            if not (self._names - params.keys()).intersection(_PLACEHOLDER.findall(word)):
                arguments.append(_PLACEHOLDER.sub(text, word))
            elif _PLACEHOLDER.fullmatch(word) and re.fullmatch(r"--?[A-Za-z][\w.-]*", before):
                arguments.pop()
        return arguments

    @contextmanager
    def _launched(self, params: Params, trial: CurrentTrial) -> Iterator[Launch]:
        try:
            checkpoint = str(trial.checkpoint)
        except OSError as error:
            raise TrialError(f"cannot make its folder: {error}; give another with --checkpoints", fatal=True) from None
        facts = {"checkpoint": checkpoint, "trial": trial.number, "slot": trial.slot}
        variables = {f"BOXWISE_{name.upper()}": str(value) for name, value in facts.items()}
        if trial.steps:  # Python would hold its lines back until the run is over
            variables |= {"BOXWISE_STEP": str(trial.first), "BOXWISE_STEPS": str(trial.steps), "PYTHONUNBUFFERED": "1"}
        # Only this one is a placeholder, so that a word such as {trial} reaches the program as it was typed.
        own = {} if "checkpoint" in self._names else {"checkpoint": checkpoint}
        arguments = self.arguments(own | params)
        try:
            with Launch(arguments, self._folder, variables, trial.folder, self._heard, trial.steps) as launch:
                yield launch
        finally:
            with suppress(OSError):
                Checkpoint(trial.folder).path.rmdir()  # if it is empty

    def _stepwise(self, params: Params, trial: CurrentTrial) -> Iterator[Result]:
        if not (yield from self._steps(params, trial)):
            Checkpoint(trial.folder).clear()
            trial.start_at(0)
            yield from self._steps(params, trial)

    def _steps(self, params: Params, trial: CurrentTrial) -> Generator[Result, None, bool]:
        """False, with nothing yielded, if the program did not go on from its checkpoint at a step that can be told."""
        assert trial.steps
        is_resumed, step = trial.first > 0, 0
        with self._launched(params, trial) as launch:
            counting, final = Counting(trial.folder, is_fresh=not is_resumed), None
            trial.halt = partial(self._halt, launch, trial)
            try:
                for reading in launch.readings():
                    if is_resumed and not step:
                        if not 0 < (found := counting.step_of(reading.counter) or 0) <= trial.steps:
                            return False
                        trial.start_at(step := found - 1)
                    step, is_resumed = step + 1, False
                    if step >= trial.steps:  # its value is the last one printed, if the program then exits well
                        final = final or reading
                        continue
                    counting.add(step, reading.counter)
                    trial.resumes = counting.is_reliable
                    result = self._result(launch, reading.metric, reading.cost)
                    if launch.stream.readings:
                        yield Overtaken(result.value, cost=result.cost)
                    else:
                        counting.save()
                        yield result
            except GeneratorExit:
                launch.stop(GRACE)
                for reading in islice(launch.stream.readings, max(trial.steps - 1 - step, 0)):
                    counting.add(step := step + 1, reading.counter)
                    trial.overrun.append(self._result(launch, reading.metric, reading.cost))
                counting.save()
                raise
            if is_resumed:
                return False
            cost = launch.stream.unclaimed_cost or (final and final.cost)
            if surplus := launch.stream.surplus_cost:
                cost = str((to_number(cost or "") or 0.0) + surplus)
            if launch.stream.count > trial.steps + 1:  # one more is often a closing summary
                trial.hint = _TOO_MANY.format(self._metric, trial.steps)
            launch.check_exit(cost)
            result = self._result(launch, launch.stream.last.metric, cost)
            kind = Result if final else Afterword
            yield kind(result.value, cost=result.cost, constraints=self._excesses(launch, result.cost))
        return True

    def _halt(self, launch: Launch, trial: CurrentTrial) -> bool:
        if trial.resumes and ("{checkpoint}" in str(self._command) or Checkpoint(trial.folder).is_used):
            launch.halt_between_saves(trial.checkpoint)
        return not launch.has_exited

    def _result(self, launch: Launch, metric: str | None, cost_text: str | None) -> Result:
        cost = None if cost_text is None else to_number(cost_text)
        if metric is None or (value := to_number(metric)) is None:
            raise SuspectError(_complaint(self._metric, metric, launch), cost)
        # A cost that is no number is passed on as it is: the study refuses it, but keeps the value.
        return Result(value, cost=cost_text if cost is None else cost)  # type: ignore[arg-type]

    def _excesses(self, launch: Launch, cost: float | None) -> dict[str, float] | None:
        """By how much each constrained outcome is past its limits."""
        excesses: dict[str, float] = {}
        for name, sign, limit in self._constraints:
            printed = (launch.err.outcomes | launch.out.outcomes).get(name)
            if printed is None or (value := to_number(printed)) is None:
                raise SuspectError(_complaint(name, printed, launch), cost)
            excesses[name] = max(sign * (value - limit), excesses.get(name, -math.inf))
        return excesses or None


def _complaint(name: str, printed: str | None, launch: Launch) -> str:
    if printed is not None:
        return f"the program printed {name}={printed}; print a plain number, with a decimal point"
    if others := launch.stream.other_names(name):
        return f"the program printed no {name}=NUMBER; print it, or {one_of(name, others)}"
    return f"the program printed no {name}=NUMBER; make it print a line such as {name}=0.123"
