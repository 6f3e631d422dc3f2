"""Starting one of boxwise's own processes."""

import os
import subprocess
import sys
from typing import Any

from boxwise.errors import BoxwiseError

# A fresh interpreter shares no GPU or thread state with this one, and does not run the user's script again.
_BOOT = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[1:-1]; from boxwise.execution.pools import {0}; {0}.serve()"
)


def spawn(module: str, handle: int | None, **options: Any) -> "subprocess.Popen[bytes]":
    """Run the module's `serve` in a new process group, which does not get Ctrl-C and can be killed as a whole."""
    handles = [] if handle is None else [handle]
    if sys.platform == "win32":
        for one in handles:
            os.set_handle_inheritable(one, True)
        options["startupinfo"] = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        options |= {"pass_fds": handles, "start_new_session": True}
    try:
        return subprocess.Popen([sys.executable, "-c", _BOOT.format(module), *sys.path, str(handle)], **options)
    except OSError as error:
        raise BoxwiseError(f"cannot start a process: {error}; use fewer workers") from error
