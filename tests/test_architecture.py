import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import boxwise
from boxwise.study.settings import Settings

SOURCE = Path(boxwise.__file__).parent

# A folder may import only from the rows above its own. docs/architecture.md says what each is for.
LAYERS = [
    {"errors", "files", "version"},
    {"maths", "values"},
    {"formatting", "options", "pandora", "spaces"},
    {"history", "models"},
    {"storage", "surrogates"},
    {"acquisition"},
    {"policies", "stopping"},
    {"analysis"},
    {"execution", "report", "sheets"},
    {"study"},
    {"bench", "integrations", "lab", "programs"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = {".".join(path.relative_to(SOURCE).with_suffix("").parts): path for path in SOURCE.rglob("*.py")}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "boxwise":
            for alias in node.names:
                whole = f"{node.module}.{alias.name}".removeprefix("boxwise.")
                yield whole if whole in MODULES or "." not in whole else whole.rpartition(".")[0]


def test_dependencies_point_one_way():
    graph = {module: set(imports_of(path)) for module, path in MODULES.items()}
    pairs = {(module.split(".")[0], used.split(".")[0]) for module in graph for used in graph[module]}
    assert ("study", "policies") in pairs
    assert [(owner, used) for owner, used in pairs if owner != used and LEVEL[used] >= LEVEL[owner]] == []
    TopologicalSorter(graph).prepare()  # raises on a circle within a folder


def test_a_study_in_memory_loads_only_the_numerics(python):
    code = "import sys, boxwise as bw; bw.Study({'x': bw.Float(0, 1)}).ask(); print(*sys.modules)"
    loaded = set(python("-c", code).stdout.split())
    assert "scipy.linalg" in loaded
    assert not loaded & {"sqlalchemy", "rich", "typer", "msgspec", "psutil", "torch", "sklearn", "scipy.stats"}


def test_help_loads_no_numerics(python):
    result = python("-X", "importtime", "-m", "boxwise", "--help")
    assert "status" in result.stdout
    assert "numpy" not in result.stderr


def test_the_reference_names_everything_public():
    reference = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    names = [name for name in [*boxwise.__all__, *dir(boxwise.Study), *Settings.__annotations__] if name[0] != "_"]
    assert [name for name in names if not re.search(rf"[`=]{name}\b", reference)] == []
