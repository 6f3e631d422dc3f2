import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def watching(db, path, port=None):
    """Runs `boxwise report --watch`, and gives its process and the page's address."""
    command = [sys.executable, "-m", "boxwise", "report", db, "-o", path, "--watch"]
    command += [] if port is None else ["--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Ctrl-C" in process.stderr.readline()
            yield process, path.as_uri() if port is None else re.search(r"http\S+", process.stderr.readline())[0]
        finally:
            process.terminate()
