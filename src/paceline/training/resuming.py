"""Decide what a call of `learn` does with a folder that already holds a run."""

from typing import Any

from paceline.base.errors import InputError
from paceline.runs.folder import RunFolder
from paceline.runs.metrics import read_rows
from paceline.runs.status import StatusReader, known_state
from paceline.training.algorithm import Algorithm
from paceline.training.session import Session, stored_name
from paceline.training.storage.files import read_saved


def unfinished_budget(folder: RunFolder, session: Session) -> int | None:
    """The step count that the run in `folder` aimed at, if there is one that did not finish."""
    if not session.state.steps or known_state(folder.home) == "finished":
        return None
    config = folder.saved_config(session.algorithm.schema.require_own)
    return None if config is None else config.steps


def require_nothing_to_lose(folder: RunFolder, algorithm: Algorithm[Any]) -> None:
    """A new run may replace only one that failed or was stopped before it had taken a step."""
    is_false_start = (
        folder.checkpoint.is_file()
        and StatusReader(folder.home).status().state in ("failed", "stopped")
        and not read_saved(folder.checkpoint, algorithm).state.steps
    )
    if not is_false_start:
        folder.require_unused(algorithm.schema.require_own)


def resume_from(folder: RunFolder, session: Session) -> None:
    """Have the session take over the run in `folder`, if there is one."""
    algorithm = session.algorithm
    config = folder.saved_config(algorithm.schema.require_own)
    if config is None:
        return
    request = session.request.resuming(config, stored_name(session.request))
    if folder.checkpoint.exists():
        checkpoint = read_saved(folder.checkpoint, algorithm)
        # This raises if config.yaml was edited in a way that the checkpoint cannot follow.
        request.resuming(checkpoint.config, stored_name(request))
        session.resume(request, checkpoint, folder)
    elif any(read_rows(folder.metrics)) or (
        folder.policy.exists() and read_saved(folder.policy, algorithm).state.steps
    ):
        raise InputError(
            f"Cannot resume the run: {folder.checkpoint} is missing. To train its policy further, "
            f"use {algorithm.schema.class_name}.load(path, env=...) and a new folder."
        )
