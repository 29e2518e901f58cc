"""Open the collector that the settings call for: in this process, in workers, or on Ray."""

import dataclasses
import functools
from typing import TYPE_CHECKING

from paceline.base.errors import InputError
from paceline.collection.local import LocalCollector
from paceline.collection.protocols import Collector
from paceline.collection.teams.local import LocalTeamCollector
from paceline.collection.teams.protocols import TeamCollector
from paceline.envs.agents.batch import AgentBatch
from paceline.envs.batch import open_batch
from paceline.envs.make import EnvSource
from paceline.settings.common import AUTO, Settings

if TYPE_CHECKING:
    from paceline.collection.workers.placement import Placement

AnyCollector = Collector | TeamCollector


def check_workers(settings: Settings) -> None:
    if settings.step_timeout is not None and not settings.n_workers:
        raise InputError(
            "step_timeout needs workers: a hung step in this process cannot be stopped."
        )
    if settings.n_workers > settings.n_envs:
        raise InputError(
            f"workers={settings.workers} needs an environment for each, but "
            f"n_envs={settings.n_envs}. Set n_envs to {settings.workers} or more. A vector "
            "environment takes no workers."
        )


def open_collector(source: EnvSource, settings: Settings, ray: str | None) -> AnyCollector:
    """`ray` is the address of the cluster to run the workers on, if there is one."""
    n_workers = settings.n_workers
    if settings.workers == AUTO:
        from paceline.collection.workers.choosing import choose_workers

        n_workers = choose_workers(source, settings, ray)
    if n_workers and source.is_instance:
        raise InputError(
            "Workers make their own environments, but env is already made. "
            "Pass its id or a function that makes one, or set workers=0 and overlap=False."
        )
    check_workers(settings)
    source = dataclasses.replace(source, reads_state=settings.reads_state)
    if settings.vectorized and not source.is_atari:  # A game always runs in ale-py's vector.
        if n_workers:
            raise InputError(
                "vectorized makes one vector environment, which cannot be spread over workers. "
                "Leave out either vectorized, or workers and overlap."
            )
        source = dataclasses.replace(source, vector_size=settings.n_envs)
    if not n_workers:
        if ray is not None and settings.learner_count == 1:
            raise InputError("ray places the workers, but there are none. Set workers too.")
        batch = open_batch(source, range(settings.n_envs))
        return LocalTeamCollector(batch) if isinstance(batch, AgentBatch) else LocalCollector(batch)
    # Most runs need not import these.
    from paceline.collection.workers.group import WorkerGroup
    from paceline.collection.workers.pool import TeamPool, WorkerPool

    open_placement = functools.partial(_open_placement, ray, source, settings)
    group = WorkerGroup(source, settings.n_envs, n_workers, settings.step_timeout, open_placement)
    return WorkerPool(group) if group.info.roster is None else TeamPool(group)


def _open_placement(ray: str | None, source: EnvSource, settings: Settings) -> "Placement":
    if ray is None:
        from paceline.collection.workers.placement import LocalPlacement

        return LocalPlacement()
    from paceline.collection.ray.actors import RayPlacement

    source.check()  # This imports the user's modules, and only imported modules are sent to Ray.
    n_learners = settings.learner_count
    for_learners = n_learners * (settings.threads or 1) if n_learners > 1 else 0
    return RayPlacement(ray, "workers", settings.n_workers, spare_cpus=for_learners)
