"""The lock that gives a folder one writer. The system frees it if the process dies."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from paceline.base.errors import InputError
from paceline.base.files import writing


class BusyError(InputError):
    """Another writer holds the lock."""


@contextlib.contextmanager
def sole_writer(lock_file: Path, refusal: str) -> Iterator[None]:
    """Create the lock's folder, and hold the lock."""
    import filelock  # Loaded late: only a writer needs it.

    lock = filelock.FileLock(lock_file, thread_local=False)
    with writing(lock_file.parent):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise BusyError(refusal) from None
    try:
        yield
    finally:
        lock.release()
