"""Paths as users give them, names for new files, and telling when a file has changed."""

import contextlib
import os
import re
from pathlib import Path

from paceline.base.errors import InputError, brief
from paceline.base.text import cannot_read


def as_path(value: object, name: str) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise InputError(f"{name}={brief(value)} is not valid: it must be a path.")
    path = Path(os.path.expanduser(value))  # noqa: PTH111  (Path's raises on an unknown user.)
    try:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except OSError as error:  # The name is too long, or a folder on the way is closed to us.
        raise cannot_read(path, error) from None
    except UnicodeEncodeError:
        raise InputError(f"{name}={brief(value)} is not valid: no file has such a name.") from None
    return path


def slug(label: str, width: int) -> str:
    """A name that any file system takes."""
    return re.sub(r"[^\w.-]+", "-", label)[-width:].strip("-.") or "run"


def stamp(path: Path) -> int:
    """A number that changes with a file, and is about when it was written, in ns; 0 for none."""
    try:
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return 0
    return found.st_mtime_ns + found.st_size  # File times are coarse.
