"""`metrics.jsonl`: one JSON object for each iteration of training."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from paceline.base.errors import InputError, short_repr
from paceline.base.files import reporting_write_errors
from paceline.base.formats import check_version, damaged
from paceline.base.text import cannot_read

FORMAT_VERSION = 1
MAX_ROW_BYTES = 1024 * 1024
_POLICY_PREFIX = "policy/"
STATISTIC_PREFIX = "stats/"
LESSON_PREFIX = "lesson/"
LOADED_STEPS = "loaded_steps"
"""If training went on from a loaded policy, its rows have the steps that it had under this key."""


def _to_json_value(value: Any) -> Any:
    """Convert NumPy's and PyTorch's scalars and arrays to Python numbers and lists."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not JSON")


_encode = msgspec.json.Encoder(enc_hook=_to_json_value).encode
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def policy_metric(policy: str, metric: str) -> str:
    """The key of one policy's metric, in a run that has several policies."""
    return f"{_POLICY_PREFIX}{policy}/{metric}"


def is_of_a_policy(key: str) -> bool:
    return key.startswith(_POLICY_PREFIX)


def by_policy(row: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each policy's own metrics in a row, by their plain names."""
    policies: dict[str, dict[str, Any]] = {}
    for key, value in row.items():
        if is_of_a_policy(key):
            policy, _, metric = key.removeprefix(_POLICY_PREFIX).rpartition("/")
            policies.setdefault(policy, {})[metric] = value
    return {policy: own for policy, own in policies.items() if policy}


def is_number(value: object) -> bool:
    """Return whether the value is a finite number, which can be plotted."""
    if isinstance(value, int):
        return abs(value) < 1e300
    return isinstance(value, float) and math.isfinite(value)


def append_row(path: Path, metrics: Mapping[str, Any]) -> None:
    """Append one iteration's metrics. NaN and infinity are written as null."""
    try:
        line = _encode({**metrics, "format_version": FORMAT_VERSION}) + b"\n"
    except (TypeError, ValueError, RecursionError):
        raise InputError(_explain_unloggable(metrics)) from None
    if len(line) > MAX_ROW_BYTES:
        raise InputError(f"One iteration's metrics take more than {MAX_ROW_BYTES:,} bytes as JSON.")
    with reporting_write_errors(path), path.open("ab") as file:
        file.write(line)


def _explain_unloggable(metrics: Mapping[str, Any]) -> str:
    """Return an error message that names the first metric which JSON cannot hold."""
    for key, value in metrics.items():
        try:
            _encode({key: value})
        except (TypeError, ValueError, RecursionError):
            break
    return (
        f"metrics[{short_repr(key)}] is {short_repr(value)}, which cannot be logged. "
        "Use numbers or text."
    )


def sync(path: Path) -> None:
    """Make sure that the rows are on the disk before a checkpoint that counts on them."""
    with reporting_write_errors(path), path.open("ab") as file:
        os.fsync(file.fileno())


class ReadPosition(NamedTuple):
    """How far a file has been read. The default is its start."""

    last_line: bytes = b""
    line_number: int = 0
    """The number of `last_line`, counted from 1."""
    offset: int = 0
    """The byte offset at which `last_line` ends."""

    def is_valid_in(self, path: Path) -> bool:
        """Return whether the file still has `last_line` at the same offset."""
        try:
            with path.open("rb") as file:
                file.seek(self.offset - len(self.last_line))
                return file.read(len(self.last_line)) == self.last_line
        except FileNotFoundError:
            return False


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    for rows, _ in read_batches(path, ReadPosition()):
        yield from rows


def read_batches(
    path: Path, after: ReadPosition
) -> Iterator[tuple[list[dict[str, Any]], ReadPosition]]:
    """Yield the rows that follow `after` in batches, each with the position at which it ends."""
    for lines, position in _complete_lines(path, after):
        numbered = enumerate(lines, position.line_number - len(lines) + 1)
        yield [_parse(line, path, number) for number, line in numbered if line.strip()], position


def last_row(path: Path) -> dict[str, Any]:
    """Return the newest row, or an empty dict if there is none. Only the file's end is read."""
    size = path.stat().st_size if path.exists() else 0
    if not size:
        return {}
    # The first length is enough for a usual row, and the second for the longest that is allowed.
    for length in (4096, 2 * MAX_ROW_BYTES + 1):
        with path.open("rb") as file:
            start = file.seek(max(0, size - length))
            *lines, _unfinished = file.read(length).split(b"\n")
        if start > 0:
            lines = lines[1:]  # The read may have begun in the middle of a line.
        lines = [line for line in lines if line.strip()]
        if lines:
            return _parse(lines[-1], path, line_number=None)
    return {}


def rewind(path: Path, steps: int) -> None:
    """Delete the rows after `steps`, and a last row that was only partly written."""
    bytes_kept = 0
    lines = (line for batch, _ in _complete_lines(path, ReadPosition()) for line in batch)
    for number, line in enumerate(lines, 1):
        if line.strip() and _parse(line, path, number)["steps"] > steps:
            break
        bytes_kept += len(line) + 1
    with reporting_write_errors(path), path.open("ab") as file:
        file.truncate(bytes_kept)


def _complete_lines(
    path: Path, position: ReadPosition
) -> Iterator[tuple[list[bytes], ReadPosition]]:
    """Yield batches of lines without their line breaks, each with the position at which it ends.

    A last line that has no line break was only partly written, and is left out.
    """
    if not path.exists():
        return
    try:
        with path.open("rb") as file:
            while True:
                file.seek(position.offset)
                data = file.read(MAX_ROW_BYTES)
                *lines, unfinished = data.split(b"\n")
                if len(unfinished) == MAX_ROW_BYTES:
                    raise damaged(path, f"line {position.line_number + 1} is too long")
                if not lines:
                    return
                position = ReadPosition(
                    last_line=lines[-1] + b"\n",
                    line_number=position.line_number + len(lines),
                    offset=position.offset + len(data) - len(unfinished),
                )
                yield lines, position
    except OSError as error:
        raise cannot_read(path, error) from None


def _parse(line: bytes, path: Path, line_number: int | None) -> dict[str, Any]:
    """Parse one row. `line_number` is None for the last line of a file that was not counted."""
    try:
        row = _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        problem = str(error)
    else:
        version = row.pop("format_version", None)
        if version != FORMAT_VERSION:
            check_version(path, version, FORMAT_VERSION)
        if isinstance(row.get("steps"), int):
            return row
        problem = "it has no steps"
    where = "its last line" if line_number is None else f"line {line_number}"
    raise damaged(path, f"{where}: {problem}")
