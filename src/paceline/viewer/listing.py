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
    urgent = {entry for entry in entries if entry.key in shown_keys or entry.state == "running"}
    has_unread = any(entry.state == "unread" for entry in entries)
    seconds = _FIRST_READING_S if has_unread else _REREADING_S
    deadline = time.monotonic() + seconds
    for entry in urgent:
        with entry.lock:
            entry.refresh(deadline)
    deadline = time.monotonic() + seconds
    for entry in sorted(set(entries) - urgent, key=_place_in_line):
        if time.monotonic() > deadline:
            break
        with entry.lock:
            entry.refresh(deadline)
    if all(entry.state != "unread" for entry in entries):
        _check_files(entries, shown_keys)
    by_key = {entry.key: entry.summary() for entry in entries}
    return [_with_damage_of_runs(each, by_key) for each in by_key.values()]


def _place_in_line(entry: Entry) -> tuple[bool, float, float]:
    """Unread entries come first, and among those the newest. Others go by their last turn."""
    return entry.state != "unread", entry.refreshed_at, -entry.modified_at


def _with_damage_of_runs(summary: dict[str, Any], by_key: dict[str, Any]) -> dict[str, Any]:
    """A suite reads only parts of its runs' files, so its runs may know of more damage."""
    if "groups" not in summary or summary["state"] in ("running", "damaged"):
        return summary
    runs = (by_key.get(key, {}) for group in summary["groups"] for key in group["keys"])
    damaged = next((run for run in runs if run.get("state") == "damaged"), None)
    if damaged is None:
        return summary
    causes = filter(None, [summary["cause"], damaged["cause"]])
    return summary | {"state": "damaged", "cause": "\n".join(causes)}


def _check_files(entries: list[Entry], shown_keys: Collection[str]) -> None:
    deadline = time.monotonic() + _CHECKING_S
    unchecked = [entry for entry in entries if entry.needs_check]
    for entry in sorted(unchecked, key=lambda entry: entry.key not in shown_keys):
        with entry.lock:
            entry.check_files(keep_curves=entry.key in shown_keys)
        if time.monotonic() > deadline:
            break
