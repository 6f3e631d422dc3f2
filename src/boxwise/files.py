"""Writing a file whole or not at all."""

import secrets
import shutil
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """A reader, or a crash, never finds half of it. A file that it replaces passes on its permissions."""
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
