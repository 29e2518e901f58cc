"""Keep a replay buffer in a run folder, by writing only the transitions that are new.

A save writes the new segments, then the checkpoint that lists them, and only then deletes the
segments that have left the ring. Wherever the process is killed, the checkpoint has all of its own.

When a segment is lost, the older transitions move up in memory to close the hole. Their files stay
as they are, so what is kept is always counted back from the newest, and never found by its number.
"""

import shutil

from paceline.base.errors import InputError, StorageError
from paceline.base.files import reporting_write_errors
from paceline.base.warnings import warn
from paceline.runs.folder import RunFolder
from paceline.training.replay.buffer import ReplayBuffer
from paceline.training.replay.segments import (
    Segment,
    StoredReplay,
    read_segment,
    segment_files,
    write_segment,
)

SEGMENT_BYTES = 2**21
# A full ring's new segments are written before its old ones are deleted. This is about the most
# that a run collects between two checkpoints.
_MAX_BYTES_PER_SAVE = 2**28
_WITHOUT_SAVING = "save_replay_buffer=False (--no-save-replay-buffer)"


class ReplayFiles:
    """The files of one buffer in one run folder. The caller holds the folder's lock."""

    def __init__(self, folder: RunFolder, buffer: ReplayBuffer, is_saving: bool) -> None:
        """Without `is_saving` nothing is written, and an earlier run's files are deleted."""
        self._folder = folder
        self._buffer = buffer
        self._is_saving = is_saving
        self._stored = StoredReplay()
        self._saved_steps = 0
        """The step count at which `_stored` was the buffer."""

    def load(self, stored: StoredReplay) -> None:
        """Fill the empty buffer with the newest transitions that fit, and warn of any lost."""
        buffer = self._buffer
        kept: list[Segment] = []
        causes = []
        n_lost = 0
        n_left = stored.size
        for segment in reversed(stored.segments):
            n_held = min(segment.size, n_left)
            n_wanted = min(n_held, buffer.capacity - buffer.size)
            if not n_wanted:
                break
            n_left -= n_held
            try:
                records = read_segment(self._folder.replay, segment, buffer.layout.width)
            except InputError as error:
                causes.append(str(error))
                n_lost += n_held
                continue
            if kept and segment.end != kept[-1].first:
                buffer.cut_links_to_older()
            buffer.prepend(records[-n_wanted:])
            kept.append(segment)
        buffer.link()
        self._stored = StoredReplay(buffer.size, tuple(reversed(kept)))
        self._saved_steps = buffer.end
        if causes:
            others = f" In all, {len(causes):,} files are unusable." if len(causes) > 1 else ""
            warn(
                f"The replay buffer has lost {n_lost:,} of its {stored.size:,} transitions, and "
                f"the run goes on with {buffer.size:,}. {causes[0]}{others}"
            )

    def are_in(self, folder: RunFolder) -> bool:
        """Whether `folder` is the one that was read or written, and still has every segment."""
        if folder.home.resolve() != self._folder.home.resolve():
            return False
        return all((folder.replay / each.file_name).is_file() for each in self._stored.segments)

    def require_room(self, total_steps: int) -> None:
        """Raise `InputError` if the disk cannot take what training to `total_steps` will write."""
        if not self._is_saving:
            return
        buffer, replay = self._buffer, self._folder.replay
        if not replay.is_dir() and (replay.exists() or replay.is_symlink()):
            raise InputError(
                f"The replay buffer cannot be saved: the file {replay} is in the way. "
                f"Move it, or train with {_WITHOUT_SAVING}."
            )
        ring_bytes = buffer.capacity * buffer.bytes_per_record
        peak_bytes = min(
            (buffer.size + total_steps - buffer.end) * buffer.bytes_per_record,
            ring_bytes + min(ring_bytes, SEGMENT_BYTES) + min(ring_bytes, _MAX_BYTES_PER_SAVE),
        )
        with reporting_write_errors(replay):
            needed = peak_bytes - sum(path.lstat().st_size for path in segment_files(replay))
            free = shutil.disk_usage(replay if replay.is_dir() else self._folder.home).free
        if needed > free:
            raise InputError(
                f"Saving the replay buffer would take {_size_text(needed)} more in "
                f"{self._folder.path}, and that disk has {_size_text(free)} free. A transition "
                f"takes {buffer.bytes_per_record:,} bytes. Lower buffer_size from "
                f"{buffer.capacity:,}, choose another disk, or train with {_WITHOUT_SAVING}."
            )

    def write_new(self, steps: int) -> StoredReplay | None:
        """Write the unsaved transitions below number `steps`, and return the checkpoint's entry."""
        if not self._is_saving:
            self._stored = StoredReplay()
            return None
        buffer = self._buffer
        first = min(max(buffer.first, self._saved_steps), steps)
        size = max(0, steps - buffer.first)
        if buffer.end > steps and first == self._saved_steps:
            # An unfinished interval has overwritten the oldest transitions, but files have them.
            size = min(buffer.capacity, self._stored.size + steps - first)
        segments = [*self._stored.segments, *self._write(first, steps)]
        self._stored, self._saved_steps = StoredReplay.latest(size, segments), steps
        return self._stored

    def _write(self, first: int, end: int) -> list[Segment]:
        buffer, replay = self._buffer, self._folder.replay
        max_rows = max(1, SEGMENT_BYTES // buffer.bytes_per_record)
        written: list[Segment] = []
        try:
            for number, rows in buffer.chunks(first, end, max_rows):
                written.append(write_segment(replay, number, buffer.records[rows]))
        except StorageError as error:
            with reporting_write_errors(replay):
                for segment in written:  # A full disk needs room for the run's status.
                    (replay / segment.file_name).unlink(missing_ok=True)
            raise StorageError(
                f"{error} Make room, or resume with a lower buffer_size or with {_WITHOUT_SAVING}."
            ) from error
        return written

    def delete_unlisted(self) -> None:
        """Delete the segments that the latest checkpoint, which must be on disk, does not list."""
        replay = self._folder.replay
        listed = {segment.file_name for segment in self._stored.segments}
        with reporting_write_errors(replay):
            for path in segment_files(replay):
                if path.name not in listed:
                    path.unlink(missing_ok=True)


def _size_text(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.1f} MB"
