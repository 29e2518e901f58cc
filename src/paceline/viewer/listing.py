"""Keep the summaries of all entries up to date, in a bounded time for each request of the page.

With thousands of runs, one request cannot read them all. Those that are shown or running are read
every time, and the others take turns.
"""

import time
from collections.abc import Collection
from typing import Any

from paceline.viewer.entries import Entry

_FIRST_READING_S = 0.3
_REREADING_S = 0.05
_CHECKING_S = 0.05


def summaries(entries: list[Entry], shown_keys: Collection[str]) -> list[dict[str, Any]]:
    """Return each entry's summary. Its state is `unread` until it has had its first turn."""

    def is_urgent(entry: Entry) -> bool:
        return entry.key in shown_keys or entry.state == "running"

    def priority(entry: Entry) -> tuple[bool, bool, float, float]:
        return not is_urgent(entry), entry.state != "unread", entry.refreshed_at, -entry.modified_at

    has_unread = any(entry.state == "unread" for entry in entries)
    deadline = time.monotonic() + (_FIRST_READING_S if has_unread else _REREADING_S)
    for entry in sorted(entries, key=priority):
        if time.monotonic() > deadline and not is_urgent(entry):
            break
        with entry.lock:
            entry.refresh(deadline)
    if all(entry.state != "unread" for entry in entries):
        _check_files(entries, shown_keys)
    return [entry.summary() for entry in entries]


def _check_files(entries: list[Entry], shown_keys: Collection[str]) -> None:
    deadline = time.monotonic() + _CHECKING_S
    unchecked = [entry for entry in entries if entry.needs_check]
    for entry in sorted(unchecked, key=lambda entry: entry.key not in shown_keys):
        with entry.lock:
            entry.check_files(keep_curves=entry.key in shown_keys)
        if time.monotonic() > deadline:
            break
