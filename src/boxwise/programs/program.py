"""A user's program as an objective. Values are put into its arguments directly, so no shell ever reads them."""

import json
import os
import re
import shutil
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from boxwise.errors import InputError, TrialError, one_of
from boxwise.execution.checkpoints import Checkpoint
from boxwise.execution.current_trial import CurrentTrial, current_trial
from boxwise.execution.process_tree import GRACE_SECONDS
from boxwise.execution.tasks import ExternalObjective, KilledError, OverrunStep, PossibleSetupError, TrailingResult
from boxwise.history.trials import Result
from boxwise.programs.comparable import comparable_number
from boxwise.programs.exits import is_own_early_stop, says_it_stopped_early
from boxwise.programs.labels import PrintedValues
from boxwise.programs.launch import ProgramRun
from boxwise.programs.output import OutputNames, is_training_log, names_in, pairs_in, to_number
from boxwise.programs.step_counter import StepCounter
from boxwise.programs.streams import MetricLine
from boxwise.values import Params

_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")
_TOO_MANY_LINES = (
    "The program prints {} more often than its {} steps, so a run can be stopped only in its first part. "
    "Print it once for each step, or raise --steps."
)
_UNEXPLAINED_EXIT = (
    "The program exited before its last step and gave no reason. It may have caught a signal, so the run is not "
    "counted as complete unless it ends early again. If it stops early by itself, make it print 'early stopping'."
)
_COST = "cost"
_COST_IGNORED = (
    "The program prints a cost, but the budget is a duration, so its running time is charged. "
    "If the printed cost is the seconds to charge, add --cost-name cost."
)
_COST_IN_LOG = (
    "The program prints a cost beside a step counter but not beside {}, so it is read as a training loss and is not "
    "charged. If it is the cost to charge, add --cost-name cost."
)


