"""The parent's end of one worker."""

import contextlib
import pickle
import time
from typing import Any

import cloudpickle

from paceline.base.errors import PacelineError, WorkerError
from paceline.ppo.workers import process
from paceline.ppo.workers.child import GoneError
from paceline.ppo.workers.placement import Placement


class WorkerTracebackError(Exception):
    """Holds the traceback of an exception in a worker, as that exception's cause."""


class Worker:
    def __init__(self, number: int, envs: range, heartbeat_s: float, placement: Placement) -> None:
        self.envs = envs
        self.name = f"worker {number}"
        self.is_busy = False
        self.result: Any = None
        self.has_failed = False
        self.steps = 0
        self.heard_at = 0.0
        self.link = placement.start(self.name, heartbeat_s)

    def __str__(self) -> str:
        first, last = self.envs[0], self.envs[-1]
        which = f"environment {first}" if first == last else f"environments {first} to {last}"
        return f"{self.name} ({which})"

    def command(self, *message: Any) -> None:
        try:
            self.link.send(cloudpickle.dumps(message))
        except GoneError as cause:
            raise self._died(cause) from None
        self.is_busy, self.steps, self.heard_at = True, 0, time.monotonic()

    def cancel(self) -> None:
        with contextlib.suppress(GoneError):  # Reading its answer will say how it died.
            self.link.send(process.CANCEL)

    def read(self) -> None:
        """Take the messages that have arrived. Raises if the worker died."""
        while self.is_busy:
            try:
                data = self.link.receive()
            except GoneError as cause:
                raise self._died(cause) from None
            if data is None:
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

    def _died(self, cause: GoneError) -> WorkerError:
        return WorkerError(f"Training stopped: {self} {cause}.")
