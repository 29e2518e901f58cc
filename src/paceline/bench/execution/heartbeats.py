"""Show that a suite is being run, also at its start and between runs, when no run is running.

Several shards may share a suite's folder, so each keeps a status in a hidden folder of its own.
"""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from paceline.base.files import reporting_write_errors
from paceline.runs.locks import FolderClaim
from paceline.runs.status import FILE_NAME, Heartbeat, StatusReader, known_state

_PREFIX = ".scheduler-"


@contextlib.contextmanager
def scheduler_heartbeat(suite_folder: Path) -> Iterator[Heartbeat]:
    """Keep a status for as long as the block lasts, and remove those of killed schedulers."""
    for earlier in suite_folder.glob(f"{_PREFIX}*"):
        if known_state(earlier) == "dead":
            shutil.rmtree(earlier, ignore_errors=True)  # Another shard may be removing it too.
    folder = suite_folder.absolute() / f"{_PREFIX}{os.urandom(4).hex()}"
    with reporting_write_errors(suite_folder):
        folder.mkdir(parents=True)
    try:
        with contextlib.closing(FolderClaim(folder)) as claim:
            heartbeat = Heartbeat(folder, claim)
            heartbeat.begin()
            yield heartbeat
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # The suite's folder may have been deleted.


class SchedulerStates:
    """Reads the states of a suite's schedulers. `stamp_of` is called before a file is opened."""

    def __init__(self, suite_folder: Path, stamp_of: Callable[[Path], int]) -> None:
        self._suite_folder = suite_folder
        self._stamp_of = stamp_of
        self._readers: dict[Path, StatusReader] = {}

    def read(self) -> set[str]:
        """Return a set that may hold `running` and `dead`. A scheduler that ended leaves none."""
        folders = self._suite_folder.glob(f"{_PREFIX}*")
        self._readers = {
            folder: self._readers.get(folder) or StatusReader(folder)
            for folder in folders
            if self._stamp_of(folder / FILE_NAME)
        }
        return {"running", "dead"} & {reader.status().state for reader in self._readers.values()}
