"""The lock that gives a folder one writer. The system frees it if the process dies."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from paceline.base.errors import InputError
from paceline.base.files import writing


class BusyError(InputError):
    """Another writer holds the lock."""

    folder: Path | None = None


@contextlib.contextmanager
def sole_writer(lock_file: Path, refusal: str, patience_s: float = 0) -> Iterator[None]:
    """Create the lock's folder, and hold the lock."""
    import filelock  # Loaded late: only a writer needs it.

    lock = filelock.FileLock(lock_file, thread_local=False)
    with writing(lock_file.parent):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=patience_s)
        except filelock.Timeout:
            error = BusyError(refusal)
            error.folder = lock_file.parent
            raise error from None
    try:
        yield
    finally:
        lock.release()
