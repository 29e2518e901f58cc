"""The other places that a run's metrics go to."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from paceline.base.errors import InputError, require_extra
from paceline.ppo.storage import Saved
from paceline.runs.folder import RunFolder
from paceline.runs.tensorboard import EventFile


class Mirror(Protocol):
    def log(self, row: Mapping[str, Any]) -> None: ...


class Mirrors(NamedTuple):
    """Which were asked for."""

    tensorboard: bool = False

    def check(self, has_folder: bool = True) -> None:
        if self.tensorboard:
            require_extra("Writing for TensorBoard", "tensorboard", "tensorboard")
            if not has_folder:
                raise InputError("tensorboard=True needs out=, the run folder for its files.")

    @contextlib.contextmanager
    def opened(self, folder: RunFolder | None, start: Saved) -> Iterator[list[Mirror]]:
        mirrors: list[Mirror] = []
        with contextlib.ExitStack() as stack:
            if self.tensorboard and folder is not None:
                events = EventFile(folder.home / "tensorboard", start.state.steps)
                mirrors.append(stack.enter_context(contextlib.closing(events)))
            yield mirrors
