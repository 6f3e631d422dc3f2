"""Checking the `storage` argument, and showing it without its password."""

import os
import re
from typing import TypeVar, cast

from boxwise.errors import InputError, StorageError

Location = str | os.PathLike[str]
Given = TypeVar("Given", bound=Location | None)

_URL_FORM = "postgresql://user:password@host/database"
_MEANT_AS_URL = re.compile(
    r"""://
    | ^\s*postgres\w*(\+\w+)?:/           # a slash was lost, as happens when a URL is passed through Path
    | postgres\w*(\+\w+)?[:/].*:.*@
    | \b(password|pwd)\s*=                # libpq's own form
    | ^[^/\\:]{2,}:[^\\]*@.*[/:]          # no scheme""",
    re.IGNORECASE | re.VERBOSE,
)
_WELL_FORMED = re.compile(
    r"""(?P<scheme>[\w+]+://)
    ((?P<user>[^:/?]*)(:(?![^@]*[?&]\w*(password|pwd)=)[^@]*)?@)?
    (?P<place>([^@:/?]*|\[[\w:.%]+\])(:\d+)?(/[^@?]*)?)
    (\?[^@]*)?""",
    re.IGNORECASE | re.VERBOSE,
)


def is_server(text: str) -> bool:
    return not re.match(r"sqlite(\+\w+)?:///[^?]*$", text) and bool(_MEANT_AS_URL.search(text))


def without_password(location: Given) -> Given:
    """A path as it is, and a URL without its password or its query, which can also hold a password."""
    if not is_server(text := str(location)):
        return location
    if not (url := _WELL_FORMED.fullmatch(text)):
        return cast(Given, "the storage URL")
    return cast(Given, url["scheme"] + (f"{url['user']}@" if url["user"] else "") + url["place"])


def checked(location: Location) -> str:
    if not isinstance(location, str | os.PathLike) or not isinstance(text := os.fspath(location), str) or not text:
        shown = repr(location) if isinstance(location, int | float) or location == "" else type(location).__name__
        raise InputError(f"storage is {shown}; give the path of a file, such as 'tune.db', or a database URL as text")
    if is_server(text) and not text.startswith("sqlite") and not _WELL_FORMED.fullmatch(text):
        raise invalid_url()
    return text


def invalid_url() -> StorageError:
    return StorageError(
        f"the storage URL is not valid; write it as {_URL_FORM}, with %40 for any other @, "
        "or give the path of a SQLite file"
    )
