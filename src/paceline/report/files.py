"""Write a report, and never over what it was made from."""

from pathlib import Path

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.base.paths import as_path
from paceline.runs.folder import SUITE_FILE, RunFolder


def write_report(file: object, name: str, text: str, source: Path | None = None) -> None:
    path = as_path(file, name)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    is_record = path.name in RunFolder.FILE_NAMES and path.with_name("profile.json").exists()
    is_source = source is not None and source.exists() and path.exists() and path.samefile(source)
    if is_record or is_source or (path.name == SUITE_FILE and path.exists()):
        raise InputError(f"Writing {path} would destroy a record. Name another file.")
    write_atomically(path, text.encode(errors="backslashreplace"))
