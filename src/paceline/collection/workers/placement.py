"""Where workers and learners run: on this machine, or behind the same interface on Ray."""

from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from typing import Any, Protocol

from paceline.base.processes.child import Child

NODE_ADDRESS = "PACELINE_NODE_ADDRESS"
"""On a cluster, this variable tells a child at which address other nodes reach its own."""
Serve = Callable[..., None]
"""What a child runs: `serve(connection, watcher, name, heartbeat_s)`."""


class Link(Protocol):
    """The connection to one worker. `Child` is one, and documents each method."""

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes | None: ...

    def close_pipe(self) -> None: ...

    def end(self, deadline: float) -> None: ...


class Placement(Protocol):
    """Starts workers somewhere, and waits for their messages."""

    def start(self, serve: Serve, name: str, heartbeat_s: float) -> Link:
        """Start a worker that sends a heartbeat every `heartbeat_s` seconds while it collects."""

    def wait(self, links: Sequence[Any], seconds: float) -> None:
        """Wait until one of the links has a message, but for at most `seconds`."""

    def close(self) -> None:
        """Release what the placement itself holds, after all its workers have ended."""


class LocalPlacement:
    """A `Placement` that starts each worker as a child of this process."""

    def start(self, serve: Serve, name: str, heartbeat_s: float) -> Child:
        return Child(serve, name, heartbeat_s)

    def wait(self, links: Sequence[Child], seconds: float) -> None:
        wait([link.connection for link in links], seconds)

    def close(self) -> None:
        """This placement holds nothing of its own."""
