"""`Stream`: the public face of recording."""

import contextlib
import errno
import os
import threading
import time
import warnings
from collections.abc import Mapping
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, NoReturn, Self

import msgspec

from paceline.base.errors import InputError
from paceline.base.files import write_atomically, writing
from paceline.base.paths import as_path
from paceline.runs.folder import RunFolder
from paceline.runs.frames.encoding import Encoder
from paceline.runs.frames.layout import FOLDER, HEAD, HEADER, MAX_RECORD_BYTES, Head, read_head
from paceline.runs.frames.writer import Writer
from paceline.runs.locks import sole_writer
from paceline.runs.status import Presence, uncaught_error
from paceline.settings.values import count, parse, real

_RETRY_S = 2.0
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
        folder.require_room()
        self._limit = min(MAX_RECORD_BYTES, max_bytes // 4 - HEADER.size)
        self._encoder, self._lock = Encoder(), threading.Lock()
        self._output = _Output(folder.path, folder.home / FOLDER, fps, max_bytes)
        # Unlike weakref's, this finaliser also runs at the end of a forked process.
        self._finalize = Finalize(self, self._output.close_unasked, exitpriority=0)

    def send(self, state: Mapping[str, Any]) -> None:
        """Append a frame: a dict of plain values and NumPy arrays. It is copied at once."""
        with self._lock:
            self._output.append(self._encoded(state, "state"))

    def send_static(self, layer: Mapping[str, Any]) -> None:
        """Set what lies beneath every frame from the next on, such as a road map."""
        with self._lock:
            self._output.static = self._encoded(layer, "layer")

    def mark_episode(self) -> None:
        """Have the next frame begin an episode."""
        self._output.is_episode_due = True

    def _encoded(self, state: Mapping[str, Any], name: str) -> bytes:
        if not self._finalize.still_active() and os.getpid() == self._output.pid:
            raise InputError("This Stream is closed.")
        data = self._encoder.encode(state, name)
        if len(data) > self._limit:
            raise InputError(
                f"{name} takes {len(data):,} bytes. The limit is {self._limit:,}: a quarter of "
                f"max_bytes, and at most {MAX_RECORD_BYTES:,}."
            )
        return data

    def close(self) -> None:
        """Mark the recording as finished. So does the end of the program."""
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
    """The recording's folder. While the disk refuses frames, they are dropped."""

    def __init__(self, shown: Path, folder: Path, fps: float, max_bytes: int) -> None:
        self._shown, self._folder, self._fps, self._max_bytes = shown, folder, fps, max_bytes
        self.static = b""
        self.is_episode_due = False
        self._presence = Presence(folder)
        self._writer: Writer | None = None
        self.pid, self._retry_at, self._has_warned = os.getpid(), 0.0, False
        try:
            self._open()
        except OSError as error:
            if _cause_of(error).errno not in _NO_ROOM:
                raise
            self._pause(error)

    def _open(self) -> Writer:
        refusal = (
            f"Another Stream is writing to {self._shown}. Give each its own folder: a function "
            "that makes an environment can take `env_index` for that."
        )
        with contextlib.ExitStack() as held, writing(self._shown):
            held.enter_context(sole_writer(self._folder / ".lock", refusal))
            if (self._folder / HEAD).exists():
                read_head(self._folder)  # Refuses a newer format.
            writer = Writer(self._folder, self._max_bytes)
            self._presence.begin()
            head = Head(self._fps, os.urandom(8).hex())
            write_atomically(self._folder / HEAD, msgspec.json.encode(head) + b"\n")
            self._held, self._writer = held.pop_all(), writer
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
            if self.is_episode_due:
                writer.mark_episode()
            self.is_episode_due, self._retry_at = False, 0.0
            writer.append(data)
        except FileNotFoundError:  # The folder was deleted. The next frame makes it again.
            self._writer = None
            self._held.close()
        except OSError as error:
            self._pause(error)

    def _pause(self, error: OSError) -> None:
        self._retry_at = time.monotonic() + _RETRY_S
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"Cannot write frames to {self._shown}: {_cause_of(error).strerror}. The "
                "simulation goes on, and its frames are dropped until they can be written again.",
                stacklevel=4,
            )

    def close_unasked(self) -> None:
        self.close(uncaught_error())

    def close(self, error: BaseException | None) -> None:
        if self._writer is not None and os.getpid() == self.pid:
            with self._held:
                try:
                    self._writer.close()
                except OSError as refusal:  # A network disk may report its faults this late.
                    self._pause(refusal)
                self._presence.end(error)


def _cause_of(error: OSError) -> OSError:
    return error.__cause__ if isinstance(error.__cause__, OSError) else error
