"""Keep a copy of a run folder up to date on another machine, by sending only what is new."""

from pathlib import Path
from typing import NamedTuple

from paceline.base.files import reporting_write_errors, write_atomically
from paceline.base.paths import stamp
from paceline.runs.status import FILE_NAME

_CHECKPOINT = "checkpoint.safetensors"
_SUFFIXES_SENT_WHOLE = (".safetensors", ".json", ".yaml")
"""A run replaces these files. To the others it usually appends."""
_TAIL_BYTES = 1024


class FileChange(NamedTuple):
    name: str
    """The file's path within the folder."""
    offset: int
    """The position at which to write `data`. If it is 0, `data` replaces the whole file."""
    data: bytes | None
    """None means that the file was deleted."""


class _SentFile(NamedTuple):
    """What the other side has of a file."""

    stamp: int | None = None
    length: int = 0
    tail: bytes = b""
    """The last bytes that were sent. If the file still has them there, it has only grown."""


class ChangeTracker:
    """Finds what has changed in a folder. It leaves out hidden files, links and `status.json`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sent: dict[str, _SentFile] = {}

    def changes(self) -> list[FileChange]:
        """Return the changes since the last call. The first call returns every file.

        The checkpoint comes after the other files, and deletions after the checkpoint. So the copy
        always has every file that its checkpoint needs, and none of them is older than it.
        """
        checkpoint = self._folder / _CHECKPOINT
        stamp_before = stamp(checkpoint)
        names = self._file_names()
        changes = [self._change_of(name) for name in sorted(names - {_CHECKPOINT})]
        checkpoint_sent = self._sent.get(_CHECKPOINT, _SentFile())
        checkpoint_change = self._change_of(_CHECKPOINT) if _CHECKPOINT in names else None
        if stamp(checkpoint) == stamp_before:
            changes.append(checkpoint_change)
            for name in sorted(self._sent.keys() - names):
                del self._sent[name]
                changes.append(FileChange(name, 0, None))
        else:  # The run saved meanwhile, so the files may not fit its checkpoint until next time.
            self._sent[_CHECKPOINT] = checkpoint_sent
        return [change for change in changes if change is not None]

    def _file_names(self) -> set[str]:
        paths = self._folder.rglob("[!.]*")
        files = [path for path in paths if path.is_file() and not path.is_symlink()]
        return {file.relative_to(self._folder).as_posix() for file in files} - {FILE_NAME}

    def _change_of(self, name: str) -> FileChange | None:
        path = self._folder / name
        sent = self._sent.get(name, _SentFile())
        try:
            current_stamp = stamp(path)
            if current_stamp == sent.stamp:
                return None
            with path.open("rb") as file:
                file.seek(sent.length - len(sent.tail))
                if path.suffix in _SUFFIXES_SENT_WHOLE or file.read(len(sent.tail)) != sent.tail:
                    sent = _SentFile()
                    file.seek(0)
                data = file.read()
        except FileNotFoundError:  # The run has just removed the file.
            return None
        tail = (sent.tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        self._sent[name] = _SentFile(current_stamp, sent.length + len(data), tail)
        return FileChange(name, sent.length, data)


def apply_changes(folder: Path, changes: list[FileChange]) -> None:
    """Bring the copy in `folder` up to date."""
    for name, offset, data in changes:
        path = folder / name
        if data is None:
            with reporting_write_errors(path):
                path.unlink(missing_ok=True)
        elif offset == 0:
            write_atomically(path, data)
        else:
            with reporting_write_errors(path), path.open("r+b") as file:
                file.seek(offset)
                file.write(data)
