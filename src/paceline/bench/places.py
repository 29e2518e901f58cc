"""Where a suite's runs take place. `on_ray` has the other kind."""

from pathlib import Path
from typing import Protocol

from paceline.bench.job import Job
from paceline.bench.process import JobProcess, Order, Outcome
from paceline.envs.make import EnvSource
from paceline.ppo.ray.cluster import Needs
from paceline.timing.system import usable_cores


class Running(Protocol):
    news: list[str]
    """Warnings for the user, which the caller takes out."""

    def poll(self) -> Outcome | None:
        """How it went, once it is over."""

    def stop(self) -> None:
        """Ask it to save itself and end."""

    def close(self) -> None:
        """Wait a while for it to end, and then end it."""


class Place(Protocol):
    has_a_queue: bool
    """Whether runs may be started beyond its room, and then wait for their turn."""

    def room_for(self, job: Job) -> int:
        """How many such runs fit at once, as things stand."""

    def start(self, order: Order, folder: Path) -> Running: ...


def needs_of(job: Job, has_gpus: bool) -> Needs:
    settings = job.request().settings()
    threads, workers = settings.threads or 1, settings.n_workers
    takes_gpu = settings.device.startswith("cuda") or (
        settings.device == "auto" and has_gpus and EnvSource.of(job.env, settings).is_atari
    )
    return Needs(threads + workers if settings.overlap else max(threads, workers), int(takes_gpu))


def no_node_for(job: Job) -> str:
    return f"No node of the Ray cluster can hold {job}, which needs {needs_of(job, False)}."


class Here:
    has_a_queue = False

    def room_for(self, job: Job) -> int:
        return max(1, usable_cores() // needs_of(job, has_gpus=False).cpus)

    def start(self, order: Order, folder: Path) -> Running:
        return JobProcess(order, folder)
