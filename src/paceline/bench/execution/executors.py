"""An executor starts jobs somewhere. The local one is here, and `ray_executor` has the other."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple, Protocol

from paceline.base.variables import environment_variables
from paceline.bench.execution.gpus import VISIBLE_DEVICES, local_gpus
from paceline.bench.execution.process import JobProcess, Outcome, Submission
from paceline.bench.planning.job import Job
from paceline.collection.ray.cluster import Resources
from paceline.envs.make import EnvSource
from paceline.settings.off_policy import OffPolicySettings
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


class _Holder(NamedTuple):
    """A job that was started, and the GPUs that it was shown."""

    process: JobProcess
    gpus: list[str]
    is_owner: bool
    """Whether it is sure to use them."""


class LocalExecutor:
    """Runs each job in a process on this machine. A job that takes a GPU has it to itself."""

    has_queue = False

    def __init__(self) -> None:
        self._holders: list[_Holder] = []

    def capacity(self, job: Job) -> int:
        gpus = _gpus_to_choose_from(job)
        needs = resources_for(job, has_gpus=bool(gpus))
        capacity = usable_cores() // needs.cpus
        if gpus and needs.gpus:
            capacity = min(capacity, len(gpus) // needs.gpus)
        return max(1, capacity)

    def start(self, submission: Submission, folder: Path) -> JobHandle:
        """A job that may turn out to have images is also shown the least used GPUs."""
        job = submission.job
        gpus = _gpus_to_choose_from(job)
        self._holders = [each for each in self._holders if not each.process.is_closed]
        owned = {gpu for each in self._holders if each.is_owner for gpu in each.gpus}
        shown = Counter(gpu for each in self._holders for gpu in each.gpus)
        by_use = sorted(gpus, key=lambda gpu: (gpu in owned, shown[gpu]))
        chosen = by_use[: job.request().settings().learner_count]
        with environment_variables({VISIBLE_DEVICES: ",".join(chosen)} if chosen else {}):
            process = JobProcess(submission, folder)
        is_owner = resources_for(job, has_gpus=True).gpus > 0
        self._holders.append(_Holder(process, chosen, is_owner))
        return process


def _gpus_to_choose_from(job: Job) -> tuple[str, ...]:
    """There are none for a job that runs on the CPU, or that names its GPU as in `cuda:1`."""
    settings = job.request().settings()
    may_use_torch = settings.learner != "fused" and not isinstance(settings, OffPolicySettings)
    return local_gpus() if may_use_torch and settings.device in ("auto", "cuda") else ()


def resources_for(job: Job, has_gpus: bool) -> Resources:
    """Return the CPUs and GPUs to reserve for a job. An Atari game takes a GPU if there is any."""
    settings = job.request().settings()
    threads = (settings.threads or 1) * settings.learner_count
    # Without `overlap`, the workers and the learner's threads take turns on the same cores.
    cpus = threads + settings.n_workers if settings.overlap else max(threads, settings.n_workers)
    takes_gpu = settings.device.startswith("cuda") or (
        settings.device == "auto" and has_gpus and EnvSource.of(job.env, settings).is_atari
    )
    return Resources(cpus, settings.learner_count if takes_gpu else 0)


def no_node_message(job: Job) -> str:
    needs = resources_for(job, has_gpus=False)
    return f"No node of the Ray cluster can hold {job}, which needs {needs}."
