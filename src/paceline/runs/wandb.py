"""Log a run to Weights & Biases, from a child process that follows the run's metrics file.

In a process of its own, the W&B client's threads take no GIL from the simulation, and a hang or a
crash of the client cannot end the run.
"""

import importlib
import os
import secrets
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paceline.base.files import write_atomically
from paceline.base.warnings import warn
from paceline.runs import metrics
from paceline.runs.folder import RunFolder
from paceline.runs.status import StatusReader, cause_of
from paceline.runs.tensorboard import tagged
from paceline.settings import references

if TYPE_CHECKING:
    from paceline.base.processes.parent_watcher import ParentWatcher

_FINISH_TIMEOUT_S = 60.0
_POLL_S = 1.0


class Uploader:
    """The trainer's handle on the process that uploads. It sends that process no rows."""

    def __init__(self, folder: RunFolder, project: str, config: dict[str, Any]) -> None:
        """`config` has the run's `env`, budget and settings, as plain values."""
        from paceline.base.processes.child import Child  # Imported late: it loads loky.

        self._has_warned = False
        # Even if the trainer is killed, the child has the grace period to send the last rows.
        self._child = Child(
            _upload, folder.home, project, config, grace_s=_FINISH_TIMEOUT_S, detached=True
        )

    def log(self, _row: Mapping[str, Any]) -> None:
        self._warn_if_failed()

    def _warn_if_failed(self) -> None:
        code = self._child.exit_code
        if code in (None, 0) or self._has_warned:
            return
        self._has_warned = True
        message = self._child.last_message()
        cause = message.decode() if message else f"it ended with code {code}"
        _warn(f"Logging to W&B stopped: {cause.rstrip('.')}.")

    def close(self) -> None:
        deadline = time.monotonic() + _FINISH_TIMEOUT_S
        try:
            self._child.ask_to_stop()
            if self._child.wait(deadline):
                self._warn_if_failed()
            else:
                _warn(f"W&B had not finished after {_FINISH_TIMEOUT_S:.0f} s, and was stopped.")
        finally:
            self._child.end(time.monotonic())


def _warn(problem: str) -> None:
    warn(f"{problem} The run and its metrics file are not affected.")


def _upload(
    connection: Any,
    watcher: "ParentWatcher",
    run_folder: Path,
    project: str,
    config: dict[str, Any],
) -> None:
    """Runs in the child. Its only message is the cause of a failure, without the API key."""
    try:
        _follow_metrics(RunFolder(run_folder), project, config, watcher.must_stop)
    except Exception as error:
        key = os.environ.get("WANDB_API_KEY", "").strip()
        failure = Exception(str(error).replace(key, "...")) if key and key in str(error) else error
        connection.send_bytes(cause_of(failure).encode(errors="backslashreplace"))
        sys.exit(1)


def _follow_metrics(
    folder: RunFolder, project: str, config: dict[str, Any], training_is_over: threading.Event
) -> None:
    run = _init_wandb_run(folder, project, config)
    first_new_step = run.step  # W&B already has the earlier rows of a resumed run.
    position = metrics.ReadPosition()
    is_last_pass = False
    while not is_last_pass:
        is_last_pass = training_is_over.wait(_POLL_S)
        for rows, next_position in metrics.read_batches(folder.metrics, position):
            position = next_position
            for row in rows:
                if row["steps"] >= first_new_step:
                    run.log(tagged(row), step=row["steps"], commit=True)
    has_finished = StatusReader(folder.home).status().state == "finished"
    run.finish(exit_code=0 if has_finished else 1)


def _init_wandb_run(folder: RunFolder, project: str, config: dict[str, Any]) -> Any:
    name = f"{references.label(config['env'] or 'run')}-seed{config['seed']}"
    return importlib.import_module("wandb").init(
        project=project,
        name=os.environ.get("WANDB_NAME") or name,
        id=_wandb_run_id(folder),
        resume="allow",
        dir=folder.home,
        config=config,
        settings={"console": "off", "silent": True, "disable_code": True, "x_disable_meta": True},
    )


def _wandb_run_id(folder: RunFolder) -> str:
    """The id is kept in the run folder, so that a resumed run continues the same W&B run."""
    path = folder.home / "wandb" / "id"
    if not path.exists():
        write_atomically(path, secrets.token_hex(8).encode())
    return path.read_text().strip()
