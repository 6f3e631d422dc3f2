"""A user's program as an objective."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from boxwise.errors import TrialError, one_of
from boxwise.execution.checkpoints import Checkpoint
from boxwise.execution.current_trial import CurrentTrial, current_trial
from boxwise.execution.disk import read_json, write_json
from boxwise.execution.process_tree import GRACE_SECONDS
from boxwise.execution.tasks import ExternalObjective, KilledError, OverrunStep, PossibleSetupError, TrailingResult
from boxwise.history.trials import Result
from boxwise.programs.comparable import comparable_number
from boxwise.programs.exits import is_own_early_stop, says_it_stopped_early
from boxwise.programs.inputs import ProgramInputs
from boxwise.programs.labels import PrintedValue, PrintedValues
from boxwise.programs.launch import ProgramRun
from boxwise.programs.metric_file import MetricFile, used_alone
from boxwise.programs.output import OutputNames, is_training_log, names_in, pairs_in, to_number
from boxwise.programs.step_counter import StepCounter
from boxwise.programs.streams import MetricLine
from boxwise.values import Params, as_number, finite_number

_SO_FAR = "objectives.json"  # in the trial's folder
_WRONG_ORDER = (
    "The program prints {0} once and {1} at each step, so no run can be stopped early. "
    "Name {1} before {0}, in a new study: the first objective is the one that is followed."
)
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

    def __init__(self, inputs: ProgramInputs, objectives: Sequence[str], cost_name: str | None = None) -> None:
        """The first objective is the metric, which a run with steps prints at each of them."""
        self._inputs, self._cost_name = inputs, cost_name
        self._metric, *self._other_objectives = objectives
        self.configure()

    def configure(self, outcomes: Iterable[str] = (), budget_is_time: bool = False) -> None:
        """Set the constrained outcomes and the unit of cost. A resumed study may have them without any flag."""
        # Many programs call their loss "cost", which must not be charged as seconds.
        self._optimizes_cost = _COST in map(str.lower, [self._metric, *self._other_objectives])
        cost = self._cost_name or (None if budget_is_time or self._optimizes_cost else _COST)
        names = tuple(dict.fromkeys([*self._other_objectives, *outcomes]))
        self._output_names = OutputNames(self._metric, cost, names, cost_is_chosen=bool(self._cost_name))

    def __call__(self, params: Params) -> Result | Iterator[Result]:
        trial = current_trial()
        if trial.steps:
            return self._run_with_steps(params, trial)
        with self._launch(params, trial) as (program_run, metric_file):
            for _ in program_run.metric_lines():
                pass
            self._check_exit(program_run, params, program_run.cost)
            return self._final_result(program_run, metric_file, trial, program_run.cost)

    @contextmanager
    def _launch(self, params: Params, trial: CurrentTrial) -> Iterator[tuple[ProgramRun, MetricFile | None]]:
        try:
            checkpoint = str(trial.checkpoint)
            arguments, path = self._inputs.prepare(params, trial.folder)
        except OSError as error:
            raise TrialError(f"cannot make its folder: {error}; give another with --checkpoints", fatal=True) from None
        details = {"checkpoint": checkpoint, "trial": trial.number, "slot": trial.slot, "metric": self._metric}
        variables = {f"BOXWISE_{name.upper()}": str(value) for name, value in details.items()}
        if trial.steps:  # otherwise Python buffers its output until the run ends
            variables |= {"BOXWISE_STEP": str(trial.first), "BOXWISE_STEPS": str(trial.steps), "PYTHONUNBUFFERED": "1"}
        try:
            with used_alone(path) if path and self._inputs.shares_metric_file else nullcontext():
                metric_file = MetricFile(path, self._metric) if path else None
                with ProgramRun(
                    arguments, self._inputs.cwd, variables, trial.folder, self._output_names, trial.steps
                ) as program_run:
                    yield program_run, metric_file
        finally:
            with suppress(OSError):
                Checkpoint(trial.folder).path.rmdir()  # if it is empty

    def _check_exit(self, program_run: ProgramRun, params: Params, cost: str | None, is_whole: bool = False) -> None:
        try:
            program_run.check_exit(_number(cost), has_run_all_steps=is_whole)
        except TrialError as error:
            if hint := self._inputs.command.switch_hint(str(error), params):
                raise PossibleSetupError(f"{error}; {hint}", error.cost) from None
            raise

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
        with self._launch(params, trial) as (program_run, metric_file):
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
                    values.append(as_number(result.value) or 0.0)
                    if program_run.stream.metric_lines:
                        yield OverrunStep(result.value, cost=result.cost)
                    else:
                        counter.save()
                        yield replace(result, outcomes=self._objectives_so_far(program_run, trial))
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
            elif program_run.stream.count == 1 < trial.steps and not trial.first:
                trial.hint = self._order_hint(program_run)
            self._check_exit(program_run, params, cost, is_whole=bool(final))
            result = self._final_result(program_run, metric_file, trial, cost)
            if not step:
                raise PossibleSetupError(
                    f"{not_printed(self._metric)}; --steps needs it printed at each step, also with a metric file",
                    _number(cost),
                )
            if not final:
                _check_early_exit(program_run, trial, values, step, _number(cost))
            kind = Result if final else TrailingResult
            yield kind(result.value, cost=result.cost, outcomes=result.outcomes, stderr=result.stderr)
        return True

    def _halt(self, program_run: ProgramRun, trial: CurrentTrial) -> bool:
        if trial.resumes and (self._inputs.uses("checkpoint") or Checkpoint(trial.folder).is_used):
            program_run.suspend_between_saves(trial.checkpoint)
        return not program_run.has_exited

    def _step_result(self, trial: CurrentTrial, metric_line: MetricLine) -> Result:
        # Steps are compared with steps: the closing value may have another label.
        name = f"{self._metric} at each step"
        return _result(
            comparable_number(name, metric_line.metric, trial.folder.parent, _number(metric_line.cost)),
            metric_line.cost,
        )

    def _objectives_so_far(self, program_run: ProgramRun, trial: CurrentTrial) -> dict[str, float] | None:
        """They are also saved, since a program that resumes may not print one again, such as its model's size."""
        printed = {one.name: one.chosen for one in program_run.outcomes() if one.name in self._other_objectives}
        if not (found := {name: value for name, value in printed.items() if value and not value.tied_with}):
            return None
        with suppress(OSError):
            write_json(trial.folder / _SO_FAR, (read_json(trial.folder / _SO_FAR) or {}) | found)
        return {
            name: number for name, one in found.items() if (number := finite_number(to_number(one.text))) is not None
        }

    def _final_result(
        self, program_run: ProgramRun, metric_file: MetricFile | None, trial: CurrentTrial, cost_text: str | None
    ) -> Result:
        """A value in the metric file wins over a printed one."""
        printed = [program_run.stream.metric, *program_run.outcomes()]
        values = {one.name: one.chosen for one in printed if one.chosen}
        stderr, written = program_run.stream.standard_error, dict[str, PrintedValue]()
        if trial.first:
            earlier = read_json(trial.folder / _SO_FAR) or {}
            values = {name: PrintedValue(*fields) for name, fields in earlier.items()} | values
        if metric_file:
            written, cost_text, stderr = self._read_file(metric_file, trial, cost_text, stderr)
            values |= written

        def number(name: str) -> float:
            if name not in values:
                raise PossibleSetupError(_missing_value_message(name, program_run, metric_file), _number(cost_text))
            return comparable_number(name, values[name], trial.folder.parent, _number(cost_text))

        result = _result(number(self._metric), cost_text)
        try:
            outcomes = {name: number(name) for name in self._output_names.outcomes}
        except TrialError as error:
            error.args = (f"{error}. Its {self._metric} was {result.value}",)
            raise
        hints = [trial.hint, *(_label_hint(one) for one in printed if one.name not in written)]
        trial.hint = " ".join(filter(None, [*hints, "" if cost_text else self._cost_hint(program_run)]))
        return replace(result, outcomes=outcomes or None, stderr=_number_or_text(stderr))

    def _read_file(
        self, metric_file: MetricFile, trial: CurrentTrial, cost: str | None, stderr: str | None
    ) -> tuple[dict[str, PrintedValue], str | None, str | None]:
        """The results that it has, and the trial's cost and standard error."""
        names, stderr_names = self._output_names, [f"{self._metric}_stderr", "stderr"]
        try:
            written = metric_file.read([self._metric, *names.outcomes])
        except TrialError as error:
            error.cost = _number(cost)
            raise
        if not written:  # a printed value of that name may well be another number, such as a training loss
            raise PossibleSetupError(metric_file.missing(self._metric), _number(cost))
        if names.cost and not trial.steps:  # the steps have been charged one by one
            cost = metric_file.text_of(names.cost) or cost
        if self._metric in written:
            stderr = next((text for name in stderr_names if (text := metric_file.text_of(name))), None)
        return written, cost, stderr

    def _order_hint(self, program_run: ProgramRun) -> str:
        lines = program_run.stream.last_lines()
        stepped = (name for name in self._other_objectives if sum(bool(pairs_in(line, name)) for line in lines) > 2)
        return next((_WRONG_ORDER.format(self._metric, name) for name in stepped), "")

    def _cost_hint(self, program_run: ProgramRun) -> str:
        if self._output_names.cost_is_chosen and program_run.cost is None:
            return f"The program printed no {self._output_names.cost}=NUMBER, which --cost-name asks for."
        if program_run.cost is not None or self._optimizes_cost:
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


def _missing_value_message(name: str, program_run: ProgramRun, metric_file: MetricFile | None) -> str:
    if metric_file:
        return f"{not_printed(name)}, and {metric_file.missing(name)}"
    if others := names_in(line for lines in program_run.last_lines() for line in lines):
        return f"{not_printed(name)}; print it, or {one_of(name, others)}"
    return f"{not_printed(name)}; make it print a line such as {name}=0.123"
