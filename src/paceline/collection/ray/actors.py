"""Run workers on a Ray cluster.

Each Ray actor starts an ordinary worker as a child on its node, and relays the worker's messages.
That way the environments run in a main thread, a crash can be told apart from a lost node, and a
hung simulator is killed just as it is on one machine.
"""

import contextlib
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError, NodeLostError, PacelineError, WorkerError
from paceline.base.processes.child import GoneError
from paceline.collection.ray.cluster import Resources, capacity_for, connected
from paceline.collection.ray.shipment import CodeBundle
from paceline.collection.workers.placement import LocalPlacement

_FREE_CPUS_TIMEOUT_S = 15.0
_START_TIMEOUT_S = 120.0
_CLOSE_MARGIN_S = 5.0  # Ray gets this long to deliver a call to `close` and its answer.


class RayPlacement:
    """A `Placement` for `n_workers` workers, each of which takes one CPU of the cluster."""

    def __init__(self, address: str, n_workers: int) -> None:
        with contextlib.ExitStack() as stack:
            self._ray = stack.enter_context(connected(address, n_workers))
            self._shipment = self._ray.put(CodeBundle.pack())
            _wait_for_free_cpus(self._ray, n_workers)
            self._connection = stack.pop_all()

    def start(self, name: str, heartbeat_s: float) -> "_RayLink":
        relay = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(_Relay).remote()
        start_call = relay.start.remote(self._shipment, name, heartbeat_s)
        return _RayLink(self._ray, relay, start_call)

    def wait(self, links: Sequence["_RayLink"], seconds: float) -> None:
        self._ray.wait([link.pending_listen_call() for link in links], timeout=seconds)

    def close(self) -> None:
        self._connection.close()


def _wait_for_free_cpus(ray: Any, n_workers: int) -> None:
    """Raise `InputError` if the cluster is too small, or if it stays too busy."""
    deadline = time.monotonic() + _FREE_CPUS_TIMEOUT_S
    problem = f"workers={n_workers} needs {Resources(n_workers)}, but the Ray cluster has"
    while True:
        free = int(ray.available_resources().get("CPU", 0))
        if free >= n_workers:
            return
        total = capacity_for(ray, Resources(1))
        if total < n_workers:
            raise InputError(f"{problem} {total}.")
        if time.monotonic() > deadline:
            raise InputError(f"{problem} only {free} of its {total} free.")
        time.sleep(0.2)


class _Relay:
    """The Ray actor. It runs on a node, as the parent of one worker."""

    def start(self, shipment: CodeBundle, name: str, heartbeat_s: float) -> None:
        self._heartbeat_s = heartbeat_s
        self._placement = LocalPlacement()
        self._scratch = tempfile.TemporaryDirectory(prefix="paceline-")
        with shipment.unpacked(Path(self._scratch.name)):
            self._child = self._placement.start(name, heartbeat_s)

    def send(self, data: bytes) -> None:
        with contextlib.suppress(GoneError):  # `listen` will say how the worker died.
            self._child.send(data)

    def listen(self) -> list[bytes] | str:
        """Wait up to one heartbeat, and return the worker's messages or else how it died."""
        self._placement.wait([self._child], self._heartbeat_s)
        messages: list[bytes] = []
        try:
            for message in iter(self._child.receive, None):
                messages.append(message)
        except GoneError as error:
            return messages or str(error)  # After any last messages, the next call reports it.
        return messages

    def close(self, timeout_s: float) -> None:
        self._child.close_pipe()
        self._child.end(time.monotonic() + timeout_s)
        self._scratch.cleanup()


class _RayLink:
    """The driver's `Link` to one `_Relay`. A "call" is Ray's reference to a method's result."""

    def __init__(self, ray: Any, relay: Any, start_call: Any) -> None:
        self._ray = ray
        self._relay = relay
        self._start_call = start_call
        self._start_deadline = time.monotonic() + _START_TIMEOUT_S
        self._listen_call: Any = None
        self._messages: deque[bytes] = deque()

    def send(self, data: bytes) -> None:
        self._relay.send.remote(data)

    def pending_listen_call(self) -> Any:
        """Return the unread call to the relay's `listen`, after making one if there is none."""
        if self._listen_call is None:
            self._listen_call = self._relay.listen.remote()
        return self._listen_call

    def receive(self) -> bytes | None:
        if not self._has_started():
            return None
        if not self._messages and self._is_ready(self.pending_listen_call()):
            answer = self._result(self._listen_call)
            self._listen_call = None
            if isinstance(answer, str):
                raise GoneError(answer)
            self._messages.extend(answer)
        return self._messages.popleft() if self._messages else None

    def _has_started(self) -> bool:
        """Raises if the relay failed to start the worker, or is taking too long."""
        if self._start_call is None:
            return True
        if self._is_ready(self._start_call):
            self._result(self._start_call)
            self._start_call = None
            return True
        if time.monotonic() > self._start_deadline:
            raise GoneError(f"was not started by Ray in {_START_TIMEOUT_S:.0f} s")
        return False

    def _is_ready(self, call: Any) -> bool:
        ready, _ = self._ray.wait([call], timeout=0)
        return bool(ready)

    def _result(self, call: Any) -> Any:
        """Return the result of a call, with Ray's exceptions turned into ours."""
        errors = self._ray.exceptions
        try:
            return self._ray.get(call)
        except errors.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, PacelineError):
                raise cause from None
            if isinstance(error, errors.RayTaskError) or getattr(error, "actor_init_failed", False):
                raise WorkerError(f"A node cannot run a worker: {error}") from None
            raise NodeLostError("Ray lost a worker, or its node.") from None

    def close_pipe(self) -> None:
        """The request is left to `end`, which knows how long the worker may take."""

    def end(self, deadline: float) -> None:
        if self._ray.is_initialized():  # At the program's exit, Ray shuts down before we do.
            timeout_s = max(0.0, deadline - time.monotonic())
            close_call = self._relay.close.remote(timeout_s)
            self._ray.wait([close_call], timeout=timeout_s + _CLOSE_MARGIN_S)
            self._ray.kill(self._relay)
