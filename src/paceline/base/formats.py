"""Refuse stored files that are damaged, or that a newer paceline wrote."""

from pathlib import Path
from typing import TypeVar

import msgspec

from paceline.base.errors import InputError, short_repr

_T = TypeVar("_T")


class _Versioned(msgspec.Struct):
    format_version: object = None


def parse_versioned(text: str, path: Path, kind: type[_T], newest: int) -> _T:
    """Parse a JSON object as a `kind`, after checking that its `format_version` is supported."""
    try:
        check_version(path, msgspec.json.decode(text, type=_Versioned).format_version, newest)
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise damaged(path, error) from None


def check_version(path: Path, found: object, newest: int) -> None:
    if not isinstance(found, int) or isinstance(found, bool) or found < 1:
        raise damaged(path, f"its format_version is {short_repr(found)}")
    if found > newest:
        raise InputError(
            f"{path} has format version {found}, from a newer paceline; "
            f"this one reads up to version {newest}. Upgrade paceline to open it."
        )


def damaged(path: Path, cause: object, kind: str = "paceline's") -> InputError:
    """The error for a file that cannot be parsed. `kind` says what it should have been."""
    return InputError(f"{path} is cut off, damaged or not {kind} ({cause}).")
