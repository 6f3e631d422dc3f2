"""What a program is given for one trial: its arguments, its config file, and the place for its results."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from boxwise.errors import InputError, TrialError
from boxwise.execution.checkpoints import Checkpoint
from boxwise.programs.arguments import PLACEHOLDER, CommandLine, fill_text
from boxwise.programs.config_formats import to_json
from boxwise.programs.template import Template
from boxwise.spaces import Parameter
from boxwise.values import Params

_OWN_FOLDERS = ("folder", "checkpoint")
BUILT_IN = (*_OWN_FOLDERS, "config", "metrics")  # few, so that a word such as {trial} reaches the program unchanged


class ProgramInputs:
    """`cwd` is where the command runs. Creating it checks that every parameter reaches the program."""

    def __init__(
        self,
        command: list[str],
        space: Mapping[str, Parameter],
        cwd: Path | None = None,
        template: Path | None = None,
        metric_file: str | None = None,
    ) -> None:
        self.cwd = cwd
        listed = {name: list(getattr(parameter, "values", ())) for name, parameter in space.items()}
        self._built_in = [name for name in BUILT_IN if name not in space]
        self.template = Template(template, space.keys(), self._built_in) if template else None
        self.command = CommandLine(self._with_config(command, template) if template else command, listed)
        self._used = self.command.names | (self.template.names if self.template else set())
        self._metric_file = metric_file
        self._check_parameters(space)
        self._check_metric_file(space)
        for name, values in listed.items():
            if self.template and self.template.is_section(name) and not any(isinstance(one, dict) for one in values):
                raise InputError(f"{name} is a section of {template}; name one of its keys, as in {name}.KEY")
        program = command[0] if cwd is None or Path(command[0]).name == command[0] else str(cwd.absolute() / command[0])
        if not PLACEHOLDER.search(command[0]) and not shutil.which(program):
            raise InputError(
                f"cannot run {command[0]!r}; check its name, or put its interpreter first, as in python train.py"
            )

    def uses(self, built_in: str) -> bool:
        return built_in in self._built_in and built_in in self._used

    @property
    def shares_metric_file(self) -> bool:
        """Whether two trials may write to the same one. Params in its path do not help: a point can run twice."""
        own = set(_OWN_FOLDERS).intersection(self._built_in)
        return self._metric_file is not None and own.isdisjoint(PLACEHOLDER.findall(self._metric_file))

    def config_path(self, folder: Path) -> Path | None:
        suffix = self.template.path.suffix if self.template else ".json"
        return folder / f"config{suffix}" if self.uses("config") else None

    def prepare(self, params: Params, folder: Path) -> tuple[list[str], Path | None]:
        """Write the trial's config file, and return the program's arguments and its metric file."""
        config = self.config_path(folder)
        paths = {"folder": folder, "checkpoint": Checkpoint(folder).path, "config": config}
        values: dict[str, Any] = {name: str(path) for name, path in paths.items() if path and name in self._built_in}
        values |= params
        metric_file = folder / "metrics.json" if self.uses("metrics") else None
        if self._metric_file:
            metric_file = Path(self.cwd or "", fill_text(self._metric_file, values)).absolute()
        if self.uses("metrics"):
            values["metrics"] = str(metric_file)
        if config:
            try:
                text = self.template.fill(values) if self.template else to_json(params)
                config.unlink(missing_ok=True)
                # A template may hold secrets, so its copy is no easier to read.
                config.touch(mode=self.template.mode | 0o600 if self.template else 0o666)
                config.write_text(text, encoding="utf-8")
            except InputError as error:
                raise TrialError(str(error), fatal=True) from None
        return self.command.fill(values), metric_file

    def _with_config(self, command: list[str], template: Path) -> list[str]:
        """The template's own path in the command also stands for its filled copy."""
        if "config" not in self._built_in:
            raise InputError("{config} stands for the filled template, so no parameter can be named config; rename it")
        words = [command[0]]
        for word in command[1:]:
            flag, equals, path = word.rpartition("=")
            is_template = (
                Path(path).name == template.name and Path(self.cwd or "", path).resolve() == template.resolve()
            )
            words.append(f"{flag}{equals}{{config}}" if is_template else word)
        if not any("config" in PLACEHOLDER.findall(word) for word in words):
            raise InputError(f"the command never uses {template}; put {{config}} where the program takes that file")
        return words

    def _check_parameters(self, space: Mapping[str, Parameter]) -> None:
        if self.uses("config") and not self.template:
            return
        parents = {parent for parameter in space.values() for parent in parameter.when or ()}
        for name in (name for name in space if name not in self._used | parents):
            if self.template:
                raise InputError(f"nothing uses the parameter {name!r}: {self.template.remedy(name)}")
            others = sorted(self._used - space.keys() - set(self._built_in))
            remedy = f"add {{{name}}} to it, or pass every parameter in a file with {{config}}"
            if unknown := [other for other in others if other.strip("-.").replace("-", "_").isidentifier()]:
                remedy = f"{{{unknown[0]}}} is not a parameter; did you mean {{{name}}}?"
            raise InputError(f"the command never uses the parameter {name!r}: {remedy}")

    def _check_metric_file(self, space: Mapping[str, Parameter]) -> None:
        for name in PLACEHOLDER.findall(self._metric_file or ""):
            if name not in (*space, *_OWN_FOLDERS) or (name in space and space[name].when):
                raise InputError(
                    f"the metric file is {self._metric_file!r}, but not every trial has {{{name}}}; "
                    "use {folder}, {checkpoint} or a parameter with no condition"
                )
