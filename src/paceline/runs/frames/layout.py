"""The files of a recording.

`frames/` holds `recording.json` and the segments. A segment is a file of records that is only ever
appended to, and a record is a frame or a static layer. Each segment begins with the static layer,
so it can be read alone: a reader seeks by file name, and the oldest segments can be deleted.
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
FOLDER = "frames"
INFO_FILE = "recording.json"
MAX_RECORD_BYTES = 64 * 1024 * 1024
MAX_SEGMENT_FRAMES = 16_384

# These are the kinds of record.
FRAME = 1
STATIC = 2

HEADER = struct.Struct("<BII")
"""Each record begins with its kind, the length of its MessagePack data, and its `Record.tag`."""
_SEGMENT_NAME = re.compile(r"(\d{12})-(\d{1,10})\.bin", re.ASCII)


class RecordingInfo(msgspec.Struct):
    """The contents of `recording.json`."""

    fps: Annotated[float, msgspec.Meta(gt=0)]
    take: str = ""
    """A random id that changes whenever a `Stream` opens the folder.

    The folder may have been emptied in between, so a new id tells readers to drop their caches.
    """
    format_version: int = FORMAT_VERSION


def read_info(folder: Path) -> RecordingInfo:
    path = folder / INFO_FILE
    return parse_versioned(read_text(path, 64 * 1024), path, RecordingInfo, FORMAT_VERSION)


class Segment(NamedTuple):
    """A segment, identified by the number of its first frame and the episode of that frame."""

    frame: int
    episode: int

    @property
    def name(self) -> str:
        return f"{self.frame:012}-{self.episode}.bin"


class Record(NamedTuple):
    """A record in a segment. Its data lies between the byte offsets `start` and `end`."""

    kind: int
    start: int
    end: int
    tag: int
    """For a frame this is its episode, and for a static layer the CRC-32 of its data."""


def segments_in(folder: Path) -> list[Segment]:
    """Return the segments in order. Symbolic links are skipped, since they could lead anywhere."""
    with os.scandir(folder) as entries:
        names = [each.name for each in entries if each.is_file(follow_symlinks=False)]
    matches = filter(None, map(_SEGMENT_NAME.fullmatch, names))
    return sorted(Segment(int(each[1]), int(each[2])) for each in matches)


def records_in(path: Path, offset: int = 0) -> Iterator[Record]:
    """Yield the complete records from `offset` on, and stop at one that is only partly written."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while offset + HEADER.size <= size:
            start = offset + HEADER.size
            file.seek(offset)
            kind, length, tag = HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size))
            offset = start + length
            if kind not in (FRAME, STATIC) or length > MAX_RECORD_BYTES or offset > size:
                return
            yield Record(kind, start, offset, tag)
