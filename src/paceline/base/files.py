"""Write a file so that a reader, or a crash, sees either the old contents or the new."""

import contextlib
import glob
import os
from collections.abc import Iterator
from pathlib import Path

from paceline.base.errors import StorageError


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Remove what a killed writer left of `path`. No other writer may be at work."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.????????.tmp"):
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the operating system's refusal as a `StorageError` that names `path`."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from error
