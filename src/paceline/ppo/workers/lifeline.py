"""End a worker when its parent is gone, whatever its environment is doing."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

_GRACE_S = 2.0


def end_group(worker: int) -> None:
    """Kill whatever is left of a worker and the processes that it started."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):  # Nothing is left.
            os.killpg(worker, signal.SIGKILL)


class Lifeline:
    """The reading end of a pipe that the parent holds open and never writes to."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        if sys.platform != "win32":
            os.setpgid(0, 0)  # A group of its own, so that its simulators can be ended with it.
        threading.Thread(
            target=self._watch, args=(os.getppid(),), name="paceline-lifeline", daemon=True
        ).start()

    def _watch(self, parent: int) -> None:
        # A process that the parent forked may keep the pipe open, so look at the parent's id too.
        with contextlib.suppress(OSError):  # Windows reports a closed pipe so.
            while not self._connection.poll(1.0) and os.getppid() == parent:
                pass
        time.sleep(_GRACE_S)  # An idle worker closes its environments and exits by itself.
        end_group(os.getpid())
        os._exit(1)

    @contextlib.contextmanager
    def guarding(self) -> Iterator[None]:
        """For a simulator that hangs holding the GIL, where the thread cannot run.

        Linux can send a signal to the whole group when the pipe closes.
        """
        if sys.platform != "linux":
            yield
            return
        import fcntl

        pipe = self._connection.fileno()
        flags = fcntl.fcntl(pipe, fcntl.F_GETFL)
        fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, flags | os.O_ASYNC)
        try:
            yield
        finally:
            fcntl.fcntl(pipe, fcntl.F_SETFL, flags)
