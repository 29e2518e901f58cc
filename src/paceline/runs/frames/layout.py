"""A recording's files.

`frames/` holds segments, each a run of records that is only ever appended to. A segment begins with
the static layer, so it stands alone: a reader seeks by file name, and the oldest can be deleted.
"""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from paceline.base.formats import parse_versioned
from paceline.base.text import read_text

FORMAT_VERSION = 1
FOLDER, HEAD = "frames", "recording.json"
MAX_RECORD_BYTES = 64 * 1024 * 1024
MAX_SEGMENT_FRAMES = 16_384

FRAME, STATIC = 1, 2
HEADER = struct.Struct("<BII")
"""The kind of record, the length of its MessagePack, and its episode or for a layer its CRC-32."""
_SEGMENT_NAME = re.compile(r"(\d{12})-(\d{1,10})\.bin", re.ASCII)


class Head(msgspec.Struct):
    fps: Annotated[float, msgspec.Meta(gt=0)]
    take: str = ""
    """New each time that a `Stream` opens the folder, which may have been emptied meanwhile."""
    format_version: int = FORMAT_VERSION


def read_head(folder: Path) -> Head:
    path = folder / HEAD
    return parse_versioned(read_text(path, 64 * 1024), path, Head, FORMAT_VERSION)


class Segment(NamedTuple):
    """The numbers of its first frame, and of that frame's episode."""

    frame: int
    episode: int

    @property
    def name(self) -> str:
        return f"{self.frame:012}-{self.episode}.bin"


class Record(NamedTuple):
    kind: int
    start: int
    end: int
    tag: int


def segments_in(folder: Path) -> list[Segment]:
    """Links are passed over, since they could lead anywhere."""
    with os.scandir(folder) as entries:
        names = [each.name for each in entries if each.is_file(follow_symlinks=False)]
    matches = filter(None, map(_SEGMENT_NAME.fullmatch, names))
    return sorted(Segment(int(each[1]), int(each[2])) for each in matches)


def records_in(path: Path, offset: int = 0) -> Iterator[Record]:
    """The whole records from `offset` on. What follows them is being written, or was cut off."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while (start := offset + HEADER.size) <= size:
            file.seek(offset)
            kind, length, tag = HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size))
            offset = start + length
            if kind not in (FRAME, STATIC) or length > MAX_RECORD_BYTES or offset > size:
                return
            yield Record(kind, start, offset, tag)
