"""Write a file so that a reader, or a crash, sees either the old contents or the new."""

import contextlib
import glob
import os
from collections.abc import Iterator
from pathlib import Path

from paceline.base.errors import StorageError


def write_atomically(path: Path, data: bytes) -> None:
    with drafting(path) as draft, writing(path), draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yields an empty file, which takes the place of `path` if the block ends well."""
    draft = path.absolute().with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
    try:
        yield draft
        with writing(path):
            draft.replace(draft.with_name(path.name))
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
