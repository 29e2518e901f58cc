"""Run jobs as Ray tasks.

The nodes need share no disk with the driver, which is the process that runs the suite. A task
trains in a temporary folder on its node, and streams that folder's changes back to the driver.
"""

import contextlib
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from paceline.base.errors import PacelineError
from paceline.base.variables import environment_variables
from paceline.bench.execution.executors import JobHandle, no_node_message, resources_for
from paceline.bench.execution.folder_sync import ChangeTracker, FileChange, apply_changes
from paceline.bench.execution.process import JobProcess, Outcome, Submission
from paceline.bench.planning.job import Job
from paceline.collection.ray.cluster import Resources, capacity_for
from paceline.collection.ray.shipment import CodeBundle
from paceline.runs.folder import RunFolder
from paceline.runs.locks import FolderLostError
from paceline.runs.status import Heartbeat, cause_of

_UPDATE_INTERVAL_S = 2.0
_POLL_INTERVAL_S = 0.1
_NODE_CHECK_INTERVAL_S = 2.0
_NO_NODE_TIMEOUT_S = 20.0
"""A job fails if no living node has been large enough for it for this long."""
_QUEUE_WARNING_S = 20.0
_CANCEL_TIMEOUT_S = 5.0
_MAX_ATTEMPTS = 3


class RayExecutor:
    """An `Executor` for the cluster that the `ray` module is connected to."""

    has_queue = True

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._shipment = ray.put(CodeBundle.pack())
        self._has_gpus = capacity_for(ray, Resources(cpus=1, gpus=1)) > 0

    def capacity(self, job: Job) -> int:
        return capacity_for(self._ray, resources_for(job, self._has_gpus))

    def start(self, submission: Submission, folder: Path) -> JobHandle:
        job = submission.job
        needs = resources_for(job, self._has_gpus)
        if needs.gpus:  # Ray shows a task only its own GPU, which is then number 0.
            job = job._replace(settings=job.settings | {"device": "cuda"})
        return _RayJob(self._ray, self._shipment, submission._replace(job=job), needs, folder)


class _Update(NamedTuple):
    """What a task sends to the driver. Only the last update has an outcome."""

    changes: list[FileChange]
    warnings: list[str]
    outcome: Outcome | None = None


