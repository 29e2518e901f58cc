"""`from_sb3`: make an agent of paceline's with the policy of an SB3 model."""

import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from paceline.algorithms.table import agent_type
from paceline.base.errors import InputError, short_repr
from paceline.base.paths import as_path
from paceline.base.warnings import warn
from paceline.envs.make import EnvSource
from paceline.envs.spaces.layout import describe_spaces
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks.policy import Policy
from paceline.networks.spec import NetworkSpec, Weights
from paceline.sb3.conversion import files, normalizers
from paceline.sb3.conversion.hyperparameters import settings_of
from paceline.sb3.networks import network_settings, tensors_of
from paceline.sb3.off_policy import support as off_policy_support
from paceline.sb3.ppo import support as ppo_support
from paceline.settings import references
from paceline.settings.config import Config
from paceline.settings.recipes import PLAIN_RECIPE
from paceline.training.agent import Agent, agent_from_saved, algorithm_of
from paceline.training.state import TrainingState
from paceline.training.storage.files import Saved

_PLAIN_WRAPPERS = ("Monitor",)
"""With only these around it, an environment is the one that its id makes."""


def from_sb3(model: Any, env: Any = None, *, vecnormalize: Any = None, **settings: Any) -> Agent:
    """Return an agent that takes the actions of an SB3 model, from raw observations.

    The model must be a PPO, MaskablePPO, SAC, TD3 or DQN with MLPs. Files are unpickled, which can
    run any code, so convert only those that you trust.

    Args:
        model: An SB3 model, or the path of its zip.
        env: The environment to evaluate and train in, without `VecNormalize`. By default it is the
            model's own, if that was made from an id and nothing else.
        vecnormalize: A `VecNormalize`, or the file that it saved. By default it is the model's own.
        **settings: They replace those of the model, as in `PPO.load`.
    """
    path = as_path(model, "model") if isinstance(model, str | os.PathLike) else None
    if path is not None:
        model = files.read_model(path)
    class_name = _class_name(model)
    is_ppo = class_name.endswith("PPO")
    support = ppo_support if is_ppo else off_policy_support
    reason = next(support.unsupported_in_network(model), None)
    if np.any(getattr(model.action_space, "start", 0)):
        reason = "a discrete action that does not start at 0, which SB3 ignores"
    if reason is not None:
        raise InputError(
            f"This model cannot be converted, because of {reason}. Keep it in SB3, where "
            "`python -m paceline.sb3 SCRIPT` speeds up whatever it can."
        )
    kind = agent_type("ppo" if is_ppo else class_name)
    algorithm = algorithm_of(kind)
    schema = algorithm.schema
    normalizer = _normalizer(model, vecnormalize, path)
    given = settings_of(model, files.sb3_class(class_name), schema)
    given |= schema.parse(network_settings(model.policy))
    if normalizer is not None:
        given |= schema.parse(normalizers.normalizer_settings(normalizer))
    if env is None:
        env, env_settings = _registered_env(model)
        given |= schema.parse(env_settings)

    ours = schema.settings_type(**given)
    plan = SpacePlan(describe_spaces(model.observation_space, model.action_space))
    spec = algorithm.network_spec(plan, ours)
    moments = return_moments = None
    if normalizer is not None:
        space = model.observation_space
        moments = normalizers.observation_moments(normalizer, plan.observations, space)
        return_moments = normalizers.return_moments(normalizer)
    state = TrainingState(
        Policy(plan, spec, _weights(model, spec), moments, ours.clip_obs),
        return_moments=return_moments,
        steps=int(model.num_timesteps),
        is_masked=class_name == "MaskablePPO",
    )
    name = references.UNKNOWN_ENV if env is None else EnvSource(env).stored_name
    config = Config(schema, name, recipe=PLAIN_RECIPE, settings=given, is_from_run=True)
    return agent_from_saved(kind, Saved(config, state, None), env, settings)


def _class_name(model: Any) -> str:
    if not isinstance(model, BaseAlgorithm):
        raise InputError(f"from_sb3 takes an SB3 model or its zip, and not {short_repr(model)}.")
    packages = ("stable_baselines3", "sb3_contrib")
    name = next(
        each.__name__ for each in type(model).__mro__ if each.__module__.startswith(packages)
    )
    if name not in files.CLASS_NAMES:
        raise files.refusal_of_algorithm(type(model).__name__)
    return name


def _normalizer(model: Any, given: Any, path: Path | None) -> VecNormalize | None:
    if isinstance(given, VecNormalize):
        return given
    if given is not None:
        return files.read_vec_normalize(as_path(given, "vecnormalize"))
    own: VecNormalize | None = model.get_vec_normalize_env()
    if own is not None:
        return own
    nearby = None if path is None else files.statistics_near(path)
    # PPO keeps a raw observation only under `VecNormalize`. The others always keep one.
    if hasattr(model, "rollout_buffer") and model._last_original_obs is not None:
        warn(
            "This model was trained with VecNormalize. If that normalised the observations, the "
            f"actions will be wrong without {nearby or 'its file'}: give it as vecnormalize."
        )
    elif nearby is not None:
        warn(f"If this model was trained with {nearby}, give that as vecnormalize.")
    return None


def _registered_env(model: Any) -> tuple[str | None, dict[str, Any]]:
    """The id and the settings that make the model's environment again, if any are known to."""
    venv = model.env
    while type(venv) in (VecNormalize, VecMonitor):
        venv = venv.venv
    spec = None if venv is None or hasattr(venv, "venv") else venv.get_attr("spec", 0)[0]
    if spec is None or spec.id not in gymnasium.registry:
        return None, {}
    if any(each.name not in _PLAIN_WRAPPERS for each in spec.additional_wrappers):
        return None, {}
    registered = gymnasium.registry[spec.id]
    kwargs = {
        key: value
        for key, value in spec.kwargs.items()
        if key != "render_mode" and repr(value) != repr(registered.kwargs.get(key))
    }
    has_own_limit = spec.max_episode_steps != registered.max_episode_steps
    limit = spec.max_episode_steps if has_own_limit else None
    return spec.id, {"env_kwargs": kwargs, "max_episode_steps": limit}


def _weights(model: Any, spec: NetworkSpec) -> Weights:
    weights = dict(spec.actor.initial_head_weights())  # SB3 has only those that it trains.
    for name, parts in tensors_of(model).items():
        arrays = [part.detach().cpu().numpy() for part in parts]
        weights[name] = np.concatenate(arrays).astype(np.float32)
        if weights[name].shape != spec.shapes[name]:
            raise InputError(f"This model cannot be converted: the shape of {name} was changed.")
        if not np.isfinite(weights[name]).all():
            raise InputError(f"This model has diverged: {name} is not finite.")
    return weights
