"""Reading and writing a trial's small JSON files, and creating its folders."""

import json
from pathlib import Path
from typing import Any

from boxwise.files import write_atomically

TEMPORARY_PREFIX = "boxwise-temporary-"


def read_json(path: Path) -> Any:
    """None if there is no such file, or a power cut has left it unreadable."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, json.dumps(content).encode())


def make_folder(path: Path) -> Path:
    """Create a folder and its parents. A temporary parent is private to the user."""
    for parent in path.parents:
        if parent.name.startswith(TEMPORARY_PREFIX):
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.mkdir(parents=True, exist_ok=True)
    return path
