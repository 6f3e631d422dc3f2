"""The report's file, which replaces only an earlier report."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from boxwise.errors import InputError
from boxwise.files import write_atomically
from boxwise.report.notebook import GENERATOR_TAG, ReportPath
from boxwise.report.page import Page, study_page
from boxwise.report.view import Reportable
from boxwise.storage import Location

_TOP = 2000  # bytes, which hold the generator tag and the line below
_FIELDS = re.compile(rb'stamp: "(?P<stamp>\w+)", heartbeat: (?P<heartbeat>\d+), key: "(?P<key>\w+)"')


def write_report(study: Reportable, path: str | os.PathLike[str]) -> Path:
    file = ReportFile(path, study.storage)
    file.write(study_page(study))
    return ReportPath(file.path)


class ReportFile:
    def __init__(self, path: str | os.PathLike[str], storage: Location | None) -> None:
        self.path, self._storage = Path(path).expanduser(), storage

    def write(self, page: Page) -> None:
        """Write atomically. The key is kept, since pages that are open need it to read the new file."""
        try:
            target = self._checked_target()
            earlier = _FIELDS.search(self._earlier_top(target))
            write_atomically(target, page.html(earlier["key"].decode() if earlier else secrets.token_hex(8)))
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}; choose another path") from None

    def write_heartbeat(self, page: Page, heartbeat: int) -> None:
        """Overwrite a few bytes in place, if the file still holds this page."""
        with suppress(OSError, InputError), self._checked_target().open("r+b") as file:
            found, digits = _FIELDS.search(file.read(_TOP)), str(heartbeat).encode()
            if found and found["stamp"].decode() == page.stamp and len(found["heartbeat"]) == len(digits):
                file.seek(found.start("heartbeat"))
                file.write(digits)

    def _checked_target(self) -> Path:
        path, target = self.path, Path(os.path.realpath(self.path))
        if target.is_dir():
            raise InputError(f"{path} is a folder; give the path of a file, such as {path / 'report.html'}")
        if not target.parent.is_dir():
            raise InputError(f"there is no folder {path.parent}; check the path")
        # Closing a file drops every lock that this process has on it, so the files of an open study must not be opened.
        with suppress(OSError):
            database = None if self._storage is None else Path(os.path.realpath(Path(self._storage).expanduser()))
            if database and (target == database or target.samefile(database)):
                raise InputError(f"{path} is a database, which the report would overwrite; choose another name")
        if target.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"the report would be written to {target.name}; give a name that ends in .html")
        return target

    def _earlier_top(self, target: Path) -> bytes:
        if not target.is_file():
            return b""
        with target.open("rb") as file:
            top = file.read(_TOP)
        if top and GENERATOR_TAG.encode() not in top:
            raise InputError(f"{self.path} is a database or another file, not a boxwise report; choose another name")
        return top
