"""Where workers run: on this machine, or behind the same interface on a Ray cluster."""

from collections.abc import Sequence
from multiprocessing.connection import wait
from typing import Any, Protocol

from paceline.base.processes.child import Child
from paceline.collection.workers import process


class Link(Protocol):
    """The connection to one worker. `Child` is one, and documents each method."""

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes | None: ...

    def close_pipe(self) -> None: ...

    def end(self, deadline: float) -> None: ...


class Placement(Protocol):
    """Starts workers somewhere, and waits for their messages."""

    def start(self, name: str, heartbeat_s: float) -> Link:
        """Start a worker that sends a heartbeat every `heartbeat_s` seconds while it collects."""

    def wait(self, links: Sequence[Any], seconds: float) -> None:
        """Wait until one of the links has a message, but for at most `seconds`."""

    def close(self) -> None:
        """Release what the placement itself holds, after all its workers have ended."""


class LocalPlacement:
    """A `Placement` that starts each worker as a child of this process."""

    def start(self, name: str, heartbeat_s: float) -> Child:
        return Child(process.serve, name, heartbeat_s)

    def wait(self, links: Sequence[Child], seconds: float) -> None:
        wait([link.connection for link in links], seconds)

    def close(self) -> None:
        """This placement holds nothing of its own."""
