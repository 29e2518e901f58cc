"""Start a program under the profiler, in a Python of its own."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from paceline.base.errors import InputError, brief, did_you_mean
from paceline.base.files import writing
from paceline.base.paths import as_path
from paceline.profiler.parts import ORDERS, Orders
from paceline.runs.folder import RunFolder
from paceline.runs.status import Presence

_BOOT = Path(__file__).with_name("boot")


def variables_for_children(parts: Path) -> dict[str, str]:
    """The names are those that `boot/sitecustomize.py` reads."""
    return {
        "PACELINE_PROFILE": str(parts),
        "PACELINE_PROFILE_PYTHON": sys.prefix,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_BOOT), os.environ.get("PYTHONPATH")])),
    }


def claim(folder: RunFolder) -> Path:
    """Make the folder, and in it the one for the processes' parts."""
    if folder.holds_files():
        raise InputError(f"{folder.path} already holds a run or a profile. Choose another folder.")
    folder.require_room()
    parts = folder.home / ".parts"
    if parts.exists():
        raise InputError(f"Another process is writing a profile in {folder.path}, or was killed.")
    with writing(folder.path):
        parts.mkdir(parents=True)
    Presence(folder.home).begin()
    return parts


def launch(program: list[str], out: str | Path | None, seconds: float | None) -> NoReturn:
    """Become `python *program`, so that its input, signals and exit code are its own."""
    name = _check(program)
    if out is None:
        folder = RunFolder.create_under(Path("runs"), f"profile-{name}")
    else:
        folder = RunFolder(as_path(out, "out"))
    parts = claim(folder)
    orders = Orders(["python", *program], str(folder.path), seconds)
    with writing(folder.path):
        (parts / ORDERS).write_text(json.dumps(orders))
    variables = {**os.environ, **variables_for_children(parts), "PACELINE_PROFILE_LEADER": "next"}
    command = [sys.executable, *program]
    if sys.platform == "win32":  # Its exec would return to the shell at once.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command, env=variables))
    os.execve(sys.executable, command, variables)


def _check(program: list[str]) -> str:
    """Refuse what Python could not start, and return a short name for the rest."""
    if program[:1] == ["-m"] and len(program) > 1:
        sys.path.insert(0, "")
        top = program[1].partition(".")[0]
        if not top or importlib.util.find_spec(top) is None:
            raise InputError(f"There is no module {brief(program[1])}.")
        return program[1]
    if not program or program[0].startswith("-"):
        raise InputError("Name a script, or -m and a module: paceline profile train.py ARGS")
    script = as_path(program[0], "script")
    if script.name.startswith("python") and script.suffix not in (".py", ".pyc", ".pyz"):
        raise InputError(f"Leave out {script.name}: paceline profile train.py ARGS")
    if not script.exists():
        nearest = did_you_mean(program[0], map(str, script.parent.glob("*.py")))
        if program[0].isidentifier() and importlib.util.find_spec(program[0]):
            nearest = f" For the module, use -m {program[0]}."
        raise InputError(f"There is no script {program[0]}.{nearest}")
    if script.is_dir() and not (script / "__main__.py").exists():
        raise InputError(f"{script} is a folder. Name a script in it, or use -m.")
    return script.stem
