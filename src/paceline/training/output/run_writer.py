"""Keep a run folder up to date while training goes on."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.findings import diagnose
from paceline.runs import metrics
from paceline.runs.episodes import append_episodes
from paceline.runs.folder import RunFolder
from paceline.runs.locks import FolderClaim
from paceline.runs.profile import write_profile
from paceline.runs.provenance import provenance
from paceline.settings.config import run_config_text
from paceline.training.replay.files import ReplayFiles
from paceline.training.state import FinishedEpisodes
from paceline.training.storage.files import Saved, write_saved

CHECKPOINT_EVERY_S = 10.0
# A save writes at most one whole replay buffer, so saving less often makes a fast run write less.
_MAX_SAVING_SHARE = 0.015
_MAX_INTERVAL_FACTOR = 6


class RunWriter:
    """Writes a run's config, metrics, policy and checkpoint, for as long as `claim` is in place."""

    def __init__(
        self, folder: RunFolder, claim: FolderClaim, start: Saved, replay_files: ReplayFiles | None
    ) -> None:
        """Drop any rows that were logged after `start`, and save it."""
        self.folder = folder
        self._claim = claim
        self._replay_files = replay_files
        self.saved_steps: int
        """The step count of the latest checkpoint."""
        claim.require_in_place()
        text = run_config_text(start.config, provenance(start.config.env))
        write_atomically(folder.config, text.encode())
        metrics.rewind(folder.metrics, start.state.steps)
        metrics.rewind(folder.episodes, start.state.steps)
        self.save(start)

    def is_latest_writer_of(self, folder: RunFolder) -> bool:
        """Whether `folder` is this writer's, and still holds the checkpoint that it left there."""
        is_same_folder = (
            folder.checkpoint.exists()
            and folder.checkpoint.resolve() == self.folder.checkpoint.resolve()
        )
        return is_same_folder and _checkpoint_fingerprint(folder) == self._fingerprint

    def log(
        self, own: Mapping[str, Any], added: Mapping[str, Any], finished: FinishedEpisodes
    ) -> None:
        """Append a row. If what callbacks `added` cannot be logged, the run's `own` still is."""
        self._claim.require_in_place()
        append_episodes(self.folder.episodes, finished.records())
        try:
            metrics.append_row(self.folder.metrics, {**own, **added})
        except InputError:
            metrics.append_row(self.folder.metrics, own)
            raise

    def replace_last_row(self, row: Mapping[str, Any]) -> None:
        self._claim.require_in_place()
        metrics.rewind(self.folder.metrics, row["steps"] - 1)
        metrics.append_row(self.folder.metrics, row)

    def save_policy(self, path: Path, policy: Saved) -> None:
        """Write a numbered policy or the best one. A checkpoint is then due, to keep up with it."""
        self._claim.require_in_place()
        write_saved(path, policy)
        self._saved_at = -math.inf

    @property
    def is_due(self) -> bool:
        """Whether it is time for another checkpoint. A slow save of a replay buffer delays it."""
        delayed_s = min(
            self._replay_save_s / _MAX_SAVING_SHARE, _MAX_INTERVAL_FACTOR * CHECKPOINT_EVERY_S
        )
        return time.monotonic() - self._saved_at >= max(CHECKPOINT_EVERY_S, delayed_s)

    def save(self, checkpoint: Saved) -> None:
        """The checkpoint is written last: a resumed run trusts it, so no file may be behind it."""
        assert checkpoint.account is not None
        self._claim.require_in_place()
        started_at = time.monotonic()
        replay = None
        if self._replay_files is not None:
            replay = self._replay_files.write_new(checkpoint.state.steps)
        metrics.sync(self.folder.metrics)
        metrics.sync(self.folder.episodes)
        write_saved(self.folder.policy, checkpoint._replace(account=None))
        account = msgspec.structs.replace(checkpoint.account, findings=diagnose(checkpoint.account))
        write_profile(self.folder.profile, account)
        write_saved(self.folder.checkpoint, checkpoint._replace(replay=replay))
        self._saved_at = time.monotonic()
        self._fingerprint = _checkpoint_fingerprint(self.folder)
        self.saved_steps = checkpoint.state.steps
        if self._replay_files is not None:
            self._replay_files.delete_unlisted()
        self._replay_save_s = 0.0 if replay is None else time.monotonic() - started_at


def _checkpoint_fingerprint(folder: RunFolder) -> tuple[int, int, int]:
    status = folder.checkpoint.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
