"""A segment is a file of consecutive transitions, which never changes once it is written.

The checkpoint lists its segments with their checksums. A file that is damaged, missing, or from
another run is therefore noticed, and one that the checkpoint does not list counts for nothing.
"""

import re
import zlib
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError
from paceline.base.formats import damaged
from paceline.base.text import cannot_read
from paceline.runs.tensors import read_tensors, write_tensors

Records = NDArray[np.float32]

_NAME = re.compile(r"\d{12,}-\d{12,}\.safetensors")
_MAX_HEADER_BYTES = 4096


class Segment(NamedTuple):
    """The transitions from number `first` up to `end`."""

    first: int
    end: int
    checksum: int
    """The CRC-32 of the records' bytes."""

    @property
    def size(self) -> int:
        return self.end - self.first

    @property
    def file_name(self) -> str:
        return f"{self.first:012}-{self.end:012}.safetensors"


class StoredReplay(msgspec.Struct, frozen=True):
    """What a checkpoint says of its replay buffer. The names are stored keys."""

    size: int = 0
    """The buffer is the last so many transitions of the segments."""
    segments: tuple[Segment, ...] = ()
    """They are in order of time. There is a gap between two where a file was lost."""

    @classmethod
    def latest(cls, size: int, segments: list[Segment]) -> "StoredReplay":
        """The last `size` transitions of `segments`, without the segments that hold none."""
        start, covered = len(segments), 0
        while start and covered < size:
            start -= 1
            covered += segments[start].size
        return cls(min(size, covered), tuple(segments[start:]))

    def check(self, steps: int) -> None:
        """Raise `ValueError` unless this can be the buffer of a run with so many steps."""
        bounds = [0, *(bound for each in self.segments for bound in (each.first, each.end)), steps]
        sizes = [each.size for each in self.segments]
        if bounds != sorted(bounds) or 0 in sizes or not 0 <= self.size <= sum(sizes):
            raise ValueError("its list of the replay buffer's files does not fit its steps")


def write_segment(folder: Path, first: int, records: Records) -> Segment:
    """Write a segment without waiting for the disk, which would take most of a save's time.

    A power cut may therefore damage the newest segments, and their checksums then show it.
    """
    segment = Segment(first, first + len(records), zlib.crc32(records.data))
    write_tensors(folder / segment.file_name, {"records": records}, {}, sync=False)
    return segment


def read_segment(folder: Path, segment: Segment, width: int) -> Records:
    """Raises `InputError` unless the file holds exactly the records that were written."""
    path = folder / segment.file_name
    try:
        if not path.is_file():
            raise InputError(f"{path} is missing.")
        n_bytes = path.stat().st_size
    except OSError as error:
        raise cannot_read(path, error) from None
    if n_bytes > segment.size * width * np.float32().itemsize + _MAX_HEADER_BYTES:
        raise damaged(path, "it is too large", "this run's")
    records = read_tensors(path)[0].get("records")
    if records is None or records.shape != (segment.size, width) or records.dtype != np.float32:
        raise damaged(path, "it holds other arrays", "this run's")
    if zlib.crc32(records.data) != segment.checksum:
        raise damaged(path, "its checksum differs from the checkpoint's", "this run's")
    return records


def segment_files(folder: Path) -> list[Path]:
    """The files in `folder` that are named as segments are. Any others there are the user's."""
    paths = folder.glob("*.safetensors")
    return [path for path in paths if _NAME.fullmatch(path.name) and not path.is_dir()]
