"""Read any frame of a recording, also while it is written."""

import bisect
from pathlib import Path
from typing import Any, NamedTuple

from paceline.base.formats import damaged
from paceline.runs.frames import encoding, layout
from paceline.runs.frames.layout import FRAME, Record, Segment, records_in, segments_in

_CACHED_SEGMENTS = 4


class Blob(NamedTuple):
    """Where a frame or a static layer is stored."""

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
    state: Blob
    static: Blob | None


class _Index:
    """A segment's frames, as far as it has been read."""

    def __init__(self, path: Path, first: int) -> None:
        self._path, self._first = path, first
        self._identity, self._end = 0, 0
        self._records: list[tuple[Record, Blob | None]] = []
        self._static: Blob | None = None

    def update(self) -> "_Index":
        status = self._path.stat()
        if status.st_ino != self._identity or status.st_size < self._end:  # It was made anew.
            self._identity, self._end, self._records, self._static = status.st_ino, 0, [], None
        for record in records_in(self._path, self._end) if status.st_size > self._end else ():
            self._end = record.end
            if record.kind == FRAME:
                self._records.append((record, self._static))
            else:
                self._static = Blob(self._path, record)
        return self

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Frame:
        record, static = self._records[index]
        return Frame(self._first + index, record.tag, Blob(self._path, record), static)


class Recording:
    """Only the segment that holds a frame is read for it, and of that only the headers.

    The size cap may delete a segment at any moment, which shows as `FileNotFoundError`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.head = layout.Head(fps=1)
        self._segments: list[Segment] = []
        self._indexes: dict[Segment, _Index] = {}

    def refresh(self) -> range:
        """Look for new frames, and return the numbers of all that are kept."""
        (self._folder / layout.HEAD).stat()  # Says so if the folder is being deleted.
        if (head := layout.read_head(self._folder)) != self.head:
            self.head, self._indexes = head, {}
        self._segments = segments = segments_in(self._folder)
        while segments and not (count := len(self._index(segments[-1]))):
            segments.pop()
        return range(segments[0].frame, segments[-1].frame + count) if segments else range(0)

    def written(self) -> float:
        """When the newest frame was."""
        newest = self._segments[-1:]
        return (self._folder / newest[0].name).stat().st_mtime if newest else 0.0

    def first_episode(self) -> int:
        return self._segments[0].episode

    def frame(self, number: int) -> Frame:
        """That frame, or the nearest that there is. There must be one."""
        after = bisect.bisect_right(self._segments, number, key=lambda each: each.frame)
        segment = self._segments[max(0, after - 1)]
        if not len(index := self._index(segment)):
            raise damaged(self._folder / segment.name, "it holds no whole frame")
        return index[min(max(0, number - segment.frame), len(index) - 1)]

    def start_of(self, episode: int) -> int:
        """The first kept frame of that episode or a later one; past the end if there is none."""
        after = bisect.bisect_left(self._segments, episode, key=lambda each: each.episode)
        segment = self._segments[max(0, after - 1)]
        index = self._index(segment)
        return segment.frame + bisect.bisect_left(index, episode, key=lambda each: each.episode)

    def _index(self, segment: Segment) -> _Index:
        index = self._indexes.pop(segment, None)
        if index is None:
            index = _Index(self._folder / segment.name, segment.frame)
        self._indexes[segment] = index
        if len(self._indexes) > _CACHED_SEGMENTS:
            del self._indexes[next(iter(self._indexes))]
        return index.update()
