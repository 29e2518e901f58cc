"""Append records to a recording, within its size cap."""

import io
import os
import zlib
from collections import deque
from pathlib import Path

from paceline.runs.frames.layout import (
    FRAME,
    HEADER,
    MAX_SEGMENT_FRAMES,
    STATIC,
    Segment,
    records_in,
    segments_in,
)
from paceline.runs.locks import FolderClaim

_MAX_SEGMENT_BYTES = 16 * 1024 * 1024
_TARGET_SEGMENT_COUNT = 16


class Writer:
    """Appends frames after those that `folder` holds, starting with a new episode.

    Any method may raise `OSError`.
    """

    def __init__(self, folder: Path, max_bytes: int, claim: FolderClaim) -> None:
        self._claim = claim
        self._folder = folder
        self._max_bytes = max_bytes
        self._file: io.FileIO | None = None
        self._bytes_left = 0
        """How many more bytes fit in the open segment."""
        self._frame_limit = 0
        """The number of the first frame that does not fit in the open segment."""
        self.layer = b""
        """The encoded static layer."""
        self._static_record = b""
        self._needs_static = False
        """Whether the static layer has yet to be written to the open segment."""
        self._next_frame = 0
        self._episode = 0
        self._starts_episode = True
        self._closed_segments: deque[tuple[Path, int]] = deque()
        """The path and the size of each segment but the open one, oldest first."""
        segments = segments_in(folder)
        for segment in segments:
            path = folder / segment.name
            self._closed_segments.append((path, path.stat().st_size))
        self._total_bytes = sum(size for _, size in self._closed_segments)
        if segments:
            self._continue_after(segments[-1])

    def _continue_after(self, newest: Segment) -> None:
        """Take over the numbering of frames and episodes from an earlier writer."""
        records = records_in(self._folder / newest.name)
        episodes = [record.tag for record in records if record.kind == FRAME]
        self._next_frame = newest.frame + len(episodes)
        if episodes:
            self._episode = episodes[-1]
        else:
            self._episode = newest.episode - 1
            self._remove(*self._closed_segments.pop())

    def mark_episode(self) -> None:
        self._starts_episode = True

    def set_static(self, data: bytes) -> None:
        """Set the static layer. It is written with the next frame, and only if it has changed."""
        if data != self.layer:
            self._static_record = HEADER.pack(STATIC, len(data), zlib.crc32(data)) + data
            self._needs_static = True
        self.layer = data

    def append(self, data: bytes) -> None:
        episode = self._episode + 1 if self._starts_episode else self._episode
        record = HEADER.pack(FRAME, len(data), episode) + data
        bytes_needed = len(record)
        if self._needs_static:
            bytes_needed += len(self._static_record)
        is_full = bytes_needed > self._bytes_left or self._next_frame == self._frame_limit
        if self._file is None or is_full:
            self._begin_segment(episode)
        if self._needs_static:
            record = self._static_record + record
        while self._total_bytes + len(record) > self._max_bytes and self._closed_segments:
            self._remove(*self._closed_segments.popleft())
        self._write(record)
        self._next_frame += 1
        self._episode = episode
        self._needs_static = False
        self._starts_episode = False

    def _write(self, record: bytes) -> None:
        assert self._file is not None
        try:
            while record:
                written = self._file.write(record)
                self._total_bytes += written
                self._bytes_left -= written
                record = record[written:]
        except BaseException:  # A partly written record must be the last in its segment.
            self.close()
            raise

    def _begin_segment(self, episode: int) -> None:
        self.close()
        self._claim.require_in_place()
        self._path = self._folder / Segment(self._next_frame, episode).name
        self._file = io.FileIO(self._path, "w")
        self._frame_limit = self._next_frame + MAX_SEGMENT_FRAMES
        self._needs_static = True
        # Each segment repeats the static layer, so a large layer makes for longer segments.
        usual_bytes = min(_MAX_SEGMENT_BYTES, self._max_bytes // _TARGET_SEGMENT_COUNT)
        self._bytes_left = min(max(usual_bytes, 8 * len(self._static_record)), self._max_bytes // 2)

    def _remove(self, path: Path, size: int) -> None:
        self._total_bytes -= size
        if self._claim.is_in_place():
            path.unlink(missing_ok=True)

    def close(self) -> None:
        """Close the open segment, and delete it if it holds no complete frame."""
        file = self._file
        if file is None:
            return
        self._file = None
        with file:
            self._closed_segments.append((self._path, os.fstat(file.fileno()).st_size))
        first_frame = self._frame_limit - MAX_SEGMENT_FRAMES
        if self._next_frame == first_frame:
            self._remove(*self._closed_segments.pop())