class Program(ExternalObjective):
    no_resume_hint = (
        "The program uses its checkpoint folder, but a stopped run starts again, since its step is not known. "
        "Print a counter that rises evenly on the metric's line, as in epoch=3 loss=0.25."
    )

    def __init__(
        self,
        command: list[str],
        metric: str,
        cost_name: str | None,
        space: Iterable[str],
        folder: Path | None,
    ) -> None:
        self._command, self._metric, self._names, self._folder = command, metric, set(space), folder
        self._cost_name = cost_name
        self.configure()
        used = {name for word in command for name in _PLACEHOLDER.findall(word)}
        for name in (name for name in space if name not in used):
            unknown = [other for other in sorted(used - self._names) if other.isidentifier()]
            remedy = f"add {{{name}}} to it"
            if unknown:
                remedy = f"{{{unknown[0]}}} is not a parameter; did you mean {{{name}}}?"
            raise InputError(f"the command never uses the parameter {name!r}: {remedy}")
        program = command[0] if folder is None or not os.path.dirname(command[0]) else folder / command[0]  # noqa: PTH120
        if not _PLACEHOLDER.search(command[0]) and not shutil.which(str(program)):
            raise InputError(
                f"cannot run {command[0]!r}; check its name, or put its interpreter first, as in python train.py"
            )

    def configure(self, outcomes: Iterable[str] = (), budget_is_time: bool = False) -> None:
        """Set the constrained outcomes and the unit of cost. A resumed study may have them without any flag."""
        # Many programs call their loss "cost", which must not be charged as seconds.
        cost = self._cost_name or (None if budget_is_time or self._metric.lower() == _COST else _COST)
        self._output_names = OutputNames(self._metric, cost, tuple(outcomes), cost_is_chosen=bool(self._cost_name))

    def __call__(self, params: Params) -> Result | Iterator[Result]:
        trial = current_trial()
        if trial.steps:
            return self._run_with_steps(params, trial)
        with self._launch(params, trial) as program_run:
            for _ in program_run.metric_lines():
                pass
            program_run.check_exit(_number(program_run.cost))
            return self._final_result(program_run, trial, program_run.cost)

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
    def _launch(self, params: Params, trial: CurrentTrial) -> Iterator[ProgramRun]:
        try:
            checkpoint = str(trial.checkpoint)
        except OSError as error:
            raise TrialError(f"cannot make its folder: {error}; give another with --checkpoints", fatal=True) from None
        details = {"checkpoint": checkpoint, "trial": trial.number, "slot": trial.slot, "metric": self._metric}
        variables = {f"BOXWISE_{name.upper()}": str(value) for name, value in details.items()}
        if trial.steps:  # otherwise Python buffers its output until the run ends
            variables |= {"BOXWISE_STEP": str(trial.first), "BOXWISE_STEPS": str(trial.steps), "PYTHONUNBUFFERED": "1"}
        # Only {checkpoint} is a placeholder, so that a word such as {trial} reaches the program unchanged.
        built_in = {} if "checkpoint" in self._names else {"checkpoint": checkpoint}
        arguments = self.arguments(built_in | params)
        try:
            with ProgramRun(
                arguments, self._folder, variables, trial.folder, self._output_names, trial.steps
            ) as program_run:
                yield program_run
        finally:
            with suppress(OSError):
                Checkpoint(trial.folder).path.rmdir()  # if it is empty

    def _run_with_steps(self, params: Params, trial: CurrentTrial) -> Iterator[Result]:
        if not (yield from self._step_results(params, trial)):
            Checkpoint(trial.folder).clear()
            trial.start_at(0)
            yield from self._step_results(params, trial)

    def _step_results(self, params: Params, trial: CurrentTrial) -> Generator[Result, None, bool]:
        """Yield each step's result.

        Returns False, with nothing yielded, if the program did not resume from its checkpoint at a step that can be
        identified.
        """
        assert trial.steps
        is_resumed, step, values = trial.first > 0, 0, list[float]()
        with self._launch(params, trial) as program_run:
            counter, final = StepCounter(trial.folder, is_fresh=not is_resumed), None
            trial.halt = partial(self._halt, program_run, trial)
            try:
                for metric_line in program_run.metric_lines():
                    if is_resumed and not step:
                        if not 0 < (found := counter.step_of(metric_line.counter) or 0) <= trial.steps:
                            return False
                        trial.start_at(step := found - 1)
                    step, is_resumed = step + 1, False
                    if step >= trial.steps:  # the result is the last value printed, if the program exits cleanly
                        final = final or metric_line
                        continue
                    counter.add(step, metric_line.counter)
                    trial.resumes = counter.is_reliable
                    result = self._step_result(trial, metric_line)
                    values.append(result.value or 0.0)
                    if program_run.stream.metric_lines:
                        yield OverrunStep(result.value, cost=result.cost)
                    else:
                        counter.save()
                        yield result
            except GeneratorExit:
                program_run.stop(GRACE_SECONDS)
                for metric_line in islice(program_run.stream.metric_lines, max(trial.steps - 1 - step, 0)):
                    if counter.is_reliable and counter.step_of(metric_line.counter) != step + 1:
                        break  # a summary that it prints when it is stopped
                    counter.add(step := step + 1, metric_line.counter)
                    trial.overrun.append(self._step_result(trial, metric_line))
                counter.save()
                raise
            if is_resumed:
                return False
            cost = program_run.stream.pending_cost or (final and final.cost)
            if surplus := program_run.stream.surplus_cost:
                cost = str((_number(cost) or 0.0) + surplus)
            if program_run.stream.count > trial.steps + 1:  # one more is often a closing summary
                trial.hint = _TOO_MANY_LINES.format(self._metric, trial.steps)
            program_run.check_exit(_number(cost), has_run_all_steps=bool(final))
            result = self._final_result(program_run, trial, cost)
            if not final:
                _check_early_exit(program_run, trial, values, step, _number(cost))
            kind = Result if final else TrailingResult
            yield kind(result.value, cost=result.cost, outcomes=result.outcomes, stderr=result.stderr)
        return True

    def _halt(self, program_run: ProgramRun, trial: CurrentTrial) -> bool:
        if trial.resumes and ("{checkpoint}" in str(self._command) or Checkpoint(trial.folder).is_used):
            program_run.suspend_between_saves(trial.checkpoint)
        return not program_run.has_exited

    def _step_result(self, trial: CurrentTrial, metric_line: MetricLine) -> Result:
        # Steps are compared with steps: the closing value may have another label.
        name = f"{self._metric} at each step"
        return _result(
            comparable_number(name, metric_line.metric, trial.folder.parent, _number(metric_line.cost)),
            metric_line.cost,
        )

    def _final_result(self, program_run: ProgramRun, trial: CurrentTrial, cost_text: str | None) -> Result:
        def number(printed_values: PrintedValues) -> float:
            if printed_values.chosen is None:
                raise PossibleSetupError(_missing_value_message(printed_values.name, program_run), _number(cost_text))
            return comparable_number(
                printed_values.name, printed_values.chosen, trial.folder.parent, _number(cost_text)
            )

        result = _result(number(program_run.stream.metric), cost_text)
        measured = program_run.outcomes()
        try:
            outcomes = {printed_values.name: number(printed_values) for printed_values in measured}
        except TrialError as error:
            error.args = (f"{error}. Its {self._metric} was {result.value}",)
            raise
        hints = [trial.hint, *map(_label_hint, [program_run.stream.metric, *measured]), self._cost_hint(program_run)]
        trial.hint = " ".join(filter(None, hints))
        return replace(result, outcomes=outcomes or None, stderr=_number_or_text(program_run.stream.standard_error))

    def _cost_hint(self, program_run: ProgramRun) -> str:
        if self._output_names.cost_is_chosen and program_run.cost is None:
            return f"The program printed no {self._output_names.cost}=NUMBER, which --cost-name asks for."
        if program_run.cost is not None or self._metric.lower() == _COST:
            return ""
        lines = [line for line in program_run.stream.last_lines() if _COST in line.lower() and pairs_in(line, _COST)]
        if self._output_names.cost is None:
            return _COST_IGNORED if lines else ""
        return _COST_IN_LOG.format(self._metric) if any(is_training_log(line, self._metric) for line in lines) else ""


