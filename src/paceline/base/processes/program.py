"""Run another program so that it ends when we do, even after SIGKILL."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from paceline.base.processes.child import Child, GoneError, describe_exit
from paceline.base.processes.parent_watcher import ParentWatcher

_GRACE_S = 1.0


class Program:
    """A `Child` starts the program and watches over it, since the program cannot watch for us.

    Both of its streams go to the file `output`, and `variables` add to its environment.
    """

    def __init__(self, command: Sequence[str], output: Path, variables: Mapping[str, str]) -> None:
        self._child = Child(_run, command, output, variables, grace_s=_GRACE_S, detached=True)
        self._ending: str | None = None

    def how_it_ended(self) -> str | None:
        """Return a clause such as `exited with code 1`, or None while the program runs."""
        if self._ending is None:
            try:
                message = self._child.receive()
            except GoneError as error:
                self._ending = str(error)
            else:
                self._ending = None if message is None else message.decode()
        return self._ending

    def end(self, deadline: float) -> None:
        """Wait until `time.monotonic()` is `deadline`, then kill whatever is left of it."""
        self._child.end(deadline)


def _run(
    connection: Any,
    watcher: ParentWatcher,
    command: Sequence[str],
    output: Path,
    variables: Mapping[str, str],
) -> None:
    try:
        with output.open("wb") as file:
            environment = {**os.environ, **variables}
            process = subprocess.Popen(command, stdout=file, stderr=file, env=environment)
    except OSError as error:
        ending = f"could not be started ({error.strerror})"
    else:
        watcher.call_before_kill(process.kill)
        ending = describe_exit(process.wait())
    connection.send_bytes(ending.encode())
