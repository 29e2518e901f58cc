"""The lock that allows a folder only one writer. The system frees it if the process dies."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from paceline.base.errors import InputError, StorageError
from paceline.base.files import reporting_write_errors


class BusyError(InputError):
    """Another writer holds the lock."""

    folder: Path | None = None


class FolderLostError(StorageError):
    """The locked folder was deleted or moved, so whatever has its name now is someone else's."""


class FolderClaim:
    """Tells a writer's folder from a later one of the same name, which is someone else's.

    The folder and any lock file are held open, so that no new file can be given their inodes.
    """

    def __init__(self, folder: Path, lock_file: Path | None = None) -> None:
        self._folder = folder.absolute()
        self._status = folder.stat()
        self._lock = None if lock_file is None else (lock_file.absolute(), lock_file.stat())
        self._held = contextlib.ExitStack()
        if sys.platform != "win32":  # Windows cannot open a folder, and does not reuse its ids.
            self._held.callback(os.close, os.open(folder, os.O_RDONLY))

    def close(self) -> None:
        self._held.close()

    def is_in_place(self) -> bool:
        if not _is_same_file(self._folder, self._status, if_missing=False):
            return False
        # A lock file that was only cleaned away does no harm until another writer makes one.
        return self._lock is None or _is_same_file(*self._lock, if_missing=True)

    def require_in_place(self) -> None:
        if not self.is_in_place():
            raise FolderLostError(
                f"Cannot write {self._folder}: the folder was deleted or moved while in use, so "
                "nothing more is written. If it was moved, go on from there."
            )


def _is_same_file(path: Path, status: os.stat_result, if_missing: bool) -> bool:
    try:
        return os.path.samestat(status, path.stat())
    except (FileNotFoundError, NotADirectoryError):
        return if_missing
    except OSError:  # The disk is at fault, which the next write reports if it lasts.
        return True


@contextlib.contextmanager
def sole_writer(lock_file: Path, busy_message: str, timeout_s: float = 0) -> Iterator[FolderClaim]:
    """Create the lock's folder, and hold the lock.

    Raises `BusyError` with `busy_message` if another writer still holds it after `timeout_s`.
    """
    import filelock  # This is imported late, because only a writer needs it.

    lock = filelock.FileLock(lock_file, thread_local=False)
    with reporting_write_errors(lock_file.parent):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=timeout_s)
        except filelock.Timeout:
            error = BusyError(busy_message)
            error.folder = lock_file.parent
            raise error from None
    try:
        with contextlib.closing(FolderClaim(lock_file.parent, lock_file)) as claim:
            yield claim
    finally:
        lock.release()
