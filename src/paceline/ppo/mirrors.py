"""The other places that a run's metrics go to."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from paceline.base.errors import InputError, brief, require_extra
from paceline.runs.folder import RunFolder
from paceline.runs.tensorboard import EventFile
from paceline.runs.wandb import Uploader
from paceline.settings.values import boolean, parse

_PROJECT = re.compile(r"[^/\\#?%:\x00-\x1f]{1,128}")


class Mirror(Protocol):
    def log(self, row: Mapping[str, Any]) -> None: ...


class Mirrors(NamedTuple):
    """Which were asked for."""

    tensorboard: bool = False
    wandb_project: str | None = None

    @classmethod
    def of(cls, tensorboard: Any, wandb_project: Any, has_folder: bool = True) -> "Mirrors":
        mirrors = cls(parse("tensorboard", boolean, tensorboard), wandb_project)
        if wandb_project is not None and not _PROJECT.fullmatch(str(wandb_project)):
            raise InputError(
                f"wandb_project={brief(wandb_project)} is not valid: it must be a name of up to "
                "128 characters, without / \\ # ? % or :. WANDB_ENTITY chooses the team."
            )
        for name, value, extra in zip(cls._fields, mirrors, ("tensorboard", "wandb"), strict=True):
            if value:
                require_extra(name, extra, extra)
                if not has_folder:
                    raise InputError(f"{name}={value!r} needs out=, a run folder.")
        return mirrors

    def open(self, folder: RunFolder, steps: int, stack: contextlib.ExitStack) -> list[Mirror]:
        """`stack` closes them."""
        mirrors: list[Mirror] = []
        if self.tensorboard:
            events = EventFile(folder.home / "tensorboard", steps)
            mirrors.append(stack.enter_context(contextlib.closing(events)))
        if self.wandb_project:
            uploader = Uploader(folder, str(self.wandb_project))
            mirrors.append(stack.enter_context(contextlib.closing(uploader)))
        return mirrors