def _check_early_exit(
    program_run: ProgramRun, trial: CurrentTrial, values: list[float], step: int, cost: float | None
) -> None:
    """Exit code 0 before the last step is either the program's own early stopping, or a signal that it caught."""
    if not program_run.may_catch_sigterm or says_it_stopped_early(program_run.last_lines()):
        return
    if not is_own_early_stop(values, trial.folder):
        trial.hint = _UNEXPLAINED_EXIT
        raise KilledError(f"the program exited after {step} of its {trial.steps} steps, perhaps on a signal", cost)


def _result(value: float, cost_text: str | None) -> Result:
    return Result(value, cost=_number_or_text(cost_text))


def _number_or_text(text: str | None) -> Any:
    """What is not a number is passed on as text: the study rejects it, but keeps the trial's value."""
    number = _number(text)
    return text if number is None else number


def _number(text: str | None) -> float | None:
    return None if text is None else to_number(text)


def _label_hint(printed_values: PrintedValues) -> str:
    if not (printed_values.chosen and (others := printed_values.unused_labels)):
        return ""
    return (
        f"For {printed_values.name}, the search reads {printed_values.chosen.label!r} "
        f"and not {', '.join(map(repr, others[:3]))}. "
        "To choose another, give its full name, or print it under a name of its own."
    )


def not_printed(name: str) -> str:
    """How the error for a missing metric or outcome begins."""
    return f"the program printed no {name}=NUMBER"


def _missing_value_message(name: str, program_run: ProgramRun) -> str:
    if others := names_in(line for lines in program_run.last_lines() for line in lines):
        return f"{not_printed(name)}; print it, or {one_of(name, others)}"
    return f"{not_printed(name)}; make it print a line such as {name}=0.123"
