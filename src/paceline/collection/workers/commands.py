"""The child's side of the commands that a worker or a learner takes from a pipe.

The parent sends `(command, *arguments)`. The child answers each with `(DONE, result)` or
`(FAILED, failure)`, and may send `(HEARTBEAT, steps)` before that. The parent may send `CANCEL`
while a command runs. The child exits when the pipe closes.
"""

import contextlib
import pickle
import signal
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle

from paceline.base.errors import InputError
from paceline.base.processes.launch import ignore_signal
from paceline.base.processes.parent_watcher import ParentWatcher

DONE = "done"
FAILED = "failed"
HEARTBEAT = "heartbeat"
CANCEL = b"cancel"


class Failure(NamedTuple):
    """An exception that a command raised in the child."""

    pickled: bytes | None
    """The exception itself, or None if it does not survive pickling."""
    traceback: str


class Cancelled(BaseException):
    """The parent no longer wants this command's result, or is gone."""


def serve(connection: Any, watcher: ParentWatcher, run: Callable[..., Any]) -> None:
    """Answer each command with `run(command, *arguments)`, until the parent closes the pipe."""
    # A cluster's scheduler signals every process of a job, but the parent decides when we stop.
    ignore_signal(signal.SIGTERM)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            data = connection.recv_bytes()
            if data == CANCEL:  # The command that it refers to has already ended.
                continue
            with watcher.killed_at_once_on_stop():
                answer = _answer(run, data)
            connection.send_bytes(answer)


def _answer(run: Callable[..., Any], data: bytes) -> bytes:
    """Run a pickled command, and return the pickled answer."""
    try:
        result = run(*pickle.loads(data))
        try:
            return bytes(cloudpickle.dumps((DONE, result)))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"A worker cannot send its result back: {error}.") from None
    except Cancelled:
        return bytes(cloudpickle.dumps((DONE, None)))
    except Exception as error:
        return bytes(cloudpickle.dumps((FAILED, _failure(error))))


def _failure(error: Exception) -> Failure:
    text = "".join(traceback.format_exception(error))
    try:
        pickled = cloudpickle.dumps(error)
        pickle.loads(pickled)
    except Exception:  # Pickling can raise anything. The parent shows the traceback instead.
        return Failure(None, text)
    return Failure(pickled, text)
