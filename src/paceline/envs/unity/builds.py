"""Find a Unity build's executable, and run it. This needs no extra."""

import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from paceline.base.errors import InputError, did_you_mean
from paceline.base.paths import as_path
from paceline.base.processes.program import Program
from paceline.base.text import cannot_read, printable, shortened

_EXTENSIONS = ("", ".x86_64", ".x86", ".exe", ".app")
_LOG_LINES = 20
_LOG_BYTES = 16_384
_LOG_WIDTH = 300


def find_executable(build: str) -> Path:
    """`build` is the executable, with or without its extension, or a folder that holds just one."""
    path = as_path(build, "The build")
    named = [Path(f"{path}{extension}") for extension in _EXTENSIONS]
    found = [file for each in named for file in _executables_at(each)][:1]
    if not found and path.is_dir():
        inside = [each for each in sorted(path.iterdir()) if _is_named_as_a_player(each)]
        found = [file for each in inside for file in _executables_at(each)]
    if len(found) > 1:
        names = ", ".join(printable(each.name) for each in found[:3])
        raise InputError(f"{path} holds {len(found)} programs, such as {names}. Name one of them.")
    if not found:
        neighbours = [each.name for each in path.parent.glob("*") if _is_named_as_a_player(each)]
        raise InputError(
            f"There is no Unity build at {path}.{did_you_mean(path.name, neighbours)} Name the "
            "build's executable, as in unity:builds/3DBall.x86_64, or use unity:editor."
        )
    if not os.access(found[0], os.X_OK):
        raise InputError(f"{found[0]} may not be executed. Allow that with chmod +x.")
    return found[0]


def _executables_at(path: Path) -> list[Path]:
    if path.suffix == ".app":  # On macOS a build is a folder.
        return sorted(path.glob("Contents/MacOS/*"))[:1]
    return [path] if path.is_file() else []


def _is_named_as_a_player(path: Path) -> bool:
    return path.suffix in _EXTENSIONS[1:] and not path.name.startswith("UnityCrashHandler")


class Player:
    """A running build. Its log is temporary, unless the player fails or `arguments` name one."""

    def __init__(
        self, executable: Path, port: int, is_headless: bool, arguments: Sequence[str]
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="paceline-unity-"))
        self._output = self._folder / "output.log"
        self._log = self._folder / "Player.log"
        command = [str(executable), "--mlagents-port", str(port)]
        if is_headless:
            command += ["-nographics", "-batchmode"]
        flags = [argument.lower() for argument in arguments[:-1]]
        if "-logfile" in flags:
            self._log = Path(arguments[flags.index("-logfile") + 1]).absolute()
        else:
            command += ["-logFile", str(self._log)]
        # Unity's gRPC would go through a proxy even to reach this machine.
        direct = ",".join(filter(None, [os.environ.get("no_proxy"), "localhost"]))
        self._program = Program([*command, *arguments], self._output, {"no_proxy": direct})
        self._keeps_logs = False

    def how_it_ended(self) -> str | None:
        """Return a clause such as `exited with code 1`, or None while the player runs."""
        return self._program.how_it_ended()

    def quote_logs(self) -> str:
        """Return the ends of the player's log and of its output, and keep those files."""
        quotes = ""
        for title, path in (("log", self._log), ("output", self._output)):
            if lines := _last_lines(path):
                self._keeps_logs = True
                quotes += f"\nThe end of its {title}, {printable(str(path))}:"
                quotes += "".join(f"\n  {printable(shortened(line, _LOG_WIDTH))}" for line in lines)
        return quotes

    def end(self, patience_s: float, keep_logs: bool = True) -> None:
        """Give the player this long to quit, and then kill it. Quoted logs stay, if they may."""
        self._program.end(time.monotonic() + patience_s)
        if not (self._keeps_logs and keep_logs):
            shutil.rmtree(self._folder, ignore_errors=True)


def _last_lines(path: Path) -> list[str]:
    if not path.is_file():
        return []
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _LOG_BYTES))
            text = file.read(_LOG_BYTES).decode(errors="replace")
    except OSError as error:
        return [str(cannot_read(path, error))]
    return [line.expandtabs() for line in text.splitlines() if line.strip()][-_LOG_LINES:]
