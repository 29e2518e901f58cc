"""Start jobs as an executor has room for them, until each has finished or failed."""

import contextlib
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from paceline.base.errors import PacelineError
from paceline.bench.execution.executors import Executor, JobHandle
from paceline.bench.execution.process import Outcome, Submission
from paceline.bench.execution.progress import SuiteProgress
from paceline.bench.planning.job import Job
from paceline.bench.results.summaries import RunSummaries, RunSummary
from paceline.bench.results.tables import format_score
from paceline.runs.folder import RunFolder
from paceline.runs.locks import BusyError, FolderClaim
from paceline.runs.setting_up import record_early_end
from paceline.runs.status import Heartbeat, cause_of, known_state
from paceline.training.interrupts import Interrupts

_POLL_INTERVAL_S = 0.05
_CAPACITY_REFRESH_S = 5.0
"""How often the executor is asked for its capacity again, since a cluster grows and shrinks."""


class Scheduler:
    """Runs at most `max_jobs` jobs at once or, if that is None, as many as the executor holds."""

    def __init__(
        self,
        suite_folder: Path,
        executor: Executor,
        progress: SuiteProgress,
        max_jobs: int | None,
        heartbeat: Heartbeat,
    ) -> None:
        self._heartbeat = heartbeat
        self._suite_folder = suite_folder
        self._executor = executor
        self._progress = progress
        self._max_jobs = max_jobs
        self._summaries = RunSummaries(suite_folder)
        self._active: list[tuple[Job, JobHandle]] = []
        self._shown_warnings: set[str] = set()
        self._loads: dict[tuple[str, str], float] = {}
        """The fraction of the executor that one job takes, by environment and variant."""
        self._loads_cleared_at = 0.0
        self.failures: dict[Path, str] = {}
        """The cause of each failure, by the job's path."""

    def run(self, submissions: Sequence[Submission]) -> None:
        """Run every job. Ctrl-C or SIGTERM stops the active ones and raises `KeyboardInterrupt`."""
        waiting = deque(submissions)
        jobs = [submission.job for submission in submissions]
        with (
            Interrupts() as interrupts,
            contextlib.closing(self._progress),
            contextlib.closing(FolderClaim(self._suite_folder)) as claim,
        ):
            try:
                while waiting or self._active:
                    # An interrupt in between could leave a started job out of `_active`.
                    interrupts.hold()
                    claim.require_in_place()
                    self._heartbeat.beat()
                    self._poll_active_jobs()
                    while waiting and self._has_room(waiting[0].job):
                        self._start(waiting.popleft())
                    interrupts.release()
                    if self._progress.is_due():
                        self._draw_progress(jobs)
                    time.sleep(_POLL_INTERVAL_S)
            finally:
                self._stop_active_jobs()

    def _has_room(self, job: Job) -> bool:
        if self._max_jobs is not None:
            if len(self._active) >= self._max_jobs:
                return False
            if self._executor.has_queue:
                return True
        if time.monotonic() - self._loads_cleared_at > _CAPACITY_REFRESH_S:
            self._loads.clear()
            self._loads_cleared_at = time.monotonic()
        load = self._load_of(job) + sum(self._load_of(active) for active, _ in self._active)
        return load < 1 + 1e-9  # The margin allows for rounding.

    def _load_of(self, job: Job) -> float:
        key = (job.env, job.variant)
        if key not in self._loads:
            self._loads[key] = 1 / max(1, self._executor.capacity(job))
        return self._loads[key]

    def _start(self, submission: Submission) -> None:
        job = submission.job
        try:
            handle = self._executor.start(submission, self._suite_folder / job.path)
        except BusyError as error:
            self._record_outcome(job, Outcome("busy", str(error)))
        except PacelineError as error:
            self._record_outcome(job, Outcome("failed", cause_of(error)))
        else:
            self._active.append((job, handle))

    def _poll_active_jobs(self) -> None:
        for job, handle in list(self._active):
            outcome = handle.poll()
            while handle.warnings:
                self._warn_once(handle.warnings.pop(0))
            if outcome is not None:
                self._active.remove((job, handle))
                handle.close()
                self._record_outcome(job, outcome)

    def _stop_active_jobs(self) -> None:
        """Ask every job to stop before waiting for any, so that they all save at the same time."""
        with contextlib.ExitStack() as stack:
            for job, handle in self._active:
                stack.callback(self._mark_as_stopped, job)
                stack.callback(handle.close)
                handle.stop()

    def _mark_as_stopped(self, job: Job) -> None:
        """A run that is still setting up ends at once on SIGTERM, without writing its status."""
        folder = RunFolder(self._suite_folder / job.path)
        if known_state(folder.home) == "dead":
            record_early_end(folder, KeyboardInterrupt())

    def _warn_once(self, warning: str) -> None:
        if warning not in self._shown_warnings:
            self._shown_warnings.add(warning)
            self._progress.say(f"Warning: {warning}")

    def _record_outcome(self, job: Job, outcome: Outcome) -> None:
        if outcome.state == "finished":
            mean_return = format_score(self._summaries.of(job).mean_return)
            self._progress.say(f"Finished {job}: mean return {mean_return}")
        elif outcome.state == "busy":
            self._progress.say(f"Left {job} to the other process that is running it.")
        else:
            cause = outcome.cause or "It was stopped by a signal."
            self.failures[job.path] = cause
            if outcome.state != "lost":
                # A process that crashed could not write this status itself.
                Heartbeat(self._suite_folder / job.path).end(PacelineError(cause))
            self._progress.say(f"Failed: {job}. {cause}")

    def _draw_progress(self, jobs: Sequence[Job]) -> None:
        active_runs = [self._summary_to_show(job) for job, _ in self._active]
        self._progress.draw([self._summary_to_show(job) for job in jobs], active_runs)

    def _summary_to_show(self, job: Job) -> RunSummary:
        """A run that failed in an earlier call is shown as waiting, since it is tried again."""
        summary = self._summaries.of(job)
        if summary.has_failed and job.path not in self.failures:
            return summary._replace(state="waiting")
        return summary
