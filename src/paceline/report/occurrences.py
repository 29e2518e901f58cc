"""The duration of every occurrence of one name in a log, for `paceline report --each`."""

import tempfile
import weakref
from array import array
from collections.abc import Iterator

_MAX_BYTES_IN_MEMORY = 1024 * 1024
_BYTES_PER_FLOAT = 8


class Occurrences:
    """The durations are kept in a temporary file once they take more than a megabyte."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.count = 0
        self._file = tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, name: str, seconds: list[float]) -> None:
        """Keep the durations if they belong to the name that was asked for."""
        if name == self.name:
            self._file.write(array("d", seconds).tobytes())
            self.count += len(seconds)

    def __iter__(self) -> Iterator[float]:
        for offset in range(0, _BYTES_PER_FLOAT * self.count, _MAX_BYTES_IN_MEMORY):
            self._file.seek(offset)
            yield from array("d", self._file.read(_MAX_BYTES_IN_MEMORY))
