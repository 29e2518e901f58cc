"""The parent's handle on one worker. `process.py` describes the messages that they exchange."""

import contextlib
import pickle
import time
from typing import Any

import cloudpickle

from paceline.base.errors import PacelineError, WorkerError
from paceline.base.processes.child import GoneError
from paceline.collection.workers import process
from paceline.collection.workers.placement import Placement


class WorkerTracebackError(Exception):
    """Holds the traceback of an exception in a worker, as that exception's cause."""


class WorkerHandle:
    """Starts the worker that owns the environments `envs`, and tracks its current command."""

    def __init__(self, number: int, envs: range, heartbeat_s: float, placement: Placement) -> None:
        self.envs = envs
        self.name = f"worker {number}"
        self.is_busy = False
        """Whether the worker has yet to answer the last command."""
        self.result: Any = None
        """Its answer to the last command, which is a `process.Failure` if `has_failed`."""
        self.has_failed = False
        self.steps = 0
        """How many steps it had taken for the current command at its last heartbeat."""
        self.last_heard_at = 0.0
        self.link = placement.start(self.name, heartbeat_s)

    def __str__(self) -> str:
        if len(self.envs) == 1:
            return f"{self.name} (environment {self.envs[0]})"
        return f"{self.name} (environments {self.envs[0]} to {self.envs[-1]})"

    def send_command(self, command: str, *arguments: Any) -> None:
        self.send(cloudpickle.dumps((command, *arguments)))

    def send(self, data: bytes) -> None:
        """Send a message that the worker will answer."""
        try:
            self.link.send(data)
        except GoneError as cause:
            raise self._death_error(cause) from None
        self.is_busy = True
        self.steps = 0
        self.last_heard_at = time.monotonic()

    def cancel(self) -> None:
        """Ask the worker to abandon its rollout. It still sends an answer."""
        with contextlib.suppress(GoneError):  # `read_messages` will say how it died.
            self.link.send(process.CANCEL)

    def read_messages(self) -> None:
        """Handle the messages that have arrived. Raises `WorkerError` if the worker died."""
        while self.is_busy:
            try:
                data = self.link.receive()
            except GoneError as cause:
                raise self._death_error(cause) from None
            if data is None:
                return
            kind, content = pickle.loads(data)
            self.last_heard_at = time.monotonic()
            if kind == process.HEARTBEAT:
                self.steps = content
            else:
                self.is_busy = False
                self.has_failed = kind == process.FAILED
                self.result = content

    def raise_if_failed(self) -> None:
        """Raise the exception that the last command raised in the worker, if there was one."""
        if self.is_busy or not self.has_failed:
            return
        failure: process.Failure = self.result
        if failure.pickled is None:
            raise WorkerError(f"An exception in {self}:\n{failure.traceback}")
        error = pickle.loads(failure.pickled)
        if isinstance(error, PacelineError):
            raise error
        raise error from WorkerTracebackError(f"in {self}\n{failure.traceback}")

    def _death_error(self, cause: GoneError) -> WorkerError:
        return WorkerError(f"Training stopped: {self} {cause}.")
