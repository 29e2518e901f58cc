"""Run workers, or learners, on a Ray cluster.

Each Ray actor starts an ordinary worker as a child on its node, and relays the worker's messages.
That way the environments run in a main thread, a crash can be told apart from a lost node, and a
hung simulator is killed just as it is on one machine.
"""

import contextlib
import importlib
import os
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
from paceline.collection.workers.placement import NODE_ADDRESS, LocalPlacement, Serve

_FREE_CPUS_TIMEOUT_S = 15.0
_START_TIMEOUT_S = 120.0
_CLOSE_MARGIN_S = 5.0  # Ray gets this long to deliver a call to `close` and its answer.


class RayPlacement:
    """A `Placement` for `count` children, which is the value of the setting called `setting`.

    Each takes the first of the `choices` of resources of which the cluster has enough. A local Ray
    is started with `spare_cpus` more than they need.
    """

    def __init__(
        self,
        address: str,
        setting: str,
        count: int,
        choices: Sequence[Resources] = (Resources(1),),
        spare_cpus: int = 0,
    ) -> None:
        with contextlib.ExitStack() as stack:
            cpus = count * choices[-1].cpus + spare_cpus
            ray = self._ray = stack.enter_context(connected(address, cpus))
            self._shipment = ray.put(CodeBundle.pack())
            fitting = (each for each in choices if capacity_for(ray, each) >= count)
            self.resources = next(fitting, choices[-1])
            _wait_until_free(ray, f"{setting}={count}", count, self.resources)
            self._connection = stack.pop_all()

    def start(self, serve: Serve, name: str, heartbeat_s: float) -> "_RayLink":
        cpus, gpus = self.resources
        options = {"num_cpus": cpus, "num_gpus": gpus, "scheduling_strategy": "SPREAD"}
        relay = self._ray.remote(**options)(_Relay).remote()
        start_call = relay.start.remote(self._shipment, serve, name, heartbeat_s)
        return _RayLink(self._ray, relay, start_call)

    def wait(self, links: Sequence["_RayLink"], seconds: float) -> None:
        self._ray.wait([link.pending_listen_call() for link in links], timeout=seconds)

    def close(self) -> None:
        self._connection.close()


def _wait_until_free(ray: Any, asker: str, count: int, each: Resources) -> None:
    """Raise `InputError` if the cluster is too small, or if it stays too busy."""
    deadline = time.monotonic() + _FREE_CPUS_TIMEOUT_S
    if each == Resources(1):
        problem = f"{asker} needs {Resources(count)}, but the Ray cluster has"
    else:
        problem = f"{asker} needs {count} places with {each}, but the Ray cluster has"
    while True:
        total = capacity_for(ray, each)
        if total < count:
            raise InputError(f"{problem} {total}.")
        available = ray.available_resources()
        free = int(available.get("CPU", 0)) // each.cpus
        if each.gpus:
            free = min(free, int(available.get("GPU", 0)) // each.gpus)
        if free >= count:
            return
        if time.monotonic() > deadline:
            raise InputError(f"{problem} only {free} of its {total} free.")
        time.sleep(0.2)


class _Relay:
    """The Ray actor. It runs on a node, as the parent of one worker."""

    def start(self, shipment: CodeBundle, serve: Serve, name: str, heartbeat_s: float) -> None:
        os.environ[NODE_ADDRESS] = importlib.import_module("ray.util").get_node_ip_address()
        self._heartbeat_s = heartbeat_s
        self._placement = LocalPlacement()
        self._scratch = tempfile.TemporaryDirectory(prefix="paceline-")
        with shipment.unpacked(Path(self._scratch.name)):
            self._child = self._placement.start(serve, name, heartbeat_s)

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
