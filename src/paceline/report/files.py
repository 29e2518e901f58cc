"""Write a report to a file, but never over the data that reports are made from."""

from pathlib import Path

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.base.paths import as_path
from paceline.runs.folder import SUITE_FILE, RunFolder


def write_report(file: object, argument_name: str, text: str, source: Path | None = None) -> None:
    """Write `text` to `file`. An error about the path calls it `argument_name`."""
    path = as_path(file, argument_name)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    is_run_file = path.name in RunFolder.FILE_NAMES and path.with_name("profile.json").exists()
    is_source = source is not None and source.exists() and path.exists() and path.samefile(source)
    is_suite_plan = path.name == SUITE_FILE and path.exists()
    if is_run_file or is_source or is_suite_plan:
        raise InputError(f"Writing {path} would destroy a record. Name another file.")
    write_atomically(path, text.encode(errors="backslashreplace"))
