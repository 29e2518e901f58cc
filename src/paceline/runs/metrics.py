"""`metrics.jsonl`: one JSON object an iteration."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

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
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def is_number(value: object) -> bool:
    """Whether it can be drawn."""
    if isinstance(value, int):
        return abs(value) < 1e300
    return isinstance(value, float) and math.isfinite(value)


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


class Place(NamedTuple):
    """How far a file has been read: its last row's line, and that line's number and end."""

    line: bytes = b""
    number: int = 0
    end: int = 0

    def holds_in(self, path: Path) -> bool:
        """Whether the file still has that line there."""
        try:
            with path.open("rb") as file:
                file.seek(self.end - len(self.line))
                return file.read(len(self.line)) == self.line
        except FileNotFoundError:
            return False


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    return (row for rows, _ in read_batches(path, Place()) for row in rows)


def read_batches(path: Path, after: Place) -> Iterator[tuple[list[dict[str, Any]], Place]]:
    """The rows that follow `after`, a part at a time, each with the place of its end."""
    for lines, place in _whole_lines(path, after):
        numbered = enumerate(lines, place.number - len(lines) + 1)
        yield [_parse(line, path, number) for number, line in numbered if line.strip()], place


def last_row(path: Path) -> dict[str, Any]:
    """The newest row, or an empty one. Only the end of the file is read."""
    size = path.stat().st_size if path.exists() else 0
    for length in (4096, 2 * MAX_ROW_BYTES + 1) if size else ():
        with path.open("rb") as file:
            start = file.seek(max(0, size - length))
            lines = file.read(length).split(b"\n")[bool(start) : -1]
        if whole := [line for line in lines if line.strip()]:
            return _parse(whole[-1], path, "its last line")
    return {}


def rewind(path: Path, steps: int) -> None:
    """Drop the rows after `steps`, and a torn last one."""
    keep = 0
    for number, line in enumerate(
        (e for lines, _ in _whole_lines(path, Place()) for e in lines), 1
    ):
        if line.strip() and _parse(line, path, number)["steps"] > steps:
            break
        keep += len(line) + 1
    with writing(path), path.open("ab") as file:
        file.truncate(keep)


def _whole_lines(path: Path, place: Place) -> Iterator[tuple[list[bytes], Place]]:
    """Without their breaks. A last line that has none was cut off, and is passed over."""
    if not path.exists():
        return
    try:
        with path.open("rb") as file:
            while True:
                file.seek(place.end)
                *lines, rest = (data := file.read(MAX_ROW_BYTES)).split(b"\n")
                if len(rest) == MAX_ROW_BYTES:
                    raise damaged(path, f"line {place.number + 1} is too long")
                if not lines:
                    return
                end = place.end + len(data) - len(rest)
                place = Place(lines[-1] + b"\n", place.number + len(lines), end)
                yield lines, place
    except OSError as error:
        raise cannot_read(path, error) from None


def _parse(line: bytes, path: Path, which: int | str) -> dict[str, Any]:
    try:
        row = _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        problem = str(error)
    else:
        if (version := row.pop("format_version", None)) != FORMAT_VERSION:
            check_version(path, version, FORMAT_VERSION)
        if isinstance(row.get("steps"), int):
            return row
        problem = "it has no steps"
    raise damaged(path, f"{'line ' * isinstance(which, int)}{which}: {problem}")
