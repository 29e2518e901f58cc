"""Keep a run folder up to date while training goes on."""

import time
from collections.abc import Mapping
from typing import Any

import msgspec

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.findings import diagnose
from paceline.ppo.state import Ended
from paceline.ppo.storage import Saved, write_saved
from paceline.runs import metrics
from paceline.runs.episodes import append_episodes
from paceline.runs.folder import RunFolder
from paceline.runs.profile import write_profile
from paceline.runs.provenance import provenance
from paceline.settings.config import record_text

CHECKPOINT_EVERY_S = 10.0


class Journal:
    """The caller holds the folder's lock."""

    def __init__(self, folder: RunFolder, start: Saved) -> None:
        self._folder = folder
        write_atomically(folder.config, record_text(start.config, provenance()).encode())
        metrics.rewind(folder.metrics, start.state.steps)
        metrics.rewind(folder.episodes, start.state.steps)
        self.save(start)

    def is_latest_writer_of(self, folder: RunFolder) -> bool:
        """Whether `folder` is ours, and holds the checkpoint that we left there."""
        ours = (
            folder.checkpoint.exists()
            and folder.checkpoint.resolve() == self._folder.checkpoint.resolve()
        )
        return ours and _fingerprint(folder) == self._fingerprint

    def log(self, own: Mapping[str, Any], added: Mapping[str, Any], ended: Ended) -> None:
        """Append a row. If what callbacks `added` cannot be logged, the rest still is."""
        append_episodes(self._folder.episodes, ended.records())
        try:
            metrics.append_row(self._folder.metrics, {**own, **added})
        except InputError:
            metrics.append_row(self._folder.metrics, own)
            raise

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= CHECKPOINT_EVERY_S

    def save(self, checkpoint: Saved) -> None:
        """The checkpoint goes last. It is what a resumed run believes, so nothing may lag it."""
        assert checkpoint.account is not None
        metrics.sync(self._folder.metrics)
        metrics.sync(self._folder.episodes)
        write_saved(self._folder.policy, checkpoint._replace(account=None))
        account = msgspec.structs.replace(checkpoint.account, findings=diagnose(checkpoint.account))
        write_profile(self._folder.profile, account)
        write_saved(self._folder.checkpoint, checkpoint)
        self._saved_at, self._fingerprint = time.monotonic(), _fingerprint(self._folder)
        self.saved_steps = checkpoint.state.steps


def _fingerprint(folder: RunFolder) -> tuple[int, int, int]:
    status = folder.checkpoint.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
