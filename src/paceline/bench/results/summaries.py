"""Read the state and the latest metrics of each run of a suite from its folder."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from paceline.algorithms.table import schema_of
from paceline.base.errors import PacelineError
from paceline.base.paths import stamp
from paceline.bench.planning.job import Job
from paceline.bench.planning.suite import Suite
from paceline.runs import metrics, status
from paceline.runs.folder import RunFolder
from paceline.runs.metrics import is_number

_METRICS = ("steps", "mean_return", "steps_per_s", "episodes", "eval_mean_return")


class RunSummary(NamedTuple):
    """How far the run of a job has come. The fields after `job` are keys of the JSON report."""

    job: Job
    state: str
    """A state from `status.json`, where `finished` also requires the whole budget, or one of:

    - `waiting`: the run has not started;
    - `changed`: its folder holds a run with other settings;
    - `damaged`: its files cannot be read.
    """
    steps: int = 0
    mean_return: float | None = None
    steps_per_s: float | None = None
    episodes: int | None = None
    cause: str | None = None
    eval_mean_return: float | None = None
    """The return of the evaluation after the run's latest iteration, if there was one."""

    @property
    def has_failed(self) -> bool:
        return self.state in ("failed", "changed", "damaged")

    def score(self, suite: Suite) -> float | None:
        """The return that counts in the suite's scores. A run that has not finished has none."""
        if self.state != "finished":
            return None
        return self.eval_mean_return if suite.score == "evaluation" else self.mean_return


class RunSummaries:
    """Reads the runs in a suite's folder, and reads one again only if it may have changed.

    `stamp_of` gives a number that changes whenever a file does.
    """

    def __init__(self, suite_folder: Path, stamp_of: Callable[[Path], int] = stamp) -> None:
        self._suite_folder = suite_folder
        self._stamp_of = stamp_of
        self._status_readers: dict[Path, status.StatusReader] = {}
        self._cache: dict[Path, tuple[list[int], RunSummary]] = {}
        """By the job's path, the stamps of the run's files and what was read from them."""

    def of(self, job: Job) -> RunSummary:
        folder = RunFolder(self._suite_folder / job.path)
        files = (folder.config, folder.metrics, folder.checkpoint, folder.status)
        try:
            stamps = [self._stamp_of(file) for file in files]
            summary = self._cached(job, stamps)
            if summary is None:
                summary = self._read(job, folder)
                self._cache[job.path] = (stamps, summary)
        except (PacelineError, OSError) as error:
            return RunSummary(job, "damaged", cause=status.cause_of(error))
        return summary

    def _cached(self, job: Job, stamps: list[int]) -> RunSummary | None:
        if job.path not in self._cache:
            return None
        cached_stamps, summary = self._cache[job.path]
        # Whether a process is alive can change while its files stay the same.
        depends_on_process = summary.state in ("running", "dead")
        if cached_stamps != stamps or summary.job != job or depends_on_process:
            return None
        return summary

    def _read(self, job: Job, folder: RunFolder) -> RunSummary:
        run_status = self._status_readers.setdefault(
            job.path, status.StatusReader(folder.home)
        ).status()
        row = metrics.last_row(folder.metrics)
        latest = {name: row[name] for name in _METRICS if is_number(row.get(name))}
        summary = RunSummary(job, run_status.state, cause=run_status.summary()["cause"], **latest)
        config = folder.saved_config(schema_of)
        changes = [] if config is None else job.changes_from(config)
        if changes:
            cause = f"This folder holds a run with other settings: {'; '.join(changes)}."
            return RunSummary(job, "changed", summary.steps, cause=cause)
        # A folder without `status.json`, even one that does not exist, reads as finished.
        if run_status.state == "finished" and summary.steps < job.steps:
            return summary._replace(state="stopped" if config else "waiting")
        return summary
