"""`Stream`, the public class that records a simulation."""

import contextlib
import errno
import math
import os
import threading
import time
from collections.abc import Mapping
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, NoReturn, Self

import msgspec

from paceline.base.errors import InputError
from paceline.base.files import reporting_write_errors, write_atomically
from paceline.base.paths import as_path
from paceline.base.warnings import warn
from paceline.runs.folder import RunFolder
from paceline.runs.frames.encoding import Encoder
from paceline.runs.frames.layout import (
    FOLDER,
    HEADER,
    INFO_FILE,
    MAX_RECORD_BYTES,
    RecordingInfo,
    read_info,
)
from paceline.runs.frames.writer import Writer
from paceline.runs.locks import FolderLostError, sole_writer
from paceline.runs.status import Heartbeat, is_clean_exit, uncaught_error
from paceline.settings.values import count, parse, real

_RETRY_S = 2.0
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_only_folder: Path | None = None


def discard_streams_outside(folder: Path) -> None:
    """From now on in this process, a `Stream` to any other folder writes nothing."""
    global _only_folder
    _only_folder = folder.absolute()


class Stream:
    """Record a simulation, for `paceline watch` to show live or later.

        with Stream("runs/my-sim") as stream:
            stream.send({"cars": [{"x": 1.0, "y": 2.0, "heading": 0.1}], "reward": 0.5})

    Args:
        path: The folder to write. A recording that is there already is continued.
        fps: The frames in a second of replay.
        max_bytes: The size cap, past which the oldest frames are deleted.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, fps: float = 30, max_bytes: int = 10**9
    ) -> None:
        folder = RunFolder(as_path(path, "path"))
        fps = parse("fps", real(0.001, 1e6), fps)
        max_bytes = parse("max_bytes", count(10_000), max_bytes)
        folder.require_no_file_in_the_way()
        self._max_record_bytes = min(MAX_RECORD_BYTES, max_bytes // 4 - HEADER.size)
        self._encoder = Encoder()
        self._lock = threading.Lock()
        is_discarded = _only_folder not in (None, folder.home)
        self._output = _Output(folder.path, folder.home / FOLDER, fps, max_bytes, is_discarded)
        # Unlike `weakref.finalize`, this also runs at the end of a forked process.
        self._finalize = Finalize(self, self._output.close_at_exit, exitpriority=0)

    def send(self, state: Mapping[str, Any]) -> None:
        """Append a frame: a dict of plain values and NumPy arrays. It is copied at once."""
        with self._lock:
            self._output.append(self._encode(state, "state"))

    def send_static(self, layer: Mapping[str, Any]) -> None:
        """Set the background of every frame from the next one on, such as a road map."""
        with self._lock:
            self._output.static = self._encode(layer, "layer")

    def mark_episode(self) -> None:
        """Start a new episode with the next frame."""
        self._output.starts_episode = True

    def _encode(self, state: Mapping[str, Any], name: str) -> bytes:
        if not self._finalize.still_active() and os.getpid() == self._output.pid:
            raise InputError("This Stream is closed.")
        data = self._encoder.encode(state, name)
        if len(data) > self._max_record_bytes:
            raise InputError(
                f"{name} takes {len(data):,} bytes. The limit is {self._max_record_bytes:,}: "
                f"a quarter of max_bytes, and at most {MAX_RECORD_BYTES:,}."
            )
        return data

    def close(self) -> None:
        """Mark the recording as finished. The end of the program does that too."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._lock:
            if self._finalize.still_active():
                self._finalize.cancel()
                self._output.close(error)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Stream cannot be copied or sent to another process")


class _Output:
    """Writes to the recording's folder, and drops frames for as long as writing fails."""

    def __init__(
        self, user_path: Path, folder: Path, fps: float, max_bytes: int, is_discarded: bool
    ) -> None:
        self._user_path = user_path
        self._folder = folder
        self._fps = fps
        self._max_bytes = max_bytes
        self.static = b""
        self.starts_episode = False
        self._writer: Writer | None = None
        self.pid = os.getpid()
        self._retry_at = 0.0
        self._has_warned = False
        if is_discarded:
            self._retry_at = math.inf
            return
        try:
            self._open()
        except OSError as error:
            if _system_error(error).errno not in _DISK_FULL_ERRNOS:
                raise
            self._pause_writing(error)

    def _open(self) -> Writer:
        busy_message = (
            f"Another Stream is writing to {self._user_path}. Give each its own folder: a function "
            "that makes an environment can take `env_index` for that."
        )
        with contextlib.ExitStack() as folder_lock, reporting_write_errors(self._user_path):
            claim = folder_lock.enter_context(sole_writer(self._folder / ".lock", busy_message))
            if (self._folder / INFO_FILE).exists():
                read_info(self._folder)  # This raises an error if the format is a newer one.
            writer = Writer(self._folder, self._max_bytes, claim)
            self._heartbeat = Heartbeat(self._folder, claim)
            self._heartbeat.begin()
            info = RecordingInfo(self._fps, os.urandom(8).hex())
            write_atomically(self._folder / INFO_FILE, msgspec.json.encode(info) + b"\n")
            self._folder_lock = folder_lock.pop_all()
            self._writer = writer
        return writer

    def append(self, data: bytes) -> None:
        if os.getpid() != self.pid:
            raise InputError("This Stream belongs to the parent process. Open one in each process.")
        if self._retry_at and time.monotonic() < self._retry_at:
            return
        try:
            writer = self._writer or self._open()
            if self.static is not writer.layer:
                writer.set_static(self.static)
            if self.starts_episode:
                writer.mark_episode()
            self.starts_episode = False
            self._retry_at = 0.0
            writer.append(data)
        except (FileNotFoundError, FolderLostError):  # The next frame makes the folder again.
            self._writer = None
            self._folder_lock.close()
        except OSError as error:
            self._pause_writing(error)

    def _pause_writing(self, error: OSError) -> None:
        self._retry_at = time.monotonic() + _RETRY_S
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"Cannot write frames to {self._user_path}: {_system_error(error).strerror}. The "
                "simulation goes on, and its frames are dropped until they can be written again."
            )

    def close_at_exit(self) -> None:
        self.close(uncaught_error())

    def close(self, error: BaseException | None) -> None:
        if self._writer is not None and os.getpid() == self.pid:
            with self._folder_lock:
                try:
                    self._writer.close()
                except OSError as close_error:  # A network disk may report its faults this late.
                    self._pause_writing(close_error)
                self._heartbeat.end(None if is_clean_exit(error) else error)


def _system_error(error: OSError) -> OSError:
    """Return the operating system's error, which `reporting_write_errors` wraps in one of ours."""
    return error.__cause__ if isinstance(error.__cause__, OSError) else error
