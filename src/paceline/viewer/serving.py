"""`watch`: listen on a port, print the address, and serve until interrupted."""

import asyncio
import contextlib
import errno
import getpass
import ipaddress
import os
import re
import secrets
import shlex
import socket
import sys

import uvicorn

from paceline.base.display import print_or_drop
from paceline.base.errors import InputError, short_repr
from paceline.base.paths import as_path
from paceline.base.text import printable
from paceline.settings.values import count, optional, parse
from paceline.viewer.catalogue import Catalogue
from paceline.viewer.guard import LOCAL_NAMES, Guard
from paceline.viewer.players import Players
from paceline.viewer.routes import application

_DEFAULT_PORTS = range(7223, 7243)


def watch(
    folder: str | os.PathLike[str] = ".", *, port: int | None = None, host: str = "127.0.0.1"
) -> None:
    """Serve the runs, profiles and recordings under `folder` to a browser, until interrupted.

    Call it in a process of its own: beside a simulation, it would compete for the GIL.

    Args:
        port: The port to listen on. By default 7223, or the next free one. 0 picks any free port.
        host: The address to listen on. With any address but 127.0.0.1, a browser needs the token
            that is printed.
    """
    root = as_path(folder, "folder")
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Name the folder that holds your runs.")
    port = parse("port", optional(count(0, 65_535)), port)
    token = None if host in LOCAL_NAMES else _token()
    with _listen(host, port) as listener, contextlib.closing(Players()) as players:
        if _is_in_event_loop():
            raise InputError(
                "watch cannot run in a notebook or another event loop, which it would block. "
                f"Run this in a terminal: paceline watch {shlex.quote(str(root.absolute()))}"
            )
        remark = "" if root.exists() else ", which does not exist yet,"
        lines = [f"Watching {root}{remark} at {_url(listener, token)}"]
        lines += _tunnel_instructions(listener, token)
        print_or_drop("\n".join([*map(printable, lines), "Press Ctrl-C to stop."]), sys.stdout)
        app = Guard(application(Catalogue(root), players), token)
        config = uvicorn.Config(
            app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=1
        )
        uvicorn.Server(config).run([listener])


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _token() -> str:
    token = os.environ.get("PACELINE_TOKEN") or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[\w-]{8,200}", token, re.ASCII):
        raise InputError("PACELINE_TOKEN must be 8 to 200 letters, digits, - or _.")
    return token


def _listen(host: str, port: int | None) -> socket.socket:
    """Listen on `port`, or without one on the first of the default ports that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in _DEFAULT_PORTS if port is None else [port]:
        try:
            listener = socket.create_server((host, candidate), family=family)
        except (OSError, UnicodeError, TypeError) as error:
            code = getattr(error, "errno", None) or 0
            if code != errno.EADDRINUSE:
                cause = os.strerror(code) if code > 0 else "there is no such address"
                raise InputError(
                    f"Cannot listen on {short_repr(host)}, port {candidate}: {cause}."
                ) from None
        else:
            # Without this, each small response waits 40 ms for its headers to be acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise InputError(
        f"Port {candidate} is in use. Choose another with --port, or --port 0 for any."
    )


def _host_of(listener: socket.socket) -> str:
    """Return the host for a URL that reaches the listener from this machine."""
    address = ipaddress.ip_address(listener.getsockname()[0])
    if address.is_unspecified:
        return "127.0.0.1" if address.version == 4 else "[::1]"
    return str(address) if address.version == 4 else f"[{address}]"


def _url(listener: socket.socket, token: str | None, host: str | None = None) -> str:
    query = f"?token={token}" if token else ""
    return f"http://{host or _host_of(listener)}:{listener.getsockname()[1]}/{query}"


def _tunnel_instructions(listener: socket.socket, token: str | None) -> list[str]:
    """In an SSH session, return the lines that say how to reach the page through a tunnel."""
    connection = os.environ.get("SSH_CONNECTION", "").split()
    if len(connection) != 4:
        return []
    *_, server, ssh_port = connection
    port = listener.getsockname()[1]
    user = ""
    with contextlib.suppress(KeyError, OSError):  # This user has no name, as in some containers.
        user = f"{getpass.getuser()}@"
    option = "" if ssh_port == "22" else f"-p {ssh_port} "
    return [
        "This shell is remote. On your own machine, run",
        f"  ssh -N -L {port}:{_host_of(listener)}:{port} {option}{user}{server}",
        f"and open {_url(listener, token, '127.0.0.1')}",
    ]
