"""Open the environments for a request, and settle the settings that depend on them."""

from dataclasses import dataclass, replace

from paceline.base.errors import InputError
from paceline.envs.batch import open_batch
from paceline.envs.make import EnvSource
from paceline.envs.memory import require_memory
from paceline.envs.transitions import EnvInfo, Plan
from paceline.ppo.body import warn_of_unused_encoder
from paceline.ppo.collector import LocalCollector
from paceline.ppo.compute import Compute, choose_compute
from paceline.ppo.network import Architecture
from paceline.ppo.protocols import Collector
from paceline.ppo.streams import fresh_seed
from paceline.settings.config import Config
from paceline.settings.recipes import Kind
from paceline.settings.request import ATARI, Request
from paceline.settings.schema import FIELDS, Settings

_FOR_OPENING = (
    *("n_envs", "env_kwargs", "max_episode_steps", "frame_skip", "frame_stack"),
    *("workers", "overlap", "step_timeout", *ATARI),
)


@dataclass(frozen=True, eq=False)
class Setup:
    """A request, resolved."""

    recipe: str
    settings: Settings
    seed: int
    source: EnvSource
    registered_id: str | None
    compute: Compute | None = None
    """None for a policy that was loaded without an environment."""

    def config(self, steps: int | None) -> Config:
        settings = {name: getattr(self.settings, name) for name in FIELDS}
        return Config(self.source.stored_name, steps, self.recipe, settings, is_record=True)


def check_workers(settings: Settings) -> None:
    if settings.step_timeout is not None and not settings.n_workers:
        raise InputError(
            "step_timeout needs workers: a hung step in this process cannot be stopped."
        )
    if settings.workers > settings.n_envs:
        raise InputError(
            f"workers={settings.workers} needs an environment for each, but "
            f"n_envs={settings.n_envs}. Set n_envs to {settings.workers} or more."
        )


def open_collector(source: EnvSource, settings: Settings, ray: str | None) -> Collector:
    workers = settings.n_workers
    if workers and source.is_instance:
        raise InputError(
            "Workers make their own environments, but env is already made. "
            "Pass its id or a function that makes one, or set workers=0 and overlap=False."
        )
    check_workers(settings)
    if not workers:
        if ray is not None:
            raise InputError("ray places the workers, but there are none. Set workers too.")
        return LocalCollector(open_batch(source, range(settings.n_envs)))
    from paceline.ppo.workers.pool import WorkerPool  # Loaded late: most runs have no workers.

    return WorkerPool(source, settings.n_envs, workers, settings.step_timeout, ray)


def opens_alike(first: Settings, second: Settings) -> bool:
    """Whether environments that were opened for one serve the other."""
    return all(repr(getattr(first, name)) == repr(getattr(second, name)) for name in _FOR_OPENING)


def resolve(request: Request, info: EnvInfo) -> Setup:
    plan = Plan(info.spaces)
    observations = plan.observations
    sizes = {"observation": observations.size + observations.n_pixels, "action": plan.actions.size}
    for role, size in sizes.items():
        if not size:
            raise InputError(f"The {role} space is empty, so there is nothing to learn.")
    lone_image = len(observations.parts) == len(observations.images) == 1
    kind = Kind(plan.actions.n_gaussian > 0, lone_image)
    settings = request.resolve(kind, info.n_envs)
    architecture = Architecture.of(plan, settings)
    warn_of_unused_encoder(observations, settings.encoder)
    _check_memory(plan, architecture, settings)
    compute = choose_compute(plan, architecture, settings)
    seed = fresh_seed() if settings.seed is None else settings.seed
    settings = replace(settings, seed=seed, workers=settings.n_workers)
    source = EnvSource.of(request.env, settings)
    return Setup(request.recipe_name(kind), settings, seed, source, info.registered_id, compute)


def _check_memory(plan: Plan, architecture: Architecture, settings: Settings) -> None:
    observations, actions, body = plan.observations, plan.actions, architecture.body
    # A rollout is held raw, scaled, and as the learner's table. So are two states and the learner.
    floats = observations.size + actions.size + actions.n_logits
    floats += 0 if body is None else body.memory_size
    # Pixels are held as collected, for this rollout and the last, and as the encoder wants them.
    sample_bytes = 16 * floats + 3 * observations.n_pixels + 150
    n_steps, n_envs = settings.n_steps, settings.n_envs
    require_memory(
        sample_bytes * n_steps * n_envs, f"A rollout of n_steps={n_steps:,} by n_envs={n_envs}"
    )
    parameters = architecture.n_parameters
    parameters += 0 if body is None else body.rough_parameters(observations, settings)
    require_memory(48 * parameters, f"The network, with about {parameters:,} parameters,")
