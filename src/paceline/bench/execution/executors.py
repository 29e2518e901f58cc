"""An executor starts jobs somewhere. The local one is here, and `ray_executor` has the other."""

from pathlib import Path
from typing import Protocol

from paceline.bench.execution.process import JobProcess, Outcome, Submission
from paceline.bench.planning.job import Job
from paceline.collection.ray.cluster import Resources
from paceline.envs.make import EnvSource
from paceline.timing.system import usable_cores


class JobHandle(Protocol):
    """The scheduler's handle on a job that has been started."""

    warnings: list[str]
    """Warnings for the user that have arrived. The caller removes those that it has shown."""

    def poll(self) -> Outcome | None:
        """Return the job's outcome, or None if it has not ended. This does not wait."""

    def stop(self) -> None:
        """Ask the job to save a checkpoint and end."""

    def close(self) -> None:
        """Give the job some seconds to end, and then kill it."""


class Executor(Protocol):
    has_queue: bool
    """Whether jobs may be started beyond the capacity, to wait there for their turn."""

    def capacity(self, job: Job) -> int:
        """Return how many jobs like this one could run at once, on the hardware that is up now."""

    def start(self, submission: Submission, folder: Path) -> JobHandle:
        """Start a job that writes its run to `folder`."""


class LocalExecutor:
    """Runs each job in a process on this machine."""

    has_queue = False

    def capacity(self, job: Job) -> int:
        return max(1, usable_cores() // resources_for(job, has_gpus=False).cpus)

    def start(self, submission: Submission, folder: Path) -> JobHandle:
        return JobProcess(submission, folder)


def resources_for(job: Job, has_gpus: bool) -> Resources:
    """Return the CPUs and GPUs to reserve for a job. An Atari game takes a GPU if there is any."""
    settings = job.request().settings()
    threads = settings.threads or 1
    # Without `overlap`, the workers and the learner's threads take turns on the same cores.
    cpus = threads + settings.n_workers if settings.overlap else max(threads, settings.n_workers)
    takes_gpu = settings.device.startswith("cuda") or (
        settings.device == "auto" and has_gpus and EnvSource.of(job.env, settings).is_atari
    )
    return Resources(cpus, 1 if takes_gpu else 0)


def no_node_message(job: Job) -> str:
    needs = resources_for(job, has_gpus=False)
    return f"No node of the Ray cluster can hold {job}, which needs {needs}."
