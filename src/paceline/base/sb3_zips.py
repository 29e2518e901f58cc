"""Recognise a model that Stable-Baselines3 (SB3) saved. Nothing here unpickles it."""

import os
import shlex
import zipfile
from pathlib import Path

from paceline.base.errors import InputError

_MEMBERS = {"data", "policy.pth"}


def is_sb3_zip(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 - Unlike Path's, it raises for no name at all.
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return set(archive.namelist()) >= _MEMBERS
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return False  # The caller reads the file next, and says what is wrong with it.


def with_zip_suffix_if_absent(path: Path) -> Path:
    """SB3 adds `.zip` to a name that lacks it, so its users often leave that out."""
    suffixed = Path(f"{path}.zip")
    return suffixed if not os.path.lexists(path) and os.path.lexists(suffixed) else path


def refuse_sb3_zip(path: Path) -> None:
    path = with_zip_suffix_if_absent(path)
    if is_sb3_zip(path):
        raise InputError(
            f"{path} is a model of SB3's. Convert it first: paceline convert "
            f"{shlex.quote(str(path))} policy.safetensors, or in Python paceline.sb3.from_sb3."
        )
