"""A run folder: the names of its files, and the lock that allows only one writer."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from paceline.base.errors import InputError
from paceline.base.files import remove_drafts, reporting_write_errors
from paceline.base.paths import slug
from paceline.runs.locks import FolderClaim, sole_writer
from paceline.runs.status import FILE_NAME, StatusReader, known_state
from paceline.settings.config import Config, read_config
from paceline.settings.schema import SchemaLookup

SUITE_FILE = "suite-plan.yaml"
PARTS_FOLDER = ".parts"
"""While a program is profiled, its processes save their parts of the account in this subfolder."""


class RunFolder:
    """The paths in a run folder, which need not exist yet.

    `path` is the folder as the user named it, and is for messages. `home` is its absolute path,
    which stays right if an environment changes the working directory.
    """

    FILE_NAMES = (
        "config.yaml",
        "metrics.jsonl",
        "profile.json",
        "policy.safetensors",
        "checkpoint.safetensors",
    )
    """A folder that has any of these files holds a run or a profile."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.home = path.absolute()
        self._files = [self.home / name for name in self.FILE_NAMES]
        self.config, self.metrics, self.profile, self.policy, self.checkpoint = self._files
        self.episodes = self.home / "episodes.jsonl"
        self.best = self.home / "best.safetensors"
        self.replay = self.home / "replay"
        self.status = self.home / FILE_NAME
        self._policies = self.home / "policies"
        self._lock = self.home / ".lock"

    @classmethod
    def create_under(cls, parent: Path, label: str) -> "RunFolder":
        """Make a new folder named after `label` and the time."""
        name = f"{slug(label, 50)}-{time.strftime('%Y%m%d-%H%M%S')}"
        with reporting_write_errors(parent):
            parent.mkdir(parents=True, exist_ok=True)
            for number in itertools.count(1):
                path = parent / (name if number == 1 else f"{name}-{number}")
                with contextlib.suppress(FileExistsError):  # Another run started in this second.
                    path.mkdir()
                    break
        return cls(path)

    def policy_at(self, steps: int) -> Path:
        """Return the path of the policy that `save_every` saves at this step count."""
        return self._policies / f"policy-{steps}.safetensors"

    def holds_files(self) -> bool:
        return any(os.path.lexists(path) for path in self._files)

    def clear(self) -> None:
        """Delete the run's files. The caller has checked that they hold no progress."""
        with self.locked(), reporting_write_errors(self.path):
            for path in (*self._files, self.episodes, self.status):
                path.unlink(missing_ok=True)

    def remove_if_unused(self) -> None:
        """Delete a folder that `create_under` made, if the run never began."""
        if {each.name for each in self.home.iterdir()} <= {self._lock.name}:
            self._lock.unlink(missing_ok=True)
            self.home.rmdir()

    def require_unused(self, schemas: SchemaLookup) -> None:
        """Raise `InputError` if a new run here would overwrite anything."""
        if self.config.exists() and not any(map(os.path.lexists, self._files[1:])):
            self.saved_config(schemas)  # This raises a better error if the user wrote config.yaml.
        if self.holds_files():
            raise InputError(
                f"{self.path} already holds a run. Go on with it (--resume, or resume=True), "
                "or choose another folder."
            )

    def require_no_file_in_the_way(self) -> None:
        """Raise `InputError` if a file has the name of this folder or of one of its parents."""
        if any(each.exists() and not each.is_dir() for each in (self.home, *self.home.parents)):
            raise InputError(f"{self.path} cannot be a run folder: a file is in the way.")

    def require_run(self) -> None:
        """Raise `InputError` unless the folder holds a run or a profile."""
        if (self.home / SUITE_FILE).exists():
            runs = sorted(path.parent for path in self.path.glob("**/seed-*/config.yaml"))
            example = f", such as {runs[0]}" if runs else ""
            raise InputError(f"{self.path} is a suite. Name one of its runs{example}.")
        if not self.holds_files():
            runs = sorted(path.parent for path in self.path.glob("*/profile.json"))
            hint = f" It holds runs, such as {runs[-1]}." if runs else ""
            state = known_state(self.home)
            if state == "running":
                raise InputError(f"The run in {self.path} is still setting up. Try again shortly.")
            if state in ("failed", "dead"):
                cause = StatusReader(self.home).status().summary()["cause"]
                raise InputError(f"The run in {self.path} ended while it was setting up. {cause}")
            raise InputError(f"{self.path} is not a run folder.{hint}")

    def saved_config(self, schemas: SchemaLookup) -> Config | None:
        """Return the config of the run in this folder, or None if there is no run."""
        if not self.holds_files():
            return None
        config = read_config(self.config, schemas)
        if not config.is_from_run:
            raise InputError(
                f"{self.config} was not written by a run, or is cut off, and a run here would "
                "overwrite it. Choose another folder."
            )
        return config

    @contextlib.contextmanager
    def locked(self) -> Iterator[FolderClaim]:
        """Create the folder, hold its lock, and delete files that a crash left half-written."""
        self.require_no_file_in_the_way()
        busy_message = (
            f"Another process is writing the run in {self.path}. Stop it, or choose another folder."
        )
        with sole_writer(self._lock, busy_message) as claim:
            for path in (*self._files, self.best, self.status):
                remove_drafts(path)
            for subfolder in (self.replay, self._policies):
                for draft in subfolder.glob(".*.safetensors.????????.tmp"):
                    draft.unlink(missing_ok=True)
            yield claim
