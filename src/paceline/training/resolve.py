"""Settle the parts of a request that depend on its open environments."""

from dataclasses import dataclass, replace
from typing import Any

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.envs.agents.grouping import Grouping
from paceline.envs.make import EnvSource
from paceline.envs.spaces.plan import SpacePlan
from paceline.envs.stepping.transitions import EnvInfo, Roster
from paceline.networks.compute import Compute
from paceline.settings.common import ATARI_SETTINGS, AUTO, Settings
from paceline.settings.multi_agent import ANY_OTHER, MultiAgentSettings, no_section_error
from paceline.settings.recipes import LARGE_OBSERVATION, EnvKind
from paceline.settings.request import Request
from paceline.training.algorithm import Algorithm, MultiAgentAlgorithm, OneBehaviorAlgorithm
from paceline.training.teams.forming import sort_into_groups
from paceline.training.teams.new_policies import require_something_to_learn
from paceline.training.teams.one_behavior import behaviors_in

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
    "grids_are_images",
    "reads_state",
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
    return all(
        repr(getattr(first, name)) == repr(getattr(second, name)) for name in _SETTINGS_FOR_OPENING
    )


def resolve(
    algorithm: Algorithm[Any], request: Request, info: EnvInfo, drawn_seed: int
) -> ResolvedRequest:
    """Choose the recipe and the compute for the open environments.

    `drawn_seed` serves if the request has none.
    """
    if info.roster is None:
        kind, settings, compute = _resolve_for_one_agent(algorithm, request, info)
    elif info.roster.has_behaviors and isinstance(algorithm, OneBehaviorAlgorithm):
        _require_one_behavior(algorithm, request, info.roster)
        kind, settings, compute = _resolve_for_one_agent(algorithm, request, info)
        algorithm.check_for_one_behavior(settings)
    else:
        kind, settings, compute = _resolve_for_many(algorithm, request, info.n_envs, info.roster)
    seed = drawn_seed if settings.seed is None else settings.seed
    workers = AUTO if settings.workers == AUTO else settings.n_workers
    settings = replace(settings, seed=seed, workers=workers)
    source = EnvSource.of(request.env, settings)
    recipe = request.recipe_name(kind)
    return ResolvedRequest(recipe, settings, seed, source, info.registered_id, compute)


def _kind_of(plans: list[SpacePlan]) -> EnvKind:
    observations = [plan.observations for plan in plans]
    return EnvKind(
        continuous=any(plan.actions.n_gaussian for plan in plans),
        lone_image=all(len(each.parts) == len(each.images) == 1 for each in observations),
        large_observation=any(each.size > LARGE_OBSERVATION for each in observations),
    )


def _resolve_for_one_agent(
    algorithm: Algorithm[Any], request: Request, info: EnvInfo
) -> tuple[EnvKind, Settings, Compute]:
    plan = SpacePlan(info.spaces)
    require_something_to_learn(plan)
    kind = _kind_of([plan])
    settings = request.final_settings(kind, info.n_envs)
    if isinstance(settings, MultiAgentSettings) and (names := settings.multi_agent_choices()):
        advice = ", or use critic_keys" if names[0] == "central_critic" else ""
        raise InputError(
            f"{names[0]} is for a PettingZoo environment, and this one has a single agent. Leave "
            f"it out{advice}."
        )
    spec = algorithm.network_spec(plan, settings)
    return (
        kind,
        settings,
        algorithm.select_compute(plan, spec, replace(settings, workers=info.n_workers)),
    )


def _require_one_behavior(algorithm: Algorithm[Any], request: Request, roster: Roster) -> None:
    behaviors = behaviors_in(roster)
    if len(behaviors) > 1:
        raise InputError(
            f"The game has the behaviours {short_repr(behaviors)}, but "
            f"{algorithm.schema.class_name} trains a single one. Use PPO (--algo ppo)."
        )
    sections = request.behavior_steps
    if sections is not None and behaviors[0] not in sections and ANY_OTHER not in sections:
        raise no_section_error(behaviors[0], sections)
    if SpacePlan(next(iter(roster.spaces.values()))).actions.heads:
        raise InputError(
            f"The behaviour {short_repr(behaviors[0])} has discrete actions, and paceline's "
            f"{algorithm.schema.class_name} takes only continuous ones. Use PPO for it."
        )


def _resolve_for_many(
    algorithm: Algorithm[Any], request: Request, n_envs: int, roster: Roster
) -> tuple[EnvKind, Settings, Compute]:
    """Each policy has a compute of its own. The run's is the most demanding of them."""
    given = request.settings()
    if not isinstance(algorithm, MultiAgentAlgorithm) or not isinstance(given, MultiAgentSettings):
        advice = "Only PPO can: use PPO (--algo ppo)."
        if roster.has_behaviors:
            advice = "Use PPO, or for one behaviour with continuous actions SAC."
        raise InputError(
            f"{EnvSource(request.env).label} has many agents, which {algorithm.schema.class_name} "
            f"cannot train. {advice}"
        )
    if given.learner_count > 1:
        raise InputError(
            f"n_learners is for a single agent, and {EnvSource(request.env).label} has many. Leave "
            "it out."
        )
    groups = sort_into_groups(Grouping(given.policies, given.fixed), roster)
    learning = {key: agents for key, agents in groups.items() if key.label not in given.fixed}
    if not learning:
        raise InputError("fixed names every agent, so none would learn. Leave one out of it.")
    labels = {ANY_OTHER, *(key.label for key in groups)}
    unknown = [label for label in given.policy_settings if label not in labels]
    if unknown and roster.is_complete:
        raise InputError(
            f"policy_settings names {short_repr(unknown[0])}, which is not a policy."
            + did_you_mean(unknown[0], labels)
        )
    plans = {key: SpacePlan(roster.spaces[agents[0]]) for key, agents in learning.items()}
    for key, plan in plans.items():
        require_something_to_learn(plan, learning[key][0])
    kind = _kind_of(list(plans.values()))
    settings = request.final_settings(kind, n_envs, len(roster.spaces))
    computes = []
    for key, plan in plans.items():
        own = settings.for_policy(key.label)
        spec = algorithm.network_spec(plan, own)
        computes.append(algorithm.select_compute(plan, spec, own, len(learning[key])))
    return kind, settings, max(computes, key=lambda each: (each.learner == "torch", each.threads))
