"""A run folder: its files' names, and the lock that gives it one writer."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from paceline.base.errors import InputError
from paceline.base.files import remove_drafts, writing
from paceline.base.paths import slug
from paceline.runs.locks import sole_writer
from paceline.runs.status import FILE_NAME
from paceline.settings.config import Config, read_config

SUITE_FILE = "suite-plan.yaml"


class RunFolder:
    FILE_NAMES = (
        *("config.yaml", "metrics.jsonl", "profile.json"),
        *("policy.safetensors", "checkpoint.safetensors"),
    )

    def __init__(self, path: Path) -> None:
        self.path = path
        self.home = home = path.absolute()  # An environment may change the working directory.
        self._files = [home / name for name in self.FILE_NAMES]
        self.config, self.metrics, self.profile, self.policy, self.checkpoint = self._files
        self.episodes, self.best = home / "episodes.jsonl", home / "best.safetensors"
        self.status, self._lock = home / FILE_NAME, home / ".lock"

    @classmethod
    def create_under(cls, parent: Path, label: str) -> "RunFolder":
        """Make a new folder named after `label` and the time."""
        name = f"{slug(label, 50)}-{time.strftime('%Y%m%d-%H%M%S')}"
        with writing(parent):
            parent.mkdir(parents=True, exist_ok=True)
            for number in itertools.count(1):
                path = parent / (name if number == 1 else f"{name}-{number}")
                with contextlib.suppress(FileExistsError):  # Another run started in this second.
                    path.mkdir()
                    break
        return cls(path)

    def numbered(self, steps: int) -> Path:
        return self.home / "policies" / f"policy-{steps}.safetensors"

    def holds_files(self) -> bool:
        return any(os.path.lexists(path) for path in self._files)

    def clear(self) -> None:
        """Remove a run that has nothing to lose."""
        with self.locked(), writing(self.path):
            for path in (*self._files, self.episodes, self.status):
                path.unlink(missing_ok=True)

    def remove_if_unused(self) -> None:
        """Take back a folder that `create_under` made, if the run never began."""
        if {each.name for each in self.home.iterdir()} <= {self._lock.name}:
            self._lock.unlink(missing_ok=True)
            self.home.rmdir()

    def require_unused(self) -> None:
        if self.config.exists() and not any(map(os.path.lexists, self._files[1:])):
            self.saved_config()  # Says so if the file is the user's own.
        if self.holds_files():
            raise InputError(
                f"{self.path} already holds a run. Go on with it (--resume, or resume=True), "
                "or choose another folder."
            )

    def require_room(self) -> None:
        if any(each.exists() and not each.is_dir() for each in (self.home, *self.home.parents)):
            raise InputError(f"{self.path} cannot be a run folder: a file is in the way.")

    def require_run(self) -> None:
        if not self.holds_files():
            runs = sorted(path.parent for path in self.path.glob("*/profile.json"))
            hint = f" It holds runs, such as {runs[-1]}." if runs else ""
            raise InputError(f"{self.path} is not a run folder.{hint}")

    def saved_config(self) -> Config | None:
        """The config of the run here, or None if there is no run."""
        if not self.holds_files():
            return None
        config = read_config(self.config)
        if not config.is_record:
            raise InputError(
                f"{self.config} was not written by a run, or is cut off, and a run here would "
                "overwrite it. Choose another folder."
            )
        return config

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and hold its lock."""
        self.require_room()
        refusal = (
            f"Another process is writing the run in {self.path}. Stop it, or choose another folder."
        )
        with sole_writer(self._lock, refusal):
            for path in (*self._files, self.best, self.status):
                remove_drafts(path)
            yield
