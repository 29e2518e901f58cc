"""What runs in a worker: a `LocalCollector` that takes commands from a pipe.

The parent sends `(command, *arguments)`. The worker answers each with `(DONE, result)` or
`(FAILED, failure)`, and may send `(ALIVE, steps)` before that. It exits when the pipe closes.
"""

import contextlib
import pickle
import signal
import traceback
from typing import Any, NamedTuple

import cloudpickle

from paceline.base.errors import InputError
from paceline.envs.batch import open_batch
from paceline.ppo.collector import LocalCollector
from paceline.ppo.compute import IN_A_WORKER
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Order
from paceline.ppo.workers.lifeline import Lifeline
from paceline.ppo.workers.registry import unpack_registrations
from paceline.timing.recorder import Recorder

DONE, FAILED, ALIVE = "done", "failed", "alive"
CANCEL = b"cancel"


class Failure(NamedTuple):
    pickled: bytes | None
    """The exception, if it survives pickling."""
    traceback: str


class _Cancelled(BaseException):
    """The parent no longer wants this rollout, or is gone."""


def serve(connection: Any, lifeline_end: Any, name: str, heartbeat_s: float) -> None:
    # A scheduler signals every process of a job. The parent decides what follows.
    # A handler that does nothing, unlike SIG_IGN, is not passed on to a simulator's processes.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    worker = _Worker(connection, name, heartbeat_s)
    lifeline = Lifeline(lifeline_end)
    with contextlib.closing(worker), contextlib.suppress(EOFError, ConnectionError):
        while True:
            if (data := connection.recv_bytes()) != CANCEL:
                with lifeline.guarding():
                    answer = worker.answer(data)
                connection.send_bytes(answer)


class _Worker:
    def __init__(self, connection: Any, name: str, heartbeat_s: float) -> None:
        self._connection, self._name, self._heartbeat_s = connection, name, heartbeat_s
        self._recorder = Recorder()
        self._collector: LocalCollector | None = None
        self._idle_since = self._recorder.clock()

    def answer(self, data: bytes) -> bytes:
        try:
            command, *arguments = pickle.loads(data)
            with self._recorder.running():
                result = getattr(self, f"_{command}")(*arguments)
            try:
                return bytes(cloudpickle.dumps((DONE, result)))
            except (pickle.PicklingError, TypeError) as error:
                raise InputError(f"A worker cannot send its result back: {error}.") from None
        except _Cancelled:
            return bytes(cloudpickle.dumps((DONE, None)))
        except Exception as error:
            return bytes(cloudpickle.dumps((FAILED, _failure(error))))

    @property
    def collector(self) -> LocalCollector:
        assert self._collector is not None
        return self._collector

    def _open(self, source: bytes, registrations: dict[str, bytes], envs: range) -> Any:
        unpack_registrations(registrations)
        try:
            arrived = pickle.loads(source)
        except ModuleNotFoundError as error:
            raise InputError(
                f"A worker cannot import what the environment is made of: {error}. "
                "Put that module on sys.path, or name it as file.py:function."
            ) from None
        batch = open_batch(arrived, envs, allow_vector=False)
        self._collector = LocalCollector(batch, envs.start)
        self._recorder.charge("setup")
        return batch.info

    def _load(self, policy: Policy) -> None:
        self.collector.load_actor(policy, IN_A_WORKER)
        self._recorder.charge("setup")

    def _start(self, *arguments: Any) -> None:
        self.collector.start(*arguments)
        self._recorder.charge("setup")

    def _collect(self, order: Order) -> Any:
        recorder = self._recorder
        if order.follows_on:
            recorder.lane.phase("wait").add(recorder.charged_until - self._idle_since)
        else:
            recorder.meter.start()
        self.collector.request(order)
        rollout = self.collector.receive(recorder, self._pulse)
        recorder.measure()
        recorder.charge("other")
        self._idle_since = recorder.charged_until
        return rollout, recorder.take(self._name)

    def _pulse(self, steps: int) -> float:
        if steps:
            if self._connection.poll():
                raise _Cancelled
            self._connection.send_bytes(pickle.dumps((ALIVE, steps)))
        return self._recorder.clock() + self._heartbeat_s

    def _call(self, *arguments: Any) -> Any:
        return self.collector.call(*arguments)

    def close(self) -> None:
        if self._collector is not None:
            self._collector.close()


def _failure(error: Exception) -> Failure:
    text = "".join(traceback.format_exception(error))
    try:
        pickled = cloudpickle.dumps(error)
        pickle.loads(pickled)
    except Exception:  # The text still says everything.
        return Failure(None, text)
    return Failure(pickled, text)
