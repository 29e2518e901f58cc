"""Where workers run: on this machine, or behind the same interface on a Ray cluster."""

from collections.abc import Sequence
from multiprocessing.connection import wait
from typing import Any, Protocol

from paceline.ppo.workers import process
from paceline.ppo.workers.child import Child


class Link(Protocol):
    """The way to one worker. `Child` says what each method does."""

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes | None: ...

    def ask_to_close(self) -> None: ...

    def end(self, deadline: float) -> None: ...


class Placement(Protocol):
    def start(self, name: str, heartbeat_s: float) -> Link: ...

    def wait(self, links: Sequence[Any], seconds: float) -> None:
        """Return early if one of them has a message."""

    def close(self) -> None: ...


class ThisMachine:
    def start(self, name: str, heartbeat_s: float) -> Child:
        return Child(process.serve, name, heartbeat_s)

    def wait(self, links: Sequence[Child], seconds: float) -> None:
        wait([each.connection for each in links], seconds)

    def close(self) -> None:
        """Each worker has been ended, and there is nothing else."""
