"""`status.json`: whether the process that writes a folder is still running, or how it ended.

A reader on the writer's machine checks whether the writer's process exists. A reader elsewhere
can see only the file's modification time, so the writer touches the file regularly as a heartbeat.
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

from paceline.base.errors import EnvStoppedError, InputError, PacelineError, StorageError
from paceline.base.files import write_atomically
from paceline.base.formats import parse_versioned
from paceline.base.processes.table import start_time_of
from paceline.base.text import printable, read_text, shortened
from paceline.runs.locks import FolderClaim

FORMAT_VERSION = 1
FILE_NAME = "status.json"
HEARTBEAT_INTERVAL_S = 5.0
HEARTBEAT_TIMEOUT_S = 60.0
_MAX_BYTES = 64 * 1024
_MAX_CAUSE_LENGTH = 1000

State = Literal["running", "finished", "stopped", "failed", "dead"]
_USUAL_CAUSES = {
    "stopped": "It was interrupted by a signal.",
    "failed": "No cause was recorded.",
    "dead": "Its process was killed, or its machine went down.",
}


class Status(msgspec.Struct):
    state: State
    host: str = ""
    machine: str = ""
    """Two processes have the same value here if they can see each other's process ids."""
    pid: Annotated[int, msgspec.Meta(ge=0)] = 0
    started: float = 0.0
    """When the process started. This tells it from a later process that has the same id."""
    cause: str | None = None
    format_version: int = FORMAT_VERSION
    earlier: "Status | msgspec.UnsetType" = msgspec.UNSET
    """While a resumed run sets up, the status that holds again if its process vanishes."""

    def summary(self) -> dict[str, str | None]:
        """The state and its cause, as a report's JSON has them."""
        return {"state": self.state, "cause": self.cause or _USUAL_CAUSES.get(self.state)}

    def lines(self) -> list[str]:
        """What a report says about work that has not finished. Otherwise there is no line."""
        if self.state == "finished":
            return []
        if self.state == "running":
            return ["State: running. These are its figures so far."]
        return [f"State: {self.state}, so it did not finish. {self.summary()['cause']}"]


def cause_of(error: BaseException) -> str:
    """Describe an error in one line of plain text."""
    text = str(error) if isinstance(error, PacelineError) else f"{type(error).__name__}: {error}"
    return shortened(printable(" ".join(text.split())), _MAX_CAUSE_LENGTH)


def is_clean_exit(error: BaseException | None) -> bool:
    """Whether this is `sys.exit()` with no error code, which is a normal end for a program."""
    return isinstance(error, SystemExit) and error.code in (None, 0)


def uncaught_error() -> BaseException | None:
    """Return the exception that ended the script, if the script is exiting because of one."""
    is_exiting = not threading.main_thread().is_alive() and not hasattr(sys, "ps1")
    return getattr(sys, "last_value", None) if is_exiting else None


class Heartbeat:
    """Writes a folder's status, and touches the file regularly while the work goes on.

    With the folder's `claim`, it leaves alone another folder that has taken this one's place.
    """

    def __init__(self, folder: Path, claim: FolderClaim | None = None) -> None:
        self._path = folder / FILE_NAME
        self._claim = claim
        self.final_status: Status | None = None
        self._next_beat_at = 0.0

    def begin(self, earlier: Status | None = None) -> None:
        # This raises an error if another program's status.json is there, which must not be lost.
        StatusReader(self._path.parent).status()
        pid = os.getpid()
        status = Status(
            "running", socket.gethostname(), _machine_id(), pid, start_time_of(pid) or 0
        )
        status.earlier = earlier or msgspec.UNSET
        self.write(status)

    def beat(self) -> float:
        """Touch the file if that is due, and return the `perf_counter` time when it next is."""
        now = time.perf_counter()
        if now >= self._next_beat_at:
            self._next_beat_at = now + HEARTBEAT_INTERVAL_S
            # If the disk is at fault, the next write of the run's data reports it.
            with contextlib.suppress(OSError):
                self._require_own_folder()
                os.utime(self._path)
        return self._next_beat_at

    def end(self, error: BaseException | None = None) -> None:
        status = self.final_status = Status("finished", socket.gethostname())
        if isinstance(error, KeyboardInterrupt):
            status.state = "stopped"
        elif isinstance(error, EnvStoppedError):
            status.state = "stopped"
            status.cause = str(error)
        elif is_clean_exit(error):
            status.state = "stopped"
            status.cause = "sys.exit() was called before the run had ended."
        elif error is not None:
            status.state = "failed"
            status.cause = cause_of(error)
        # If the disk is full, saying so here would hide the result or the real error.
        with contextlib.suppress(StorageError):
            self.write(status)

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.end(error)

    def write(self, status: Status) -> None:
        self._require_own_folder()
        write_atomically(self._path, msgspec.json.encode(status) + b"\n")

    def _require_own_folder(self) -> None:
        if self._claim is not None:
            self._claim.require_in_place()


def known_state(folder: Path) -> State | None:
    """Return the folder's state, or None if its status file is damaged or someone else's."""
    try:
        return StatusReader(folder).status().state
    except InputError:
        return None


def is_running(folder: Path) -> bool:
    return known_state(folder) == "running"


class StatusReader:
    """Reads a folder's status, and reports a writer that has vanished as "dead".

    Keep one reader for a folder. From its second call on, it times the heartbeats with its own
    clock, so it does not matter if the writer's clock is wrong.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._last_mtime: float | None = None
        self._last_change_at = 0.0

    def status(self, last_write_at: float = 0.0) -> Status:
        """Return the status.

        Args:
            last_write_at: The modification time of another file of the same writer, which counts
                as a heartbeat too.
        """
        if not self._path.is_file():
            return Status("finished")
        text = read_text(self._path, _MAX_BYTES)
        status = parse_versioned(text, self._path, Status, FORMAT_VERSION)
        if status.state == "running" and not self._is_alive(status, last_write_at):
            if isinstance(status.earlier, Status) and status.earlier.state != "running":
                return status.earlier
            status.state = "dead"
        return status

    def _is_alive(self, status: Status, last_write_at: float) -> bool:
        if status.machine == _machine_id():
            started = start_time_of(status.pid)
            if started is None:
                return False
            if abs(started - status.started) < 2:
                return True
        mtime = max(last_write_at, self._path.stat().st_mtime)
        now = time.monotonic()
        if mtime != self._last_mtime:
            is_first_call = self._last_mtime is None
            age_s = max(0.0, time.time() - mtime) if is_first_call else 0.0
            self._last_mtime = mtime
            self._last_change_at = now - age_s
        return now - self._last_change_at < HEARTBEAT_TIMEOUT_S


@functools.cache
def _machine_id() -> str:
    """Return the host's name with the process namespace, since containers may share that name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else 0}"
