"""Workers on a Ray cluster.

Each actor starts an ordinary worker on its node and relays its messages. So the worker has a main
thread, a crash is told from a lost node, and a hung simulator is killed as it is on one machine.
"""

import contextlib
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError, NodeLostError, PacelineError, WorkerError
from paceline.ppo.ray.cluster import Needs, connected, room_for
from paceline.ppo.ray.shipment import Shipment
from paceline.ppo.workers.child import GoneError
from paceline.ppo.workers.placement import ThisMachine

_ROOM_S, _START_S, _SPARE_S = 15.0, 120.0, 5.0


class OnRay:
    """A `Placement` of `count` workers, with a CPU each."""

    def __init__(self, address: str, count: int) -> None:
        with contextlib.ExitStack() as stack:
            self._ray = ray = stack.enter_context(connected(address, count))
            self._shipment, deadline = ray.put(Shipment.pack()), time.monotonic() + _ROOM_S
            while (free := int(ray.available_resources().get("CPU", 0))) < count:
                if (room := room_for(ray, Needs(1))) < count or time.monotonic() > deadline:
                    raise InputError(
                        f"workers={count} needs {Needs(count)}, but the Ray cluster has "
                        + (f"{room}." if room < count else f"only {free} of its {room} free.")
                    )
                time.sleep(0.2)
            self._connection = stack.pop_all()

    def start(self, name: str, heartbeat_s: float) -> "_RayLink":
        relay = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(_Relay).remote()
        return _RayLink(self._ray, relay, relay.start.remote(self._shipment, name, heartbeat_s))

    def wait(self, links: Sequence["_RayLink"], seconds: float) -> None:
        self._ray.wait([each.listening() for each in links], timeout=seconds)

    def close(self) -> None:
        self._connection.close()


class _Relay:
    def start(self, shipment: Shipment, name: str, heartbeat_s: float) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="paceline-")
        with shipment.unpacked(Path(self._scratch.name)):
            self._child, self._heartbeat_s = ThisMachine().start(name, heartbeat_s), heartbeat_s

    def send(self, data: bytes) -> None:
        with contextlib.suppress(GoneError):  # `listen` will say how it died.
            self._child.send(data)

    def listen(self) -> list[bytes] | str:
        """The messages of the next moment, or how the worker died."""
        ThisMachine().wait([self._child], self._heartbeat_s)
        messages: list[bytes] = []
        try:
            messages.extend(iter(self._child.receive, None))
        except GoneError as error:
            return messages or str(error)
        return messages

    def close(self, seconds: float) -> None:
        self._child.ask_to_close()
        self._child.end(time.monotonic() + seconds)
        self._scratch.cleanup()


class _RayLink:
    def __init__(self, ray: Any, relay: Any, starting: Any) -> None:
        self._ray, self._relay, self._starting = ray, relay, starting
        self._deadline = time.monotonic() + _START_S
        self._listening: Any = None
        self._messages: deque[bytes] = deque()

    def send(self, data: bytes) -> None:
        self._relay.send.remote(data)

    def listening(self) -> Any:
        self._listening = self._listening or self._relay.listen.remote()
        return self._listening

    def receive(self) -> bytes | None:
        if self._starting is not None:
            if not self._is_ready(self._starting):
                if time.monotonic() > self._deadline:
                    raise GoneError(f"was not started by Ray in {_START_S:.0f} s")
                return None
            self._starting = self._result(self._starting)
        if not self._messages and self._is_ready(self.listening()):
            answer, self._listening = self._result(self._listening), None
            if isinstance(answer, str):
                raise GoneError(answer)
            self._messages.extend(answer)
        return self._messages.popleft() if self._messages else None

    def _is_ready(self, reference: Any) -> bool:
        return bool(self._ray.wait([reference], timeout=0)[0])

    def _result(self, reference: Any) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(reference)
        except errors.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), PacelineError):
                raise cause from None
            if isinstance(error, errors.RayTaskError) or getattr(error, "actor_init_failed", False):
                raise WorkerError(f"A node cannot run a worker: {error}") from None
            raise NodeLostError("Ray lost a worker, or its node.") from None

    def ask_to_close(self) -> None:
        """`end` does, once it knows how long the worker may take."""

    def end(self, deadline: float) -> None:
        if self._ray.is_initialized():  # At the program's exit, Ray has gone first.
            seconds = max(0.0, deadline - time.monotonic())
            self._ray.wait([self._relay.close.remote(seconds)], timeout=seconds + _SPARE_S)
            self._ray.kill(self._relay)
