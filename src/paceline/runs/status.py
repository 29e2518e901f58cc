"""`status.json`: whether the writer of a folder is still at work.

On the writer's own machine, its process tells. Elsewhere only the file's age does, so the writer
touches it as it goes.
"""

import contextlib
import functools
import os
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec

from paceline.base.errors import InputError, PacelineError, StorageError
from paceline.base.files import write_atomically
from paceline.base.formats import parse_versioned
from paceline.base.text import printable, read_text, shortened
from paceline.timing.processes import start_of

FORMAT_VERSION = 1
FILE_NAME = "status.json"
BEAT_S, SILENCE_S = 5.0, 60.0
_MAX_BYTES, _MAX_CAUSE = 64 * 1024, 1000

State = Literal["running", "finished", "stopped", "failed", "dead"]


class Status(msgspec.Struct):
    state: State
    host: str = ""
    machine: str = ""
    """Equal where process ids mean the same."""
    pid: Annotated[int, msgspec.Meta(ge=0)] = 0
    started: float = 0.0
    """When that process did, since ids are used again."""
    cause: str | None = None
    format_version: int = FORMAT_VERSION


def cause_of(error: BaseException) -> str:
    """In one line of plain text."""
    text = str(error) if isinstance(error, PacelineError) else f"{type(error).__name__}: {error}"
    return shortened(printable(" ".join(text.split())), _MAX_CAUSE)


def uncaught_error() -> BaseException | None:
    """While a script exits, the exception that ended it."""
    is_exiting = not threading.main_thread().is_alive() and not hasattr(sys, "ps1")
    return getattr(sys, "last_value", None) if is_exiting else None


class Presence:
    """The writer's side."""

    def __init__(self, folder: Path) -> None:
        self._path, self._due = folder / FILE_NAME, 0.0

    def begin(self) -> None:
        Watch(self._path.parent).status()  # Refuses a file of that name that is not ours.
        pid = os.getpid()
        self._write(Status("running", socket.gethostname(), _machine(), pid, start_of(pid) or 0))

    def beat(self) -> float:
        """Show a sign of life if one is due, and return the `perf_counter` time of the next."""
        if (now := time.perf_counter()) >= self._due:
            self._due = now + BEAT_S
            with contextlib.suppress(OSError):  # The writer's own files will report the fault.
                os.utime(self._path)
        return self._due

    def end(self, error: BaseException | None = None) -> None:
        # If the disk is full, saying so here would hide the result or the real error.
        with contextlib.suppress(StorageError):
            if error is None or (isinstance(error, SystemExit) and not error.code):
                self._write(Status("finished", socket.gethostname()))
            elif isinstance(error, KeyboardInterrupt):
                self._write(Status("stopped", socket.gethostname()))
            else:
                self._write(Status("failed", socket.gethostname(), cause=cause_of(error)))

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.end(error)

    def _write(self, status: Status) -> None:
        write_atomically(self._path, msgspec.json.encode(status) + b"\n")


def is_running(folder: Path) -> bool:
    try:
        return Watch(folder).status().state == "running"
    except InputError:  # The file is someone else's, so this is no run's folder.
        return False


class Watch:
    """The reader's side. Asked again and again, it does not depend on the writer's clock."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._sign: float | None = None
        self._signed_at = 0.0

    def status(self, written: float = 0.0) -> Status:
        """`written` is the modification time of any other file that shows life."""
        if not self._path.is_file():
            return Status("finished")
        text = read_text(self._path, _MAX_BYTES)
        status = parse_versioned(text, self._path, Status, FORMAT_VERSION)
        if status.state == "running" and not self._is_alive(status, written):
            status.state = "dead"
        return status

    def _is_alive(self, status: Status, written: float) -> bool:
        if status.machine == _machine():
            started = start_of(status.pid)
            if started is None or abs(started - status.started) < 2:
                return started is not None
        sign, now = max(written, self._path.stat().st_mtime), time.monotonic()
        if sign != self._sign:
            age = max(0.0, time.time() - sign) if self._sign is None else 0.0
            self._sign, self._signed_at = sign, now - age
        return now - self._signed_at < SILENCE_S


@functools.cache
def _machine() -> str:
    """With the process namespace, since containers may share their host's name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else 0}"
