"""Set up .venv with boxwise and its tools, then run Python there with these arguments.

python bootstrap.py examples/quickstart.py
python bootstrap.py -m pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"boxwise needs Python 3.11 or newer, and this is {sys.version.split()[0]}")

wanted = f"{ROOT}\n{(ROOT / 'pyproject.toml').read_text()}"
installed = VENV / "installed.txt"
if not installed.exists() or installed.read_text() != wanted:
    print("Installing boxwise into .venv; this happens once.", file=sys.stderr)
    venv.create(VENV, with_pip=True)
    if subprocess.call([PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[test]"]):
        sys.exit("The install failed; pip's reason is above.")
    installed.write_text(wanted)

if sys.argv[1:]:
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    with subprocess.Popen([PROGRAMS / "python", *sys.argv[1:]]) as child:
        try:
            child.wait()
        except KeyboardInterrupt:  # the child hears it too, and has a summary to print
            child.wait()
    sys.exit(child.returncode)
