"""Reading the job of `boxwise run` from a TOML file, from flags, or from both."""

import shlex
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from boxwise import presets
from boxwise.cli.objectives import as_objectives, read_thresholds
from boxwise.cli.params import parse_params, read_baseline
from boxwise.cli.syntax import (
    OPTIONS,
    build_list,
    build_range,
    parse_gpus,
    parse_parameter,
    parse_value,
    split_flag,
)
from boxwise.errors import InputError, one_of
from boxwise.programs.arguments import PLACEHOLDER
from boxwise.programs.inputs import BUILT_IN, ProgramInputs
from boxwise.programs.metric_file import OWN_FILE
from boxwise.programs.template import Template
from boxwise.spaces import Parameter, TreeSpace
from boxwise.study import load
from boxwise.study.objectives import parse_objectives
from boxwise.study.settings import step_count
from boxwise.study.study import Callback
from boxwise.values import Params, parse_number

_MAX_FILE_BYTES = 10_000_000  # bytes
_OPTIMIZE_OPTIONS = ("n_trials", "workers", "gpus", "timeout", "deadline", "checkpoints")
# Under [params], these are settings in the wrong place. Others, such as seed, may well be the program's own.
_NEVER_PARAMETERS = {"command", "minimize", "maximize", "budget", "min_gain_per_cost", "n_trials", "storage"}


class _JobFile(msgspec.Struct):
    command: str | list[str | int | float] | None = None
    template: str | None = None
    metric_file: str | None = None
    minimize: str | list[str] | None = None
    maximize: str | list[str] | None = None
    objectives: dict[str, str] | None = None
    thresholds: str | list[str] | dict[str, float] | None = None
    params: dict[str, Any] = {}
    budget: float | str | None = None
    min_gain_per_cost: float | None = None
    n_trials: int | None = None
    constraints: str | list[str] | None = None
    where: str | list[str] | None = None
    workers: int | None = None
    gpus: str | int | list[int | str] | None = None
    timeout: float | str | None = None
    deadline: float | str | None = None
    finish_running: bool | None = None
    steps: int | str | None = None
    best_step: bool | None = None
    checkpoints: str | None = None
    storage: str | None = None
    name: str | None = None
    policy: str | None = None
    stopping: str | list[str] | None = None
    model: str | None = None
    cost_model: str | None = None
    cost_prior: str | None = None
    cost_name: str | None = None
    fidelity: dict[str, Any] | None = None
    warm_start: str | list[str] | None = None
    baseline: str | dict[str, Any] | None = None
    enqueue: list[str | dict[str, Any]] | None = None
    preset: str | None = None
    tracker: str | list[str] | None = None
    seed: int | None = None
    replicates: bool | None = None


@dataclass(frozen=True)
class Job:
    inputs: ProgramInputs
    objectives: dict[str, str]  # each direction by name
    cost_name: str | None
    program_flags: list[str]  # those besides the command that decide what a result means
    space: dict[str, Parameter]
    optimize_options: dict[str, Any]  # for optimize
    settings: dict[str, Any]  # for Study
    enqueued: list[Params]


