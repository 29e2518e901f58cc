"""Runs in a child process, and ends it when its parent dies, whatever the child is doing."""

import atexit
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from paceline.base.processes.table import end_descendants, kill_group

_PARENT_POLL_S = 1.0


class ParentWatcher:
    """Waits for the parent to die or to call `Child.ask_to_stop`. Both mean that we must stop.

    Either one makes `stop_reader` readable. The child then has `grace_s` seconds to exit, after
    which it is killed together with the processes that it started.
    """

    def __init__(self, stop_reader: Any, grace_s: float) -> None:
        self.must_stop = threading.Event()
        self._stop_reader = stop_reader
        self._grace_s = grace_s
        self._parent_pid = os.getppid()
        self._pid = os.getpid()
        self._cleanups: list[Callable[[], None]] = []
        threading.Thread(target=self._watch, name="paceline-parent-watcher", daemon=True).start()
        atexit.register(self._kill_leftovers)

    def interrupt_on_stop(self) -> None:
        """Raise `KeyboardInterrupt` in the main thread as soon as the child must stop."""

        def interrupt() -> None:
            self.must_stop.wait()
            signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt, daemon=True).start()

    def call_before_kill(self, cleanup: Callable[[], None]) -> None:
        """Run `cleanup` if the grace period runs out, since no `finally` block will run then."""
        self._cleanups.append(cleanup)

    @contextlib.contextmanager
    def killed_at_once_on_stop(self) -> Iterator[None]:
        """In this block, Linux kills the child's process group the moment that it must stop.

        That also ends a simulator that hangs while holding the GIL, when no thread of ours can run.
        """
        if sys.platform != "linux":
            yield
            return
        import fcntl

        pipe = self._stop_reader.fileno()
        flags = fcntl.fcntl(pipe, fcntl.F_GETFL)
        fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpid())  # A negative id names a process group.
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, flags | os.O_ASYNC)
        try:
            yield
        finally:
            fcntl.fcntl(pipe, fcntl.F_SETFL, flags)

    def _poll(self, seconds: float) -> bool:
        """Return whether the child must stop, after waiting up to `seconds` for that."""
        try:
            is_readable: bool = self._stop_reader.poll(seconds)
        except OSError:  # This is how Windows reports a closed pipe.
            return True
        # A fork of a dead parent may keep the pipe open, so check the parent's id too.
        return is_readable or os.getppid() != self._parent_pid

    def _watch(self) -> None:
        while not self._poll(_PARENT_POLL_S):
            pass
        self.must_stop.set()
        time.sleep(self._grace_s)
        try:
            for cleanup in self._cleanups:
                cleanup()
        finally:
            kill_group(os.getpid())
            os._exit(1)  # Windows has no process groups.

    def _kill_leftovers(self) -> None:
        """At a normal exit, kill the child's own children if the parent may not live to do so."""
        is_a_fork = os.getpid() != self._pid
        if not is_a_fork and self._poll(0):
            end_descendants(self._pid, force=True)
