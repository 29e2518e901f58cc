"""Every duration of one name in a log. Beyond a megabyte they wait on disk."""

import tempfile
import weakref
from array import array
from collections.abc import Iterator

_IN_MEMORY = 1 << 20


class Occurrences:
    def __init__(self, name: str) -> None:
        self.name, self.count = name, 0
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def hear(self, name: str, seconds: list[float]) -> None:
        if name == self.name:
            self._file.write(array("d", seconds).tobytes())
            self.count += len(seconds)

    def __iter__(self) -> Iterator[float]:
        for offset in range(0, 8 * self.count, _IN_MEMORY):
            self._file.seek(offset)
            yield from array("d", self._file.read(_IN_MEMORY))
