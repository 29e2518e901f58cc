"""Read any frame of a recording, even while the recording is being written."""

import bisect
from pathlib import Path
from typing import Any, NamedTuple

from paceline.base.formats import damaged
from paceline.runs.frames import encoding, layout
from paceline.runs.frames.layout import FRAME, Record, Segment, records_in, segments_in

_CACHED_SEGMENTS = 4


class StoredState(NamedTuple):
    """The location of a frame's state or of a static layer, which `load` reads and decodes."""

    path: Path
    record: Record

    @property
    def size(self) -> int:
        return self.record.end - self.record.start

    def load(self) -> dict[Any, Any]:
        with self.path.open("rb") as file:
            file.seek(self.record.start)
            try:
                return encoding.decode(file.read(self.size))
            except ValueError as error:
                raise damaged(self.path, f"at byte {self.record.start:,}: {error}") from None


class Frame(NamedTuple):
    number: int
    episode: int
    state: StoredState
    static: StoredState | None


class _SegmentIndex:
    """The locations of a segment's frames, as far as the segment has been read."""

    def __init__(self, path: Path, first_frame: int) -> None:
        self._path = path
        self._first_frame = first_frame
        self._start_over(inode=0)

    def _start_over(self, inode: int) -> None:
        self._inode = inode
        self._end = 0
        self._records: list[tuple[Record, StoredState | None]] = []
        self._static: StoredState | None = None

    def update(self) -> None:
        """Read the headers of the records that were added since the last call."""
        status = self._path.stat()
        if status.st_ino != self._inode or status.st_size < self._end:  # The file was replaced.
            self._start_over(status.st_ino)
        if status.st_size == self._end:
            return
        for record in records_in(self._path, self._end):
            self._end = record.end
            if record.kind == FRAME:
                self._records.append((record, self._static))
            else:
                self._static = StoredState(self._path, record)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Frame:
        record, static = self._records[index]
        return Frame(self._first_frame + index, record.tag, StoredState(self._path, record), static)


class Recording:
    """Finds the frames of a recording. To find one, it reads only the headers in its segment.

    The writer's size cap may delete a segment at any moment, so any method may raise
    `FileNotFoundError`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.info = layout.RecordingInfo(fps=1)
        self._segments: list[Segment] = []
        self._indexes: dict[Segment, _SegmentIndex] = {}

    def refresh(self) -> range:
        """Look for new frames, and return the numbers of all the frames that are on disk."""
        # This raises FileNotFoundError if the folder is being deleted.
        (self._folder / layout.INFO_FILE).stat()
        info = layout.read_info(self._folder)
        if info != self.info:
            self.info = info
            self._indexes = {}
        self._segments = segments_in(self._folder)
        while self._segments:
            newest = self._segments[-1]
            n_frames = len(self._index(newest))
            if n_frames:
                return range(self._segments[0].frame, newest.frame + n_frames)
            self._segments.pop()
        return range(0)

    def last_write_at(self) -> float:
        """Return the Unix time at which the newest frame was written, or 0 if there is none."""
        if not self._segments:
            return 0.0
        return (self._folder / self._segments[-1].name).stat().st_mtime

    def first_episode(self) -> int:
        return self._segments[0].episode

    def frame(self, number: int) -> Frame:
        """Return that frame, or the nearest one on disk. The recording must not be empty."""
        after = bisect.bisect_right(self._segments, number, key=lambda each: each.frame)
        segment = self._segments[max(0, after - 1)]
        index = self._index(segment)
        if not len(index):
            raise damaged(self._folder / segment.name, "it holds no whole frame")
        return index[min(max(0, number - segment.frame), len(index) - 1)]

    def start_time_of(self, episode: int) -> int:
        """Return the number of the first frame on disk of that episode or of a later one.

        If there is no such frame, the result is one more than the number of the last frame.
        """
        after = bisect.bisect_left(self._segments, episode, key=lambda each: each.episode)
        segment = self._segments[max(0, after - 1)]
        index = self._index(segment)
        return segment.frame + bisect.bisect_left(index, episode, key=lambda each: each.episode)

    def _index(self, segment: Segment) -> _SegmentIndex:
        """Return a segment's up-to-date index. The most recently used indexes are cached."""
        index = self._indexes.pop(segment, None)
        if index is None:
            index = _SegmentIndex(self._folder / segment.name, segment.frame)
        self._indexes[segment] = index
        if len(self._indexes) > _CACHED_SEGMENTS:
            del self._indexes[next(iter(self._indexes))]
        index.update()
        return index
