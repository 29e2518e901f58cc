"""Look at a file only if it really lies where its path says, and so within the watched folder."""

import os
from pathlib import Path

from paceline.base import paths
from paceline.base.errors import InputError


def stamp(path: Path) -> int:
    """As `paths.stamp`. The caller's paths begin with the watched folder's real one."""
    found = paths.stamp(path)
    if found and (os.path.realpath(path) != str(path) or not path.is_file()):
        raise InputError(f"{path.name} is a link or a special file, which is not opened.")
    return found
