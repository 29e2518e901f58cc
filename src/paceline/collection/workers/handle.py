"""The parent's handle on a worker or a learner. `commands.py` describes their messages."""

import contextlib
import pickle
import time
from collections.abc import Sequence
from typing import Any

import cloudpickle

from paceline.base.errors import PacelineError, WorkerError
from paceline.base.processes.child import GoneError
from paceline.collection.workers import commands
from paceline.collection.workers.placement import Link, Placement

# How long a child has to close its environments. A busy one gets less, as it may be hung.
_IDLE_CLOSE_TIMEOUT_S = 10.0
_BUSY_CLOSE_TIMEOUT_S = 2.0


class WorkerTracebackError(Exception):
    """Holds the traceback of an exception in a worker, as that exception's cause."""


class CommandHandle:
    """Tracks the current command of a child, which messages call by its `description`."""

    def __init__(self, description: str, link: Link) -> None:
        self.link = link
        self._description = description
        self.is_busy = False
        """Whether the worker has yet to answer the last command."""
        self.result: Any = None
        """Its answer to the last command, which is a `commands.Failure` if `has_failed`."""
        self.has_failed = False
        self.steps = 0
        """How many steps it had taken for the current command at its last heartbeat."""
        self.last_heard_at = 0.0

    def __str__(self) -> str:
        return self._description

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
            self.link.send(commands.CANCEL)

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
            if kind == commands.HEARTBEAT:
                self.steps = content
            else:
                self.is_busy = False
                self.has_failed = kind == commands.FAILED
                self.result = content

    def raise_if_failed(self) -> None:
        """Raise the exception that the last command raised in the worker, if there was one."""
        if self.is_busy or not self.has_failed:
            return
        failure: commands.Failure = self.result
        if failure.pickled is None:
            raise WorkerError(f"An exception in {self}:\n{failure.traceback}")
        error = pickle.loads(failure.pickled)
        if isinstance(error, PacelineError):
            raise error
        raise error from WorkerTracebackError(f"in {self}\n{failure.traceback}")

    def _death_error(self, cause: GoneError) -> WorkerError:
        return WorkerError(f"Training stopped: {self} {cause}.")


def end_all(handles: Sequence[CommandHandle], placement: Placement) -> None:
    now = time.monotonic()
    with contextlib.closing(placement):
        for handle in handles:
            handle.link.close_pipe()
        for handle in handles:
            timeout = _BUSY_CLOSE_TIMEOUT_S if handle.is_busy else _IDLE_CLOSE_TIMEOUT_S
            handle.link.end(now + timeout)
