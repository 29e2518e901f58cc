"""Write a file so that a reader, or a crash, sees either the old contents or the new."""

import contextlib
import glob
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from paceline.base.errors import StorageError

_READER_WAIT_S = 10.0 if sys.platform == "win32" else 0.0


def write_atomically(path: Path, data: bytes, *, sync: bool = True) -> None:
    """Without `sync` this does not wait for the disk, so a power cut may damage the new file."""
    with (
        replacing_atomically(path) as draft,
        reporting_write_errors(path),
        draft.open("wb") as file,
    ):
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file.fileno())


@contextlib.contextmanager
def replacing_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file, the draft, which replaces `path` unless the block raises."""
    draft = path.absolute().with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    with reporting_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
    try:
        yield draft
        with reporting_write_errors(path):
            replace_file(draft, draft.with_name(path.name))
    finally:
        draft.unlink(missing_ok=True)


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` over `target`. Windows refuses while a reader has it open, so wait for it."""
    deadline = time.monotonic() + _READER_WAIT_S
    while True:
        try:
            source.replace(target)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.01)
        else:
            return


def remove_drafts(path: Path) -> None:
    """Remove the drafts of `path` that killed processes left. No process may be writing it."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.????????.tmp"):
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into a `StorageError` that names `path`."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from error
