"""Settle the parts of a request that depend on its open environments."""

from dataclasses import dataclass, replace
from typing import Any

from paceline.base.errors import InputError
from paceline.collection.seeding import fresh_seed
from paceline.envs.make import EnvSource
from paceline.envs.stepping.transitions import EnvInfo, SpacePlan
from paceline.networks.compute import Compute
from paceline.settings.common import ATARI_SETTINGS, Settings
from paceline.settings.recipes import LARGE_OBSERVATION, EnvKind
from paceline.settings.request import Request
from paceline.training.algorithm import Algorithm

_SETTINGS_FOR_OPENING = (
    "n_envs",
    "env_kwargs",
    "max_episode_steps",
    "wrappers",
    "obs_keys",
    "vectorized",
    "frame_skip",
    "frame_stack",
    "workers",
    "overlap",
    "step_timeout",
    *ATARI_SETTINGS,
)


@dataclass(frozen=True, eq=False)
class ResolvedRequest:
    """A request with nothing left open: what the run really uses."""

    recipe: str
    settings: Settings
    seed: int
    source: EnvSource
    registered_id: str | None
    compute: Compute | None = None
    """It is None for a policy that was loaded without an environment."""


def open_the_same_envs(first: Settings, second: Settings) -> bool:
    """Whether environments that were opened for one set of settings also serve the other."""
    return first.grids_are_images == second.grids_are_images and all(
        repr(getattr(first, name)) == repr(getattr(second, name)) for name in _SETTINGS_FOR_OPENING
    )


def resolve(algorithm: Algorithm[Any], request: Request, info: EnvInfo) -> ResolvedRequest:
    """Choose the recipe and the compute for the open environments, and draw a seed."""
    plan = SpacePlan(info.spaces)
    observations = plan.observations
    if not observations.size + observations.n_pixels:
        raise InputError("The observation space is empty, so there is nothing to learn.")
    if not plan.actions.size:
        raise InputError("The action space is empty, so there is nothing to learn.")
    kind = EnvKind(
        continuous=plan.actions.n_gaussian > 0,
        lone_image=len(observations.parts) == len(observations.images) == 1,
        large_observation=observations.size > LARGE_OBSERVATION,
    )
    settings = request.final_settings(kind, info.n_envs)
    spec = algorithm.network_spec(plan, settings)
    compute = algorithm.select_compute(plan, spec, settings)
    seed = fresh_seed() if settings.seed is None else settings.seed
    settings = replace(settings, seed=seed, workers=settings.n_workers)
    source = EnvSource.of(request.env, settings)
    recipe = request.recipe_name(kind)
    return ResolvedRequest(recipe, settings, seed, source, info.registered_id, compute)
