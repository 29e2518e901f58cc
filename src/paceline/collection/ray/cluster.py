"""Connect to a Ray cluster, or start a local one that uses only the loopback interface."""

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

from paceline.base.errors import InputError, require_extra, short_repr
from paceline.base.variables import environment_variables
from paceline.timing.system import usable_cores

LOCAL = "local"
_CONNECT_TIMEOUT_S = 5
_PROBE_TIMEOUT_S = 22
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_UV_HOOK = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
_PROBE_CODE = "import ray, sys; ray.init(sys.argv[1], logging_level=40); ray.shutdown()"


class Resources(NamedTuple):
    """The resources that one task or actor asks Ray for."""

    cpus: int
    gpus: int = 0

    def __str__(self) -> str:
        cpus = "1 CPU" if self.cpus == 1 else f"{self.cpus} CPUs"
        gpus = "a GPU" if self.gpus == 1 else f"{self.gpus} GPUs"
        return f"{cpus} and {gpus}" if self.gpus else cpus


class _SharedConnection:
    """Ray allows one connection per process, so agents and suites share it."""

    users = 0
    cleanup = contextlib.ExitStack()


def parse_address(address: object) -> str:
    """Check the value of `ray=`, and that Ray is installed."""
    if address not in (LOCAL, "auto") and _host_and_port(address) is None:
        is_client = str(address).startswith("ray://")
        hint = " Ray Client (ray://) is not supported." if is_client else ""
        raise InputError(
            f"ray={short_repr(address)} is not valid: it must be HOST:PORT of a cluster's head, "
            f"auto, or local.{hint}"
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
def connected(address: str, min_local_cpus: int = 1) -> Iterator[Any]:
    """Connect, and yield the `ray` module. If the program has connected itself, that is used."""
    address = parse_address(address)
    ray = importlib.import_module("ray")
    if not ray.is_initialized():
        with contextlib.ExitStack() as cleanup, _sigterm_handler_restored(), _uv_hook_off():
            if address == LOCAL:
                _start_local_ray(ray, max(min_local_cpus, usable_cores()), cleanup)
            else:
                _probe(address)
                cleanup.callback(ray.shutdown)
                ray.init(address, **_QUIET)
            _SharedConnection.cleanup = cleanup.pop_all()
    _SharedConnection.users += 1
    try:
        yield ray
    finally:
        _SharedConnection.users -= 1
        if not _SharedConnection.users:
            _SharedConnection.cleanup.close()


@contextlib.contextmanager
def _sigterm_handler_restored() -> Iterator[None]:
    """`ray.init` installs its own handler, with which a run would end without saving itself."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and signal.getsignal(signal.SIGTERM) is not handler:
            signal.signal(signal.SIGTERM, handler)


@contextlib.contextmanager
def _uv_hook_off() -> Iterator[None]:
    """Under `uv run`, Ray would upload the whole folder and build its workers a new environment.

    We send the code ourselves. A user who sets Ray's variable still gets what it says.
    """
    if _UV_HOOK in os.environ:
        yield
        return
    with _constant_off(_UV_HOOK), environment_variables({_UV_HOOK: "0"}):
        yield


@contextlib.contextmanager
def _constant_off(name: str) -> Iterator[None]:
    """Ray reads some variables into constants when it is imported, which may have happened."""
    constants = importlib.import_module("ray._private.ray_constants")
    before = getattr(constants, name, False)
    setattr(constants, name, False)
    try:
        yield
    finally:
        setattr(constants, name, before)


@contextlib.contextmanager
def on_loopback(home: Path) -> Iterator[None]:
    """Keep a Ray that starts in this block from contacting any other host.

    By default, Ray finds its own address by connecting to an outside one. It also asks the clouds'
    metadata services which provider it runs on, unless a file in the home folder names one. So
    Ray gets `home` as its home folder, and `users_home` undoes that for the user's code.
    """
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    variables |= {"HOME": str(home), "USERPROFILE": str(home), "PACELINE_HOME": str(Path.home())}
    # The constant holds RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER.
    with _constant_off("ENABLE_RAY_CLUSTER"), environment_variables(variables):
        yield


def users_home() -> dict[str, str]:
    """Return the variables that restore the home folder which `on_loopback` replaced.

    The user's code needs them for its caches and logins. On any other cluster there are none.
    """
    home = os.environ.get("PACELINE_HOME")
    return {"HOME": home, "USERPROFILE": home} if home else {}


def _start_local_ray(ray: Any, cpus: int, cleanup: contextlib.ExitStack) -> None:
    home = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="paceline-ray-"))
    cleanup.callback(ray.shutdown)
    with on_loopback(Path(home)):
        ray.init(LOCAL, num_cpus=cpus, include_dashboard=False, **_QUIET)


def _probe(address: str) -> None:
    """Raise `InputError` unless a cluster answers at `address`.

    `ray.init` retries for many minutes and cannot be interrupted, so another process tries first.
    """
    try:
        host_and_port = _host_and_port(address)
        if host_and_port is not None:
            socket.create_connection(host_and_port, _CONNECT_TIMEOUT_S).close()
        command = [sys.executable, "-P", "-c", _PROBE_CODE, address]
        result = subprocess.run(command, capture_output=True, timeout=_PROBE_TIMEOUT_S, check=False)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    except subprocess.TimeoutExpired:
        cause = f"no cluster answered in {_PROBE_TIMEOUT_S} s"
    else:
        if result.returncode == 0:
            return
        cause = _last_error(result.stderr.decode(errors="replace"))
    raise InputError(
        f"Cannot reach Ray at {address}: {cause.rstrip('.')}. Run this on a machine of the "
        "cluster, with the address that `ray start --head` printed."
    )


def _last_error(stderr: str) -> str:
    """Return the last exception's message as one line, or else the last line of the output."""
    lines = stderr.strip().splitlines() or ["it crashed"]
    error_lines = [number for number, line in enumerate(lines) if "Error: " in line]
    first = error_lines[-1] if error_lines else -1
    return " ".join(line.strip() for line in lines[first:])


def capacity_for(ray: Any, needs: Resources) -> int:
    """Return how many tasks with these needs the living nodes could run at once."""
    wanted = {name: count for name, count in zip(("CPU", "GPU"), needs, strict=True) if count}
    total = 0
    for node in ray.nodes():
        if node["Alive"]:
            resources = node["Resources"]
            total += min(int(resources.get(name, 0) // count) for name, count in wanted.items())
    return total
