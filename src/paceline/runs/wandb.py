"""Weights & Biases, from a process of its own that follows the run's metrics file.

So its threads take no GIL from the simulation, and no hang or crash of its can end the run.
"""

import importlib
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paceline.base.files import write_atomically
from paceline.runs import metrics
from paceline.runs.folder import RunFolder
from paceline.runs.status import Watch, cause_of
from paceline.runs.tensorboard import tagged
from paceline.settings import references
from paceline.settings.schema import Settings, to_plain

_FINISH_S, _POLL_S = 60.0, 1.0


class Uploader:
    """The trainer's end. Closing the process's standard input tells it that the run is over."""

    def __init__(self, folder: RunFolder, project: str) -> None:
        self._errors, self._has_warned = tempfile.TemporaryFile(), False  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, folder.home, project],
            stdin=subprocess.PIPE,
            stdout=self._errors,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # It outlasts Ctrl-C, to send the last rows.
        )

    def log(self, _row: Mapping[str, Any]) -> None:
        self._warn_of_failure()

    def _warn_of_failure(self) -> None:
        if self._process.poll() and not self._has_warned:
            self._has_warned = True
            self._errors.seek(0)
            lines = self._errors.read().decode(errors="replace").splitlines()
            cause = lines[-1] if lines else f"it ended with code {self._process.returncode}"
            _warn(f"Logging to W&B stopped: {cause.rstrip('.')}.")

    def close(self) -> None:
        with self._errors:
            try:
                self._process.communicate(timeout=_FINISH_S)
            except subprocess.TimeoutExpired:
                _warn(f"W&B had not finished after {_FINISH_S:.0f} s, and was stopped.")
            else:
                self._warn_of_failure()
            finally:
                self._process.kill()
                self._process.wait()


def _warn(problem: str) -> None:
    warnings.warn(f"{problem} The run and its metrics file are not affected.", stacklevel=2)


def _follow(folder: RunFolder, project: str) -> None:
    is_over = threading.Event()
    threading.Thread(target=_await_the_end, args=(is_over,), daemon=True).start()
    config = folder.saved_config()
    assert config is not None
    settings = to_plain(Settings(**config.settings))
    name = f"{references.label(config.env or 'run')}-seed{settings['seed']}"
    run = importlib.import_module("wandb").init(
        project=project,
        name=os.environ.get("WANDB_NAME") or name,
        id=_lasting_id(folder),
        resume="allow",
        dir=folder.home,
        config={"env": config.env, "steps": config.steps, "recipe": config.recipe, **settings},
        settings={"console": "off", "silent": True, "disable_code": True, "x_disable_meta": True},
    )
    place, is_last, first_new = metrics.Place(), False, run.step
    while not is_last:
        is_last = is_over.wait(_POLL_S)
        for rows, place in metrics.read_batches(folder.metrics, place):  # noqa: B020, B007
            for row in rows:
                if row["steps"] >= first_new:
                    run.log(tagged(row), step=row["steps"], commit=True)
    run.finish(exit_code=int(Watch(folder.home).status().state != "finished"))


def _await_the_end(is_over: threading.Event) -> None:
    os.read(0, 1)
    is_over.set()
    time.sleep(_FINISH_S)  # If the trainer was killed, nothing else would end a hung upload.
    os._exit(1)


def _lasting_id(folder: RunFolder) -> str:
    """A resumed run goes on in the same W&B run."""
    path = folder.home / "wandb" / "id"
    if not path.exists():
        write_atomically(path, secrets.token_hex(8).encode())
    return path.read_text().strip()


if __name__ == "__main__":
    try:
        _follow(RunFolder(Path(sys.argv[1])), sys.argv[2])
    except Exception as error:
        key = os.environ.get("WANDB_API_KEY", "").strip()
        failure = Exception(str(error).replace(key, "...")) if key and key in str(error) else error
        print(cause_of(failure))
        sys.exit(1)