class _RayJob:
    """The driver's `JobHandle` for a task. It locks and writes the run's folder in the suite."""

    def __init__(
        self, ray: Any, shipment: Any, submission: Submission, needs: Resources, folder: Path
    ) -> None:
        self._ray = ray
        self._shipment = shipment
        self._submission = submission
        self._needs = needs
        self._folder = folder
        self._lost_attempts = 0
        self._has_started = False
        self.warnings: list[str] = []
        with contextlib.ExitStack() as stack:
            self._claim = stack.enter_context(RunFolder(folder).locked())
            self._heartbeat = Heartbeat(folder, self._claim)
            self._submit()
            self._folder_lock = stack.pop_all()

    def _submit(self) -> None:
        """Start a task with the folder's files, so that it resumes from their checkpoint."""
        options = {"num_cpus": self._needs.cpus, "num_gpus": self._needs.gpus, "max_retries": 0}
        task = self._ray.remote(scheduling_strategy="SPREAD", **options)(_run_on_node)
        files = ChangeTracker(self._folder).changes()
        self._updates = task.remote(self._shipment, self._submission, files, self._needs)
        self._node_seen_at = time.monotonic()
        self._queue_warning_time = time.monotonic() + _QUEUE_WARNING_S

    def poll(self) -> Outcome | None:
        outcome = self._receive_updates()
        if self._has_started:
            self._heartbeat.beat()
        if outcome is None and self._has_no_node():
            return Outcome("failed", no_node_message(self._submission.job))
        if time.monotonic() > self._queue_warning_time:
            self._queue_warning_time = math.inf
            self.warnings.append(
                "Runs are waiting in Ray's queue: other work holds what they need."
            )
        if outcome is not None and outcome.state == "finished":
            self._heartbeat.end()
            self._updates = None
        return outcome

    def _has_no_node(self) -> bool:
        """Whether the cluster has gone too long without a node that is large enough for the job."""
        now = time.monotonic()
        if now - self._node_seen_at > _NODE_CHECK_INTERVAL_S and capacity_for(
            self._ray, self._needs
        ):
            self._node_seen_at = now
        return now - self._node_seen_at > _NO_NODE_TIMEOUT_S

    def _receive_updates(self) -> Outcome | None:
        """Apply the updates that have arrived, and return the outcome if the job has ended."""
        errors = self._ray.exceptions
        try:
            while self._is_ready(self._updates, timeout_s=0):
                update: _Update = self._ray.get(next(self._updates))
                if not self._has_started:
                    self._heartbeat.begin()
                    self._has_started = True
                self._queue_warning_time = math.inf
                self._claim.require_in_place()
                apply_changes(self._folder, update.changes)
                self.warnings += update.warnings
                if update.outcome is not None:
                    return update.outcome
        except errors.RayTaskError as error:
            return Outcome("failed", f"Its node cannot run it: {cause_of(error.cause)}")
        except FolderLostError as error:
            return Outcome("lost", str(error))
        except PacelineError as error:
            return Outcome("failed", cause_of(error))
        except (errors.RayError, StopIteration) as error:
            self._lost_attempts += 1
            if self._lost_attempts == _MAX_ATTEMPTS:
                return Outcome("failed", f"Ray lost it {_MAX_ATTEMPTS} times: {cause_of(error)}")
            job = self._submission.job
            self.warnings.append(f"Ray lost {job} with its node, so it is run again.")
            self._submit()
        return None

    def _is_ready(self, reference: Any, timeout_s: float) -> bool:
        ready, _ = self._ray.wait([reference], timeout=timeout_s)
        return bool(ready)

    def stop(self) -> None:
        """Cancel the task, which then cleans up its node. The folder keeps the last update."""
        self._ray.cancel(self._updates)

    def close(self) -> None:
        with self._folder_lock:
            if self._updates is None:  # The job has finished.
                return
            self.stop()
            if not self._is_ready(self._updates.completed(), _CANCEL_TIMEOUT_S):
                self._ray.cancel(self._updates, force=True)
            if self._has_started:
                self._heartbeat.end(KeyboardInterrupt())  # The run's state becomes `stopped`.


def _run_on_node(
    shipment: CodeBundle, submission: Submission, files: list[FileChange], reserved: Resources
) -> Iterator[_Update]:
    """The Ray task: run the job in a child process, and yield an update every few seconds."""
    with tempfile.TemporaryDirectory(prefix="paceline-") as scratch:
        folder = Path(scratch, "run")
        apply_changes(folder, files)
        files.clear()  # They may hold a whole replay buffer.
        tracker = ChangeTracker(folder)
        tracker.changes()  # The driver has these files already.
        # Ray leaves every GPU visible to a task that reserved none, and device=auto would take one.
        hidden_gpus = {} if reserved.gpus else {"CUDA_VISIBLE_DEVICES": ""}
        with shipment.unpacked(Path(scratch, "code")), environment_variables(hidden_gpus):
            process = JobProcess(submission, folder)
        with contextlib.closing(process):
            sent_at = -math.inf
            outcome = None
            try:
                while (outcome := process.poll()) is None:
                    if time.monotonic() - sent_at > _UPDATE_INTERVAL_S:
                        warnings = process.warnings.copy()
                        process.warnings.clear()
                        yield _Update(tracker.changes(), warnings)
                        sent_at = time.monotonic()
                    time.sleep(_POLL_INTERVAL_S)
            finally:
                if outcome is None:
                    process.stop()
        last_update = _Update(tracker.changes(), process.warnings, outcome)
    # The temporary folder is removed first, because the driver may end Ray as soon as it has this.
    yield last_update
