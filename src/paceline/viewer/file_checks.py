"""Check that a file lies within the watched folder, before the viewer opens it."""

import os
from pathlib import Path

from paceline.base import paths
from paceline.base.errors import InputError


def checked_stamp(path: Path) -> int:
    """Return `paths.stamp(path)`, which changes when the file does and is 0 if there is no file.

    Raises `InputError` unless it is a regular file that is reached through no symbolic link. `path`
    must begin with the watched folder's resolved path.
    """
    found = paths.stamp(path)
    if found and (os.path.realpath(path) != str(path) or not path.is_file()):
        raise InputError(f"{path.name} is a link or a special file, which is not opened.")
    return found
