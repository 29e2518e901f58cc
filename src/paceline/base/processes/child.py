"""The parent's handle on a child process: start it, exchange messages with it, and stop it."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

from paceline.base.processes.launch import ChildSpec, launch
from paceline.base.processes.table import (
    end_descendants,
    kill_group,
    start_time_of,
    wait_for_exits,
)

_SIGKILL = 9  # The `signal` module has no such name on Windows.
_EXIT_POLL_S = 0.1


class GoneError(Exception):
    """The child has ended. The message says how, as in `was killed by signal 9`."""


class Child:
    """Runs `target(connection, watcher, *arguments)` in a new Python interpreter.

    `connection` is the child's end of a two-way pipe, and `watcher` is its `ParentWatcher`.
    The child does not run the user's script again, so that script needs no `__main__` guard.
    It ignores Ctrl-C, and it ends when its parent does, as do the processes that it started.

    Args:
        grace_s: How long the child has to exit after its parent's death or `ask_to_stop`.
        detached: Run the child like a program of its own: in its own session, with its output
            discarded, and without the folder of the user's script on `sys.path`.
        stderr: An existing file that receives a detached child's standard error.
    """

    def __init__(
        self,
        target: Callable[..., Any],
        *arguments: Any,
        grace_s: float = 2.0,
        detached: bool = False,
        stderr: Path | None = None,
    ) -> None:
        spec = ChildSpec(target, arguments, grace_s, detached, stderr)
        self._process, self.connection, self._stop_writer = launch(spec)
        if detached:
            # At exit, multiprocessing runs its finalisers and then waits for every child.
            Finalize(self, _ask_to_stop, (self._stop_writer,), exitpriority=0)

    @property
    def exit_code(self) -> int | None:
        """None while the child runs, and minus the signal's number if a signal killed it."""
        code: int | None = self._process.exitcode
        return code

    def send(self, data: bytes) -> None:
        """Send a message. Raises `GoneError` if the child has ended."""
        try:
            self.connection.send_bytes(data)
        except OSError:
            raise self._gone_error() from None

    def receive(self) -> bytes | None:
        """Return the next message, or None if none has arrived yet.

        Raises `GoneError` once the child has ended and all its messages have been read.
        """
        # The pipe alone cannot tell: a process that the child started may still hold it open.
        had_exited = self.exit_code is not None
        try:
            data: bytes | None = self.connection.recv_bytes() if self.connection.poll() else None
        except (EOFError, OSError):
            raise self._gone_error() from None
        if data is None and had_exited:
            raise self._gone_error()
        return data

    def last_message(self) -> bytes | None:
        """Read all the messages that have arrived, and return the last. The child may be gone."""
        last = None
        with contextlib.suppress(GoneError):
            for message in iter(self.receive, None):
                last = message
        return last

    def _gone_error(self) -> GoneError:
        self.wait(time.monotonic() + 1)
        code = self.exit_code
        return GoneError("closed its pipe" if code is None else describe_exit(code))

    def close_pipe(self) -> None:
        """Close the pipe, which ends a child that reads from it or is blocked writing to it."""
        self.connection.close()

    def ask_to_stop(self) -> None:
        """Have the child's `ParentWatcher` act as if the parent had died. The pipe stays open."""
        if self.exit_code is None:
            _ask_to_stop(self._stop_writer)

    def terminate(self) -> None:
        """Send SIGTERM."""
        self._process.terminate()

    def wait(self, deadline: float) -> bool:
        """Wait until the child exits or `time.monotonic()` is `deadline`. Return whether it did."""
        while self.exit_code is None:
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                return False
            # `join` misses the exit if a process that the child started has inherited its files.
            self._process.join(min(remaining, _EXIT_POLL_S))
            if self.exit_code is None and start_time_of(self._process.pid) is None:
                # It has exited just now, or this program ignores SIGCHLD and gets no exit codes.
                self._process.join(_EXIT_POLL_S)
                break
        return True

    def end(self, deadline: float) -> None:
        """Wait for the child until `deadline`, then kill what is left of it and its children."""
        pid = self._process.pid
        if not self.wait(deadline):
            descendants = end_descendants(pid, force=True)
            with contextlib.suppress(ProcessLookupError):  # It has just exited.
                os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._process.join()
            wait_for_exits(descendants)
        kill_group(pid)
        self._stop_writer.close()
        self.connection.close()


def describe_exit(code: int) -> str:
    """Say how a process ended, as a clause. A negative code is that of a signal."""
    if code >= 0:
        return f"exited with code {code}"
    cause = f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"{cause}, perhaps for lack of memory" if -code == _SIGKILL else cause


def _ask_to_stop(stop_writer: Any) -> None:
    # Closing the pipe would not do, because a fork of this process may hold it open too.
    with contextlib.suppress(OSError):  # The child has just exited, or `end` has run.
        stop_writer.send_bytes(b"stop")
