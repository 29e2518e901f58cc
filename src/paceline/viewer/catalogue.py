"""Find what there is to show under a folder. Links are not followed, so nothing outside it is."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from paceline.viewer.entries import Entry, kinds_in

MAX_DEPTH, MAX_FOLDERS = 8, 50_000
_SKIPPED = {"node_modules", "__pycache__", "site-packages"}
_RESCAN_S, _SCANNING_SHARE = 0.5, 0.02


class Catalogue:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.is_cut_short = False
        self._entries: dict[str, Entry] = {}
        self._lock, self._scan_at = threading.Lock(), 0.0

    def entries(self) -> list[Entry]:
        with self._lock:
            if (start := time.monotonic()) >= self._scan_at:
                self._entries = dict(self._scan())
                now = time.monotonic()
                self._scan_at = now + max(_RESCAN_S, (now - start) / _SCANNING_SHARE)
            return list(self._entries.values())

    def find(self, key: str) -> Entry:
        """Raises `FileNotFoundError` for all but the key of an entry."""
        if key not in self._entries:
            self.entries()
        entry = self._entries.get(key)
        if entry is None:
            raise FileNotFoundError(key)
        return entry

    def _scan(self) -> Iterator[tuple[str, Entry]]:
        root = self.root.resolve()
        pending, seen = deque([(root, 0)]), 0
        while pending and seen < MAX_FOLDERS:
            (folder, depth), seen = pending.popleft(), seen + 1
            files, folders = _listing(folder)
            if kinds := kinds_in(folder, files, folders):
                # A name that is not UTF-8 must still make a key, and one of its own.
                name = os.fsencode(folder.relative_to(root).as_posix().replace("\\", "\\\\"))
                key = name.decode(errors="backslashreplace")
                entry = self._entries.get(key)
                if entry is None or entry.folder.path != folder:
                    entry = Entry(key, folder)
                entry.kinds = kinds
                yield key, entry
            if depth < MAX_DEPTH and "pyvenv.cfg" not in files:
                pending += [(folder / name, depth + 1) for name in sorted(folders - _SKIPPED)]
        self.is_cut_short = bool(pending)


def _listing(folder: Path) -> tuple[set[str], set[str]]:
    """The names of the plain files and folders that are not hidden."""
    files, folders = set(), set()
    try:
        with os.scandir(folder) as listing:
            for each in listing:
                if each.is_dir(follow_symlinks=False) and not each.name.startswith("."):
                    folders.add(each.name)
                elif each.is_file(follow_symlinks=False):
                    files.add(each.name)
    except OSError:  # It is gone, or closed to us: there is nothing to show in it.
        return set(), set()
    return files, folders
