"""Empty stores for the storage benchmarks."""

import runpy
import tempfile
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def empty_store(database):
    """The URL of a new file for "sqlite", or of a database on a new local server for "postgres". A URL is itself."""
    if database == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield f"sqlite:///{folder}/study.db"
    elif database == "postgres":
        with runpy.run_path(str(Path(__file__).parents[1] / "tests" / "postgres.py"))["Cluster"]() as cluster:
            yield cluster.new_database()
    else:
        yield database
