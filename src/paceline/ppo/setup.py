"""Open the environments for a request, and settle the settings that depend on them."""

import warnings
from dataclasses import dataclass, replace

from paceline.base.errors import InputError
from paceline.envs.batch import open_batch
from paceline.envs.make import EnvSource
from paceline.envs.memory import require_memory
from paceline.envs.transitions import EnvInfo, Plan
from paceline.ppo.collector import LocalCollector
from paceline.ppo.network import Architecture
from paceline.ppo.protocols import Collector
from paceline.ppo.streams import fresh_seed
from paceline.settings.config import Config
from paceline.settings.request import Request
from paceline.settings.schema import FIELDS, Settings

_FOR_OPENING = (
    *("n_envs", "env_kwargs", "max_episode_steps", "frame_skip", "frame_stack"),
    *("workers", "overlap", "step_timeout"),
)


@dataclass(frozen=True, eq=False)
class Setup:
    """A request, resolved."""

    recipe: str
    settings: Settings
    seed: int
    source: EnvSource
    registered_id: str | None

    def config(self, steps: int | None) -> Config:
        settings = {name: getattr(self.settings, name) for name in FIELDS}
        return Config(self.source.stored_name, steps, self.recipe, settings, is_record=True)


def open_collector(source: EnvSource, settings: Settings) -> Collector:
    workers = max(settings.workers, settings.overlap)
    if not workers:
        if settings.step_timeout is not None:
            raise InputError(
                "step_timeout needs workers: a hung step in this process cannot be stopped."
            )
        return LocalCollector(open_batch(source, range(settings.n_envs)))
    from paceline.ppo.workers.pool import WorkerPool  # Loaded late: most runs have no workers.

    return WorkerPool(source, settings.n_envs, workers, settings.step_timeout)


def opens_alike(first: Settings, second: Settings) -> bool:
    """Whether environments that were opened for one serve the other."""
    return all(repr(getattr(first, name)) == repr(getattr(second, name)) for name in _FOR_OPENING)


def resolve(request: Request, info: EnvInfo) -> Setup:
    plan = Plan(info.spaces)
    for role, size in (("observation", plan.observations.size), ("action", plan.actions.size)):
        if not size:
            raise InputError(f"The {role} space is empty, so there is nothing to learn.")
    recipe, settings = request.resolve(plan.actions.n_gaussian > 0, info.n_envs)
    _check_memory(plan, settings)
    if plan.observations.image_columns:
        warnings.warn(
            "The observations hold an image, which an MLP takes as a flat vector and learns "
            "little from. paceline has no convolutional network.",
            stacklevel=3,
        )
    seed = fresh_seed() if settings.seed is None else settings.seed
    settings = replace(settings, seed=seed, workers=max(settings.workers, int(settings.overlap)))
    return Setup(recipe, settings, seed, EnvSource.of(request.env, settings), info.registered_id)


def _check_memory(plan: Plan, settings: Settings) -> None:
    # A rollout is held raw, scaled, and as the learner's table. So are two states and the learner.
    sample_bytes = 16 * (plan.observations.size + plan.actions.size + plan.actions.n_logits) + 150
    n_steps, n_envs = settings.n_steps, settings.n_envs
    require_memory(
        sample_bytes * n_steps * n_envs, f"A rollout of n_steps={n_steps:,} by n_envs={n_envs}"
    )
    parameters = Architecture.of(plan, settings).n_parameters
    require_memory(48 * parameters, f"net_arch, with {parameters:,} parameters,")
