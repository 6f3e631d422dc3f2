"""The docstrings and the reference pages stay in step with the code."""

import enum
import importlib
import inspect
import re
from pathlib import Path

import pytest
import typer.main

import boxwise as bw
from boxwise.cli.app import app
from boxwise.study.registry import REGISTRY

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"
COMMANDS = typer.main.get_command(app).commands
MODULES = [
    "boxwise",
    "boxwise.models",
    "boxwise.pandora",
    "boxwise.policies",
    "boxwise.presets",
    "boxwise.stopping",
    "boxwise.integrations.optuna",
    "boxwise.integrations.sklearn",
    *(
        pytest.param(f"boxwise.integrations.{name}", marks=pytest.mark.slow)
        for name in ("keras", "lightgbm", "lightning", "mlflow", "ray", "transformers", "wandb", "xgboost")
    ),
]
STUDY_MEMBERS = {name: member for name, member in inspect.getmembers(bw.Study) if not name.startswith("_")}


def public_objects(module_name):
    """The public classes and functions of a module, by name."""
    module = importlib.import_module(module_name)
    defined_here = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module_name]
    objects = {name: getattr(module, name) for name in getattr(module, "__all__", defined_here) if name[0] != "_"}
    return {name: value for name, value in objects.items() if inspect.isclass(value) or inspect.isfunction(value)}


def parameter_names(value):
    if not callable(value) or isinstance(value, enum.EnumType) or getattr(value, "_is_protocol", False):
        return []
    if inspect.isclass(value) and issubclass(value, Exception) and not inspect.isfunction(value.__init__):
        return []
    return [name for name in inspect.signature(value).parameters if name != "self"]


def docstring_gaps(objects):
    gaps = []
    for name, value in objects.items():
        text = value.__doc__ or ""
        missing = [parameter for parameter in parameter_names(value) if not re.search(rf"\b{parameter}\b", text)]
        gaps += [f"{name} does not describe {', '.join(missing)}"] if missing else []
        gaps += [] if ">>>" in text else [f"{name} has no example"]
    return gaps


def test_a_gap_in_a_docstring_is_found():
    def scale(value, factor):
        """Multiply a value."""

    assert docstring_gaps({"scale": scale}) == ["scale does not describe factor", "scale has no example"]


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_documents_its_parameters_and_has_an_example(module):
    assert docstring_gaps(public_objects(module)) == []


def test_every_member_of_study_documents_its_parameters_and_has_an_example():
    assert docstring_gaps(STUDY_MEMBERS) == []


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_is_generated_once_and_listed_in_the_table_of_its_page(module):
    pages = [page.read_text() for page in (REFERENCE / "api").glob("*.md")]
    assert public_objects(module)
    for name in public_objects(module):
        found = [text for text in pages if f"::: {module}.{name}\n" in text]
        assert len(found) == 1, name
        assert re.search(rf"^\|.*`{name}\b", found[0], re.MULTILINE), name


def test_the_overview_names_everything_at_the_top_level():
    text = (REFERENCE / "api.md").read_text()
    assert [name for name in bw.__all__ if name[0] != "_" and not re.search(rf"`{name}\b", text)] == []


def test_the_study_page_lists_every_member_and_keyword():
    text = (REFERENCE / "api" / "study.md").read_text()
    names = [*STUDY_MEMBERS, *parameter_names(bw.Study), *parameter_names(bw.Study.optimize)]
    assert "min_gain_per_cost" in names
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []


def test_the_methods_page_has_a_row_for_every_named_method():
    text = (REFERENCE / "methods.md").read_text()
    rows = [f"| `{name}` | `{kind.__name__}` |" for named in REGISTRY.values() for name, kind in named.items()]
    assert [row for row in rows if row not in text] == []


def documented_flags():
    """For each command, the flags in the first column of the tables under its heading."""
    sections = re.split(r"^## ", (REFERENCE / "command-line.md").read_text(), flags=re.MULTILINE)
    return {
        section.split()[1]: {
            flag
            for cell in re.findall(r"^\| (`-.*?) \|", section, re.MULTILINE)
            for flag in re.findall(r"`(-[\w-]+)", cell)
        }
        for section in sections
        if section.startswith("boxwise ")
    }


def test_the_command_line_page_lists_exactly_the_real_commands_and_flags():
    real = {
        name: {flag for option in command.params for flag in option.opts + option.secondary_opts if flag[0] == "-"}
        for name, command in COMMANDS.items()
    }
    assert documented_flags() == real
