"""The parent's end of one worker."""

import contextlib
import pickle
import signal
import time
from typing import Any

import psutil
from loky.backend import get_context

from paceline.base.errors import PacelineError, WorkerError
from paceline.ppo.workers import process
from paceline.ppo.workers.lifeline import end_group


class WorkerTracebackError(Exception):
    """Holds the traceback of an exception in a worker, as that exception's cause."""


class Worker:
    def __init__(self, number: int, envs: range, heartbeat_s: float) -> None:
        self.envs = envs
        self.name = f"worker {number}"
        self.is_busy = False
        self.result: Any = None
        self.has_failed = False
        self.steps = 0
        self.heard_at = 0.0
        # loky starts a clean interpreter without running the user's script again.
        context = get_context("loky")
        self.connection, theirs = context.Pipe()
        watched, self._lifeline = context.Pipe(duplex=False)
        self._process = context.Process(
            target=process.serve, args=(theirs, watched, self.name, heartbeat_s)
        )
        self._process.start()
        theirs.close()
        watched.close()

    def __str__(self) -> str:
        first, last = self.envs[0], self.envs[-1]
        which = f"environment {first}" if first == last else f"environments {first} to {last}"
        return f"{self.name} ({which})"

    def command(self, *message: Any) -> None:
        try:
            process.send(self.connection, message)
        except OSError:
            raise self._died() from None
        self.is_busy, self.steps, self.heard_at = True, 0, time.monotonic()

    def cancel(self) -> None:
        with contextlib.suppress(OSError):  # Reading its answer will say how it died.
            self.connection.send_bytes(process.CANCEL)

    def read(self) -> None:
        """Take the messages that have arrived. Raises if the worker died."""
        # A simulator that it started may hold the pipe open after its death.
        was_alive = self._process.is_alive()
        while self.is_busy:
            try:
                data = self.connection.recv_bytes() if self.connection.poll() else None
            except (EOFError, OSError):
                raise self._died() from None
            if data is None:
                if not was_alive:
                    raise self._died()
                return
            kind, content = pickle.loads(data)
            self.heard_at = time.monotonic()
            if kind == process.ALIVE:
                self.steps = content
                continue
            self.is_busy, self.has_failed, self.result = False, kind == process.FAILED, content

    def raise_if_failed(self) -> None:
        if self.is_busy or not self.has_failed:
            return
        failure: process.Failure = self.result
        if failure.pickled is None:
            raise WorkerError(f"An exception in {self}:\n{failure.traceback}")
        error = pickle.loads(failure.pickled)
        if isinstance(error, PacelineError):
            raise error
        raise error from WorkerTracebackError(f"in {self}\n{failure.traceback}")

    def _died(self) -> WorkerError:
        self._process.join(1)
        code = self._process.exitcode
        if code is None or code >= 0:
            cause = "closed its pipe" if code is None else f"exited with code {code}"
        else:
            cause = f"was killed by signal {-code} ({signal.strsignal(-code)})"
            cause += ", perhaps for lack of memory" * (-code == 9)
        return WorkerError(f"Training stopped: {self} {cause}.")

    def ask_to_close(self) -> None:
        """Closing the pipe is the request, and frees a worker that is blocked writing to it."""
        self.connection.close()

    def end(self, deadline: float) -> None:
        """Wait for the worker to exit, and at the deadline kill it with all that it started."""
        self._process.join(max(0.0, deadline - time.monotonic()))
        if self._process.is_alive():
            with contextlib.suppress(psutil.NoSuchProcess):  # It exited just now.
                worker = psutil.Process(self._process.pid)
                for each in [*worker.children(recursive=True), worker]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        each.kill()
            self._process.join()
        end_group(self._process.pid)
        self._lifeline.close()
