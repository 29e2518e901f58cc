"""Errors for stored files that are damaged, or newer than this paceline."""

from pathlib import Path

from paceline.base.errors import InputError, brief


def check_version(path: Path, found: object, newest: int) -> None:
    if not isinstance(found, int) or isinstance(found, bool) or found < 1:
        raise damaged(path, f"its format_version is {brief(found)}")
    if found > newest:
        raise InputError(
            f"{path} has format version {found}, from a newer paceline; "
            f"this one reads up to version {newest}. Upgrade paceline to open it."
        )


def damaged(path: Path, cause: object, kind: str = "paceline's") -> InputError:
    return InputError(f"{path} is cut off, damaged or not {kind} ({cause}).")
