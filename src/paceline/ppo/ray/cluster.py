"""Connect to Ray, or start one that stays on loopback."""

import contextlib
import importlib
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from paceline.base.errors import InputError, brief, require_extra
from paceline.base.variables import variables_set
from paceline.timing.system import usable_cores

LOCAL = "local"
_KNOCK_S, _PROBE_S = 5, 22
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_PROBE = "import ray, sys; ray.init(sys.argv[1], logging_level=40); ray.shutdown()"


class Needs(NamedTuple):
    cpus: int
    gpus: int = 0

    def __str__(self) -> str:
        return f"{self.cpus} CPU{'s' * (self.cpus != 1)}{' and a GPU' * self.gpus}"


class _Shared:
    """Ray has one connection a process, so agents and suites share it."""

    users = 0
    undo = contextlib.ExitStack()


def parse_address(address: object) -> str:
    if address not in (LOCAL, "auto") and _host_and_port(address) is None:
        client = " Ray Client (ray://) is not supported." * str(address).startswith("ray://")
        raise InputError(
            f"ray={brief(address)} is not valid: it must be HOST:PORT of a cluster's head, "
            f"auto, or local.{client}"
        )
    require_extra("Running on Ray", "ray", "ray")
    return str(address)


def _host_and_port(address: object) -> tuple[str, int] | None:
    try:
        parts = urlsplit(f"//{address}")
        return (parts.hostname, parts.port) if parts.hostname and parts.port else None
    except ValueError:
        return None


@contextlib.contextmanager
def connected(address: str, least_local_cpus: int = 1) -> Iterator[Any]:
    """Yields the `ray` module. A connection that the program made itself is used as it is."""
    address, ray = parse_address(address), importlib.import_module("ray")
    if not ray.is_initialized():
        with contextlib.ExitStack() as undo, _sigterm_kept():
            if address == LOCAL:
                _start(ray, max(least_local_cpus, usable_cores()), undo)
            else:
                _probe(address)
                undo.callback(ray.shutdown)
                ray.init(address, **_QUIET)
            _Shared.undo = undo.pop_all()
    _Shared.users += 1
    try:
        yield ray
    finally:
        _Shared.users -= 1
        if not _Shared.users:
            _Shared.undo.close()


@contextlib.contextmanager
def _sigterm_kept() -> Iterator[None]:
    """Ray would take the signal over, and a run would then not end by the path that saves it."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and signal.getsignal(signal.SIGTERM) is not handler:
            signal.signal(signal.SIGTERM, handler)


@contextlib.contextmanager
def on_loopback(home: Path) -> Iterator[None]:
    """Have a Ray that starts in this block reach no other host.

    By default it finds its own address through an outside one, and asks the clouds' metadata
    services who it is, unless a file in its home says so.
    """
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    constants: Any = importlib.import_module("ray._private.ray_constants")  # Read on import.
    variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    variables |= {"HOME": str(home), "USERPROFILE": str(home), "PACELINE_HOME": str(Path.home())}
    before, constants.ENABLE_RAY_CLUSTER = constants.ENABLE_RAY_CLUSTER, False
    try:
        with variables_set(variables):
            yield
    finally:
        constants.ENABLE_RAY_CLUSTER = before


def users_home() -> dict[str, str]:
    """In a process of such a Ray: what gives the user's code its caches and logins back."""
    home = os.environ.get("PACELINE_HOME")
    return {"HOME": home, "USERPROFILE": home} if home else {}


def _start(ray: Any, cpus: int, undo: contextlib.ExitStack) -> None:
    home = undo.enter_context(tempfile.TemporaryDirectory(prefix="paceline-ray-"))
    undo.callback(ray.shutdown)
    with on_loopback(Path(home)):
        ray.init(LOCAL, num_cpus=cpus, include_dashboard=False, **_QUIET)


def _probe(address: str) -> None:
    """`ray.init` retries for many minutes and cannot be stopped, so another process tries first."""
    try:
        if place := _host_and_port(address):
            socket.create_connection(place, _KNOCK_S).close()
        command = [sys.executable, "-P", "-c", _PROBE, address]
        done = subprocess.run(command, capture_output=True, timeout=_PROBE_S, check=False)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    except subprocess.TimeoutExpired:
        cause = f"no cluster answered in {_PROBE_S} s"
    else:
        if not done.returncode:
            return
        lines = done.stderr.decode(errors="replace").strip().splitlines() or ["it crashed"]
        start = max((n for n, line in enumerate(lines) if "Error: " in line), default=-1)
        cause = " ".join(each.strip() for each in lines[start:])
    raise InputError(
        f"Cannot reach Ray at {address}: {cause.rstrip('.')}. Run this on a machine of the "
        "cluster, with the address that `ray start --head` printed."
    )


def room_for(ray: Any, needs: Needs) -> int:
    """How many such tasks the nodes that are alive could hold at once."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    wanted = {name: count for name, count in zip(("CPU", "GPU"), needs, strict=True) if count}
    return sum(min(int(node.get(k, 0) // n) for k, n in wanted.items()) for node in nodes)
