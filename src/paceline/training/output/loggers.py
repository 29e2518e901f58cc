"""Send a run's metrics to TensorBoard and W&B, beside its own metrics file."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from paceline.base.errors import InputError, require_extra, short_repr
from paceline.runs.folder import RunFolder
from paceline.settings.config import Config
from paceline.settings.values import boolean, parse

_WANDB_PROJECT = re.compile(r"[^/\\#?%:\x00-\x1f]{1,128}")


class Logger(Protocol):
    def log(self, row: Mapping[str, Any]) -> None: ...


class LoggerOptions(NamedTuple):
    """The loggers that the user asked for, under the names of `learn`'s arguments."""

    tensorboard: bool = False
    wandb_project: str | None = None

    @classmethod
    def of(cls, tensorboard: Any, wandb_project: Any, has_folder: bool = True) -> "LoggerOptions":
        """Check the arguments as the user gave them."""
        tensorboard = parse("tensorboard", boolean, tensorboard)
        if wandb_project is not None and not _WANDB_PROJECT.fullmatch(str(wandb_project)):
            raise InputError(
                f"wandb_project={short_repr(wandb_project)} is not valid: it must be a name of up "
                "to 128 characters, without / \\ # ? % or :. WANDB_ENTITY chooses the team."
            )
        if tensorboard:
            _require_usable("tensorboard", tensorboard, "tensorboard", has_folder)
        if wandb_project:
            _require_usable("wandb_project", wandb_project, "wandb", has_folder)
        return cls(tensorboard, wandb_project)

    def open(
        self, folder: RunFolder, config: Config, steps: int, stack: contextlib.ExitStack
    ) -> list[Logger]:
        """Start the loggers for a run that has `steps` so far. `stack` closes them."""
        loggers: list[Logger] = []
        if self.tensorboard:
            from paceline.runs.tensorboard import EventFile

            events = EventFile(folder.home / "tensorboard", steps)
            loggers.append(stack.enter_context(contextlib.closing(events)))
        if self.wandb_project:
            from paceline.runs.wandb import Uploader

            uploader = Uploader(folder, str(self.wandb_project), config.to_plain())
            loggers.append(stack.enter_context(contextlib.closing(uploader)))
        return loggers


def _require_usable(argument: str, value: object, extra: str, has_folder: bool) -> None:
    require_extra(argument, extra, extra)
    if not has_folder:
        raise InputError(f"{argument}={value!r} needs out=, a run folder.")