def read_job(target: list[str], param_flags: list[str], flags: dict[str, Any]) -> Job:
    given: dict[str, Any] = {"params": {}}
    folder = None
    if target and target[0].lower().endswith(".toml"):
        path, target = Path(target[0]), target[1:]
        given, folder = _read_file(path), None if target else path.parent
    in_file = list(given["params"])
    if flags["objectives"] and isinstance(kept := given.get("thresholds"), dict):
        given["thresholds"] = {name: value for name, value in kept.items() if name in flags["objectives"]}
    given |= {name: value for name, value in flags.items() if value is not None}

    command = given.pop("command", None)
    if not (command := target or command):
        raise InputError("there is no program to run; put it after --, or give a TOML file with a command")
    if not (objectives := given.pop("objectives", None)):
        raise InputError("there is no metric; name it with minimize or maximize, as in --minimize loss")
    if isinstance(given.get("thresholds"), str | list):
        given["thresholds"] = read_thresholds(given["thresholds"], objectives)
    template, metric_file = given.pop("template", None), given.pop("metric_file", None)

    from_flags: dict[str, str] = {}
    for name, values in map(split_flag, param_flags):
        if from_flags.setdefault(name, values) != values:
            raise InputError(f"--param {name} is given twice; keep one")
    written, preset = given.pop("params") | from_flags, given.pop("preset", None)
    if not (written or preset):
        raise InputError("there are no parameters; add one, as in --param lr=1e-5..1e-1:log or a [params] table")
    in_command = {name for word in command for name in PLACEHOLDER.findall(word)}
    has_config = bool(template) or "config" in in_command - written.keys()
    for name in _NEVER_PARAMETERS if has_config else _JobFile.__struct_fields__:
        if name in in_file and name not in {one.strip("-.").replace("-", "_") for one in in_command}:
            raise InputError(f"{name} is under [params], but the command has no {{{name}}}; move it above [params]")
    space = {name: _parameter(name, spec, has_config) for name, spec in written.items()}
    if preset:
        space = _preset_space(preset, in_command, template, has_config, space)
    inputs = ProgramInputs(command, space, folder, Path(template) if template else None, metric_file)
    if given.get("baseline") is not None:
        given["baseline"] = read_baseline(given["baseline"], space, has_config, inputs.template)
    enqueued = [parse_params(one, "--enqueue", space, has_config) for one in given.pop("enqueue", None) or []]
    for params in enqueued:
        TreeSpace(space).fill(params)  # refuse a mistake before a study is created
    optimize_options = {name: given.pop(name, None) for name in _OPTIMIZE_OPTIONS}
    optimize_options["finish_running"] = bool(given.pop("finish_running", None))
    trackers = given.pop("tracker", None) or []
    optimize_options["callbacks"] = [_tracker(name) for name in ([trackers] if isinstance(trackers, str) else trackers)]
    if optimize_options["gpus"] is not None:
        optimize_options["gpus"] = parse_gpus(optimize_options["gpus"])
    if inputs.shares_metric_file and (optimize_options["workers"] or len(optimize_options["gpus"] or ())) > 1:
        raise InputError(f"several workers would all write to {metric_file}; {OWN_FILE}")
    if given.get("steps") is not None:
        given["steps"] = _steps(given["steps"], space)
    cost_name = given.pop("cost_name", None)
    for name in ("constraints", "where", "warm_start"):
        if given.get(name) in ("none", ["none"]):
            given[name] = []
    if flags["fidelity"]:
        given["fidelity"] = {
            name: parse_value(value, has_config)
            for name, value in (split_flag(flag, "--fidelity") for flag in flags["fidelity"])
        }
    if given.get("cost_prior"):
        with load(given["cost_prior"]) as earlier:
            given["cost_prior"] = earlier.trials
    meaning = {"--cost-name": cost_name, "--template": template and Path(template).name, "--metric-file": metric_file}
    program_flags = [word for flag, value in meaning.items() if value for word in (flag, value)]
    return Job(inputs, objectives, cost_name, program_flags, space, optimize_options, given, enqueued)


def _preset_space(
    name: str, in_command: set[str], template: str | None, has_config: bool, changes: dict[str, Parameter]
) -> dict[str, Parameter]:
    """The preset's parameters that the command or the template uses. If they use none, all of them."""
    whole = presets.space(name, **changes)
    used = whole.keys() & (in_command | (Template(Path(template), whole.keys(), BUILT_IN).names if template else set()))
    if not used or (has_config and not template):
        return whole
    return {key: one for key, one in whole.items() if key in used or key in changes}


def _tracker(name: str) -> Callback:
    if name == "mlflow":
        from boxwise.integrations.mlflow import MLflowCallback

        return MLflowCallback()
    if name == "wandb":
        from boxwise.integrations.wandb import WandbCallback

        return WandbCallback()
    raise InputError(f"tracker is {name!r}; {one_of(name, ['mlflow', 'wandb'])}")


