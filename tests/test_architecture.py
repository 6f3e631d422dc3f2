import ast
from pathlib import Path

import boxwise

SOURCE = Path(boxwise.__file__).parent

# A module may import only from the rows above its own. docs/architecture.md says what each is for.
LAYERS = [
    {"errors", "numerics", "threads", "version"},
    {"formulas", "values"},
    {"events", "options", "pandora", "spaces", "trials"},
    {"compatibility", "history", "models", "search", "storage"},
    {"costs", "journal", "observations", "outcomes", "summary"},
    {"beliefs", "progress"},
    {"scores"},
    {"context"},
    {"calibration"},
    {"policies", "stopping"},
    {"parts"},
    {"decision", "settings"},
    {"asktell"},
    {"runner"},
    {"study"},
    {"bench"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "boxwise":
            yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]


def test_dependencies_point_one_way():
    owners = {path: path.relative_to(SOURCE).parts[0].removesuffix(".py") for path in SOURCE.rglob("*.py")}
    pairs = {(owner, used) for path, owner in owners.items() for used in imports_of(path) if used != owner}
    assert ("study", "asktell") in pairs
    assert [(owner, used) for owner, used in pairs if LEVEL[used] >= LEVEL[owner]] == []


def test_a_study_in_memory_loads_only_the_numerics(python):
    code = "import sys, boxwise as bw; bw.Study({'x': bw.Float(0, 1)}).ask(); print(*sys.modules)"
    loaded = set(python("-c", code).stdout.split())
    assert "scipy.linalg" in loaded
    assert not loaded & {"sqlalchemy", "rich", "typer", "msgspec", "psutil", "torch", "sklearn", "scipy.stats"}


def test_help_loads_no_numerics(python):
    result = python("-X", "importtime", "-m", "boxwise", "--help")
    assert "status" in result.stdout
    assert "numpy" not in result.stderr
