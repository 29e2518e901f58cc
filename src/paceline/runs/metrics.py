"""`metrics.jsonl`: one JSON object an iteration."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from paceline.base.errors import InputError, brief
from paceline.base.files import writing
from paceline.base.formats import check_version, damaged
from paceline.base.text import cannot_read

FORMAT_VERSION = 1
MAX_ROW_BYTES = 1024 * 1024


def _plain(value: Any) -> Any:
    """NumPy's and PyTorch's scalars and arrays."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not JSON")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


def append_row(path: Path, metrics: Mapping[str, Any]) -> None:
    """NaN and infinity are written as null."""
    try:
        line = _encode({**metrics, "format_version": FORMAT_VERSION}) + b"\n"
    except (TypeError, ValueError, RecursionError):
        raise InputError(_unloggable(metrics)) from None
    if len(line) > MAX_ROW_BYTES:
        raise InputError(f"One iteration's metrics take more than {MAX_ROW_BYTES:,} bytes as JSON.")
    with writing(path), path.open("ab") as file:
        file.write(line)


def _unloggable(metrics: Mapping[str, Any]) -> str:
    for key, value in metrics.items():
        try:
            _encode({key: value})
        except (TypeError, ValueError, RecursionError):
            break
    return f"metrics[{brief(key)}] is {brief(value)}, which cannot be logged. Use numbers or text."


def sync(path: Path) -> None:
    """Make sure that the rows are on the disk before a checkpoint that counts on them."""
    with writing(path), path.open("ab") as file:
        os.fsync(file.fileno())


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    return (row for row, _ in _scan(path))


def rewind(path: Path, steps: int) -> None:
    """Drop the rows after `steps`, and a torn last one."""
    keep = 0
    for row, end in _scan(path):
        if row["steps"] > steps:
            break
        keep = end
    with writing(path), path.open("ab") as file:
        file.truncate(keep)


def _scan(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Each whole row with the offset of its end. A last row that was cut off is passed over."""
    if not path.exists():
        return
    try:
        with path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES), b""), 1):
                if not line.strip() or (not line.endswith(b"\n") and not file.peek(1)):
                    continue
                try:
                    row = msgspec.json.decode(line, type=dict[str, Any])
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                    raise damaged(path, f"line {number}: {error}") from None
                check_version(path, row.pop("format_version", None), FORMAT_VERSION)
                if not isinstance(row.get("steps"), int):
                    raise damaged(path, f"line {number} has no steps")
                yield row, file.tell()
    except OSError as error:
        raise cannot_read(path, error) from None
