"""Find the runs, profiles, recordings and suites under a folder.

Symbolic links are not followed, so nothing outside the folder is ever listed.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from paceline.base.paths import stamp
from paceline.runs import status
from paceline.runs.folder import PARTS_FOLDER, SUITE_FILE
from paceline.runs.frames import layout
from paceline.viewer.entries import Entry

MAX_DEPTH = 8
MAX_FOLDERS = 50_000
_SKIPPED_FOLDERS = {"node_modules", "__pycache__", "site-packages"}
_MIN_RESCAN_S = 0.5
_MAX_SCANNING_SHARE = 0.05
"""A large folder is scanned less often, so that scans take at most this share of the time."""


class Catalogue:
    """The entries under `root`. An entry's key is its path relative to `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.is_cut_short = False
        """Whether the last scan stopped at `MAX_FOLDERS`."""
        self._entries: dict[str, Entry] = {}
        self._lock = threading.Lock()
        self._next_scan_at = 0.0

    def entries(self) -> list[Entry]:
        """Return the entries, after scanning the folder again if that is due."""
        with self._lock:
            start = time.monotonic()
            if start >= self._next_scan_at:
                self._entries = dict(self._scan())
                end = time.monotonic()
                self._next_scan_at = end + max(_MIN_RESCAN_S, (end - start) / _MAX_SCANNING_SHARE)
            return list(self._entries.values())

    def find(self, key: str) -> Entry:
        """Return the entry with that key, or raise `FileNotFoundError` if there is none."""
        if key not in self._entries:
            self.entries()
        entry = self._entries.get(key)
        if entry is None:
            raise FileNotFoundError(key)
        return entry

    def _scan(self) -> Iterator[tuple[str, Entry]]:
        root = self.root.resolve()
        pending = deque([(root, 0)])
        n_scanned = 0
        while pending and n_scanned < MAX_FOLDERS:
            folder, depth = pending.popleft()
            n_scanned += 1
            files, folders = _listing(folder)
            kinds = _kinds_in(folder, files, folders)
            if kinds:
                # A name that is not valid UTF-8 is escaped, in a way that keeps the keys unique.
                name = os.fsencode(folder.relative_to(root).as_posix().replace("\\", "\\\\"))
                key = name.decode(errors="backslashreplace")
                entry = self._entries.get(key)
                if entry is None or entry.folder.path != folder:
                    entry = Entry(key, folder, stamp(folder) / 1e9)
                entry.kinds = kinds
                yield key, entry
            if depth < MAX_DEPTH and "pyvenv.cfg" not in files:
                pending += [
                    (folder / name, depth + 1) for name in sorted(folders - _SKIPPED_FOLDERS)
                ]
        self.is_cut_short = bool(pending)


def _kinds_in(folder: Path, files: set[str], folders: set[str]) -> list[str]:
    """Return what a folder holds, given the names in it. A run may also have a recording."""
    if SUITE_FILE in files:
        return ["suite"]
    kinds = []
    has_status = status.FILE_NAME in files
    if {"config.yaml", "metrics.jsonl"} <= files and (has_status or "profile.json" in files):
        kinds.append("run")
    elif "profile.json" in files:
        kinds.append("profile")
    elif has_status and folder.name != layout.FOLDER and status.known_state(folder):
        # Its writer is still setting up, or ended before it had written anything else.
        kinds.append("profile" if os.path.lexists(folder / PARTS_FOLDER) else "run")
    if layout.FOLDER in folders and os.path.lexists(folder / layout.FOLDER / layout.INFO_FILE):
        kinds.append("recording")
    return kinds


def _listing(folder: Path) -> tuple[set[str], set[str]]:
    """Return the names of the regular files, and those of the subfolders that are not hidden."""
    files, folders = set(), set()
    try:
        with os.scandir(folder) as listing:
            for each in listing:
                if each.is_dir(follow_symlinks=False) and not each.name.startswith("."):
                    folders.add(each.name)
                elif each.is_file(follow_symlinks=False):
                    files.add(each.name)
    except OSError:  # The folder was deleted or may not be read, so it has nothing to show.
        return set(), set()
    return files, folders
