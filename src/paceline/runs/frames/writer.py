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

_MAX_SEGMENT_BYTES, _SEGMENTS = 16 * 1024 * 1024, 16


class Writer:
    """Goes on after the frames that `folder` holds, with a new episode. Raises `OSError`."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._file: io.FileIO | None = None
        self._room = self._last_frame = 0
        """The open segment ends after so many more bytes, or at that frame."""
        self.layer = b""
        self._static, self._is_static_due = b"", False
        """The layer's record, and whether the open segment lacks it."""
        self._frame, self._episode, self._is_episode_due = 0, 0, True
        self._older: deque[tuple[Path, int]] = deque()
        for segment in segments_in(folder):
            self._older.append((path := folder / segment.name, path.stat().st_size))
        self._bytes = sum(size for _, size in self._older)
        if self._older:
            episodes = [each.tag for each in records_in(path) if each.kind == FRAME]
            self._frame = segment.frame + len(episodes)
            self._episode = episodes[-1] if episodes else segment.episode - 1
            if not episodes:
                self._remove(*self._older.pop())

    def mark_episode(self) -> None:
        self._is_episode_due = True

    def set_static(self, data: bytes) -> None:
        """It is written with the next frame, and only if it has changed."""
        if data != self.layer:
            self._static = HEADER.pack(STATIC, len(data), zlib.crc32(data)) + data
            self._is_static_due = True
        self.layer = data

    def append(self, data: bytes) -> None:
        episode = self._episode + self._is_episode_due
        record = HEADER.pack(FRAME, len(data), episode) + data
        needed = len(record) + self._is_static_due * len(self._static)
        if self._file is None or needed > self._room or self._frame == self._last_frame:
            self._begin_segment(episode)
        if self._is_static_due:
            record = self._static + record
        while self._bytes + len(record) > self._max_bytes and self._older:
            self._remove(*self._older.popleft())
        self._write(record)
        self._frame, self._episode = self._frame + 1, episode
        self._is_static_due = self._is_episode_due = False

    def _write(self, record: bytes) -> None:
        assert self._file is not None
        try:
            while record:
                written = self._file.write(record)
                self._bytes, self._room = self._bytes + written, self._room - written
                record = record[written:]
        except BaseException:  # Nothing may follow a torn record.
            self.close()
            raise

    def _begin_segment(self, episode: int) -> None:
        self.close()
        self._path = self._folder / Segment(self._frame, episode).name
        self._file = io.FileIO(self._path, "w")
        self._last_frame, self._is_static_due = self._frame + MAX_SEGMENT_FRAMES, True
        # Each segment repeats the static layer, so a large layer makes for longer segments.
        usual = min(_MAX_SEGMENT_BYTES, self._max_bytes // _SEGMENTS)
        self._room = min(max(usual, 8 * len(self._static)), self._max_bytes // 2)

    def _remove(self, path: Path, size: int) -> None:
        self._bytes -= size
        path.unlink(missing_ok=True)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with file:
                self._older.append((self._path, os.fstat(file.fileno()).st_size))
            if self._frame == self._last_frame - MAX_SEGMENT_FRAMES:  # It holds no whole frame.
                self._remove(*self._older.pop())
