"""Check the paths that users give, name new files, and tell when a file has changed."""

import contextlib
import os
import re
from pathlib import Path

from paceline.base.errors import InputError, short_repr
from paceline.base.text import cannot_read


def as_path(value: object, name: str) -> Path:
    """Check the argument called `name` and expand its `~`. The path need not exist."""
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise InputError(f"{name}={short_repr(value)} is not valid: it must be a path.")
    # `Path.expanduser` would raise an error for an unknown user.
    path = Path(os.path.expanduser(value))  # noqa: PTH111
    try:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except OSError as error:  # The name is too long, or we may not enter one of its folders.
        raise cannot_read(path, error) from None
    except UnicodeEncodeError:
        raise InputError(
            f"{name}={short_repr(value)} is not valid: no file has such a name."
        ) from None
    return path


def slug(label: str, width: int) -> str:
    """Turn the last `width` characters of `label` into a name that any file system accepts."""
    return locale_safe(re.sub(r"[^\w.-]+", "-", label)[-width:].strip("-.") or "run")


def locale_safe(text: str) -> str:
    """Prepare text for a file's name or a variable: as UTF-8, if the locale cannot encode it."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(text.encode(errors="replace"))
    return text


def stamp(path: Path) -> int:
    """A number that changes whenever the file does, or 0 if there is no such file.

    It is close to the file's modification time in nanoseconds.
    """
    try:
        stat = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return 0
    # Modification times are coarse, so the size tells apart two writes in quick succession.
    return stat.st_mtime_ns + stat.st_size
