"""How each run of a suite stands, read from its folder."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from paceline.base.errors import PacelineError
from paceline.base.paths import stamp
from paceline.bench.job import Job
from paceline.runs import metrics, status
from paceline.runs.folder import RunFolder
from paceline.runs.metrics import is_number


class Standing(NamedTuple):
    job: Job
    state: str
    """A run's state, or `waiting`, `changed` or `damaged`. Only a whole budget is `finished`."""
    steps: int = 0
    mean_return: float | None = None
    steps_per_s: float | None = None
    episodes: int | None = None
    cause: str | None = None

    @property
    def has_failed(self) -> bool:
        return self.state in ("failed", "changed", "damaged")


class Standings:
    """A run whose files have not changed is not read again."""

    def __init__(self, home: Path, stamp_of: Callable[[Path], int] = stamp) -> None:
        self._home, self._stamp_of = home, stamp_of
        self._watches: dict[Path, status.Watch] = {}
        self._known: dict[Path, tuple[object, Standing]] = {}

    def of(self, job: Job) -> Standing:
        folder = RunFolder(self._home / job.path)
        try:
            files = (folder.config, folder.metrics, folder.checkpoint, folder.status)
            stamps = (job, *map(self._stamp_of, files))
            known, standing = self._known.get(job.path, (None, None))
            if standing is None or known != stamps or standing.state in ("running", "dead"):
                self._known[job.path] = _, standing = stamps, self._read(job, folder)
        except (PacelineError, OSError) as error:
            return Standing(job, "damaged", cause=status.cause_of(error))
        return standing

    def _read(self, job: Job, folder: RunFolder) -> Standing:
        found = self._watches.setdefault(job.path, status.Watch(folder.home)).status()
        row = metrics.last_row(folder.metrics)
        figures = {
            k: row[k]
            for k in ("steps", "mean_return", "steps_per_s", "episodes")
            if is_number(row.get(k))
        }
        standing = Standing(job, found.state, cause=found.cause, **figures)
        config = folder.saved_config()
        if config is not None and (changes := job.changes_from(config)):
            cause = f"This folder holds a run with other settings: {'; '.join(changes)}."
            return Standing(job, "changed", standing.steps, cause=cause)
        if found.state == "finished" and standing.steps < job.steps:
            return standing._replace(state="stopped" if config else "waiting")
        return standing
