"""A clean Python process at the end of a pipe, which never outlives its parent."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from typing import Any

from loky.backend import get_context

from paceline.ppo.workers.lifeline import end_group
from paceline.timing.processes import end_descendants


class GoneError(Exception):
    """The process has ended. The message says how, as in `was killed by signal 9`."""


class Child:
    """Runs `target(connection, lifeline, *arguments)`."""

    def __init__(self, target: Callable[..., Any], *arguments: Any) -> None:
        # loky starts a clean interpreter without running the user's script again.
        context = get_context("loky")
        self.connection, theirs = context.Pipe()
        watched, self._lifeline = context.Pipe(duplex=False)
        self._process = context.Process(target=target, args=(theirs, watched, *arguments))
        self._process.start()
        theirs.close()
        watched.close()

    def send(self, data: bytes) -> None:
        try:
            self.connection.send_bytes(data)
        except OSError:
            raise self._gone() from None

    def receive(self) -> bytes | None:
        """The next message, if one has arrived."""
        # A simulator that it started may hold the pipe open after its death.
        was_alive = self._process.is_alive()
        try:
            data: bytes | None = self.connection.recv_bytes() if self.connection.poll() else None
        except (EOFError, OSError):
            raise self._gone() from None
        if data is None and not was_alive:
            raise self._gone()
        return data

    def _gone(self) -> GoneError:
        self._process.join(1)
        code = self._process.exitcode
        if code is None or code >= 0:
            return GoneError("closed its pipe" if code is None else f"exited with code {code}")
        cause = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        return GoneError(cause + ", perhaps for lack of memory" * (-code == 9))

    def ask_to_close(self) -> None:
        """Closing the pipe is the request, and frees a worker that is blocked writing to it."""
        self.connection.close()

    def terminate(self) -> None:
        self._process.terminate()

    def end(self, deadline: float) -> None:
        """Wait for it to exit, and at the deadline kill it with all that it started."""
        self._process.join(max(0.0, deadline - time.monotonic()))
        if self._process.is_alive():
            end_descendants(self._process.pid, force=True)
            with contextlib.suppress(ProcessLookupError):  # It exited just now.
                os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._process.join()
        end_group(self._process.pid)
        self._lifeline.close()
