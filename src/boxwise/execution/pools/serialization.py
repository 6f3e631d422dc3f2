"""Sending an objective to another process, which does not run the user's script."""

import io
import multiprocessing
import pickle
import sys
from pathlib import Path
from types import FunctionType
from typing import Any

from boxwise.errors import InputError
from boxwise.execution.tasks import Objective

_deserializing: list[bool] = []


def serialize_objective(objective: Objective) -> bytes:
    """Pickle the objective, with the names of the script's own classes and functions that it uses."""
    import cloudpickle

    script = vars(sys.modules["__main__"])
    names = {"__file__": script.get("__file__")}

    class NameCollector(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, thing: Any) -> Any:
            if isinstance(thing, type | FunctionType) and script.get(name := thing.__name__) is thing:
                names[name] = thing
            return super().reducer_override(thing)

    try:
        NameCollector(file := io.BytesIO()).dump((objective, names))  # `names` is filled while the objective is pickled
    except Exception as error:
        raise InputError(
            f"the objective cannot be sent to another process ({type(error).__name__}: {error}); "
            "create files, locks and connections inside the objective, not in variables that it refers to"
        ) from error
    return file.getvalue()


def deserialize_objective(serialized: bytes, as_script: bool = False) -> Objective:
    """`as_script` makes this process stand in for the script, so that the objective can pickle what that defines."""
    _deserializing.append(True)
    try:
        loaded: tuple[Objective, dict[str, Any]] = pickle.loads(serialized)
    except Exception as error:
        raise InputError(
            f"a worker cannot load the objective ({type(error).__name__}: {error}); "
            "check that the modules it needs can be imported there"
        ) from error
    finally:
        _deserializing.pop()
    objective, names = loaded
    if not Path(names["__file__"] or "").is_file():  # a notebook, or a script on another machine
        del names["__file__"]
    if as_script:
        vars(sys.modules["__main__"]).update(names)
    return objective


def check_not_deserializing() -> None:
    """Otherwise each worker, or each process that an objective spawns, would start workers of its own without end."""
    if _deserializing or getattr(multiprocessing.current_process(), "_inheriting", False):
        raise InputError(
            "importing the objective's module starts a search; put the search under if __name__ == '__main__'"
        )