def _steps(given: int | str, space: dict[str, Parameter]) -> float | Callable[[Params], int]:
    name = str(given).strip().strip("{}")
    if name not in space:
        if (number := parse_number(name)) is None:
            raise InputError(f"steps is {given!r}, neither a number nor a parameter; {one_of(name, space)}")
        return number
    described = space[name].to_json()
    if described["when"] or described["type"] == "Float":
        raise InputError(f"steps names {name!r}; it must be a parameter of whole numbers, with no condition")
    for value in described.get("values") or (described["low"], described["high"]):
        step_count(value, f"steps names {name!r}, and one of its values")
    return itemgetter(name)


def _read_file(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"it is over {_MAX_FILE_BYTES // 10**6} MB; check that it is the settings file")
        table = _known_keys(tomllib.loads(path.read_text(encoding="utf-8-sig")), _JobFile.__struct_fields__)
        given = msgspec.structs.asdict(msgspec.convert(table, _JobFile, strict=False))
        command = given["command"] or []
        given["objectives"] = _objectives(given, table)
        if isinstance(given["thresholds"], str | list) and given["objectives"]:
            given["thresholds"] = read_thresholds(given["thresholds"], given["objectives"])
        given["command"] = shlex.split(command) if isinstance(command, str) else [str(word) for word in command]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f'{path} is not valid TOML: {error}; text needs quotes, as in budget = "10m"') from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"{path}: {str(error).replace('$.', '')}; correct that setting") from None
    for name in ("storage", "cost_prior", "checkpoints", "template"):
        given[name] = given[name] and _beside(path, given[name])
    if (sources := given["warm_start"]) not in (None, "none"):
        given["warm_start"] = [_beside(path, one) for one in ([sources] if isinstance(sources, str) else sources)]
    return given


def _objectives(given: dict[str, Any], order: Iterable[str]) -> dict[str, str]:
    """Take them out of the settings, in the order in which the file has them."""
    pairs = {"objectives": list(parse_objectives(given["objectives"]).items()) if given["objectives"] else []}
    for direction in ("minimize", "maximize"):
        names = given.pop(direction) or []
        pairs[direction] = [(name, direction) for name in ([names] if isinstance(names, str) else names)]
    return as_objectives(pair for key in order for pair in pairs.get(key, ()))


def _beside(file: Path, location: str) -> str:
    """A path in a settings file is relative to that file."""
    return location if "://" in location else str(file.parent / Path(location).expanduser())


def _known_keys(table: dict[str, Any], allowed: Iterable[str]) -> dict[str, Any]:
    """Normalize the keys and reject unknown ones. A key may use hyphens, as flags do, and any letter case."""
    known: dict[str, Any] = {}
    for written, value in table.items():
        key = written.strip().lower().replace("-", "_")
        if key not in allowed:
            raise InputError(f"there is no setting {written!r}; {one_of(key, allowed)}")
        if key in known:
            raise InputError(f"{key} is set twice; keep one")
        known[key] = value
    return known


def _parameter(name: str, spec: Any, typed: bool) -> Parameter:
    try:
        if isinstance(spec, str):
            return parse_parameter(spec, typed)
        if not isinstance(spec, dict):
            return build_list(spec if isinstance(spec, list) else [spec])
        table = _known_keys(spec, ("low", "high", "values", *OPTIONS))
        for switch in table.keys() & {"log", "ordinal", "choice"}:
            if not isinstance(table[switch], bool):
                raise InputError(f"{switch} is {table[switch]!r}; write true or false, without quotes")
        if table.keys() & {"low", "high", "values"} == {"low", "high"}:
            return build_range(**table)
        if table.keys() & {"low", "high", "values"} == {"values"} and isinstance(table["values"], list):
            return build_list(**table)
        raise InputError("give either low and high, or a list of values")
    except InputError as error:
        raise InputError(f"parameter {name!r}: {error}") from None
