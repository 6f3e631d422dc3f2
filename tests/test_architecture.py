import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import boxwise

SOURCE = Path(boxwise.__file__).parent

# A folder may import only from the rows above its own. docs/explanation/architecture.md says what each is for.
LAYERS = [
    {"errors", "files", "version"},
    {"maths", "values"},
    {"formatting", "options", "pandora", "spaces"},
    {"history", "models", "presets"},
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


def test_the_architecture_page_shows_these_layers():
    page = (Path(__file__).parents[1] / "docs" / "explanation" / "architecture.md").read_text()
    rows = re.findall(r"^\| (\d+) \| (.*?) \|", page, re.MULTILINE)
    documented = {name: int(level) for level, names in rows for name in re.findall(r"`(\w+)/?`", names)}
    assert documented == {name: level for name, level in LEVEL.items() if not name.startswith("__")}
