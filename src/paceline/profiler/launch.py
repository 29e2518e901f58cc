"""Start a program under the profiler, in a Python of its own."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.base.files import reporting_write_errors
from paceline.base.paths import as_path
from paceline.profiler.jobs.parts import LAUNCH_OPTIONS_FILE, LaunchOptions
from paceline.runs.folder import PARTS_FOLDER, RunFolder
from paceline.runs.status import Heartbeat

_BOOT_FOLDER = Path(__file__).with_name("boot")


def variables_for_children(parts_path: Path) -> dict[str, str]:
    """Return the environment variables that make a new Python join the job, through `boot/`."""
    search_path = filter(None, [str(_BOOT_FOLDER), os.environ.get("PYTHONPATH")])
    return {
        "PACELINE_PROFILE": str(parts_path),
        "PACELINE_PROFILE_PYTHON": sys.prefix,
        "PYTHONPATH": os.pathsep.join(search_path),
    }


def claim_folder(folder: RunFolder) -> Path:
    """Make a profile's folder, and return the subfolder in which its processes save their parts."""
    if folder.holds_files():
        raise InputError(f"{folder.path} already holds a run or a profile. Choose another folder.")
    folder.require_no_file_in_the_way()
    parts_path = folder.home / PARTS_FOLDER
    if parts_path.exists():
        raise InputError(f"Another process is writing a profile in {folder.path}, or was killed.")
    with reporting_write_errors(folder.path):
        parts_path.mkdir(parents=True)
    Heartbeat(folder.home).begin()
    return parts_path


def launch(program: list[str], out: str | Path | None, seconds: float | None) -> NoReturn:
    """Become `python *program`, so that input, signals and the exit code are the program's own."""
    name = _checked_name(program)
    if out is None:
        folder = RunFolder.create_under(Path("runs"), f"profile-{name}")
    else:
        folder = RunFolder(as_path(out, "out"))
    parts_path = claim_folder(folder)
    options = LaunchOptions(["python", *program], str(folder.path), seconds)
    with reporting_write_errors(folder.path):
        (parts_path / LAUNCH_OPTIONS_FILE).write_text(json.dumps(options))
    variables = {
        **os.environ,
        **variables_for_children(parts_path),
        "PACELINE_PROFILE_LEADER": "next",
    }
    command = [sys.executable, *program]
    if sys.platform == "win32":  # On Windows, exec would return to the shell at once.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command, env=variables))
    os.execve(sys.executable, command, variables)


def _checked_name(program: list[str]) -> str:
    """Return a short name for the program, or raise an error if Python could not start it."""
    if program[:1] == ["-m"] and len(program) > 1:
        sys.path.insert(0, "")
        top_level_name = program[1].partition(".")[0]
        if not top_level_name or importlib.util.find_spec(top_level_name) is None:
            raise InputError(f"There is no module {short_repr(program[1])}.")
        return program[1]
    if not program or program[0].startswith("-"):
        raise InputError(
            "Name a script, or -m and a module: paceline profile train.py ARGS. For an environment "
            "alone: paceline profile --env ENV"
        )
    script = as_path(program[0], "script")
    if script.name.startswith("python") and script.suffix not in (".py", ".pyc", ".pyz"):
        raise InputError(f"Leave out {script.name}: paceline profile train.py ARGS")
    if not script.exists():
        hint = did_you_mean(program[0], map(str, script.parent.glob("*.py")))
        if program[0].isidentifier() and importlib.util.find_spec(program[0]):
            hint = f" For the module, use -m {program[0]}."
        raise InputError(f"There is no script {program[0]}.{hint}")
    if script.is_dir() and not (script / "__main__.py").exists():
        raise InputError(f"{script} is a folder. Name a script in it, or use -m.")
    return script.stem
