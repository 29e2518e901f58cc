"""A stand-in for a Unity player. It shares no code with paceline.

`build` writes an executable that takes Unity's arguments and is a gRPC client, as a real player
is. `benchmarks/unity_oracle.py` holds it to ML-Agents' own Python packages.
"""

import json
import shlex
import socket
import sys
from pathlib import Path


def build(folder, game, *arguments, name=None):
    """Write a "build" of one of the games in `games.py`, and return its path."""
    path = Path(folder).absolute() / f"{name or game}.x86_64"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command(game, *arguments))} "$@"\n')
    path.chmod(0o755)
    return path


def command(game, *arguments):
    main = Path(__file__).with_name("player.py")
    return [sys.executable, str(main), "--game", game, *map(str, arguments)]


def logged(path, key):
    """The lines of a player's log that have this key. There are none before it has begun one."""
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return [facts for facts in map(json.loads, lines) if key in facts]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
