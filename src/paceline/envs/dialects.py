"""Recognise which kind of environment an object is, without importing the library behind it."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from paceline.base.errors import InputError, brief
from paceline.envs.adapters.dm_env import DmEnv
from paceline.envs.adapters.old_gym import OldGym, takes
from paceline.envs.adapters.sb3 import Sb3VecEnv

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]


def is_environment(candidate: object) -> bool:
    has_methods = hasattr(candidate, "step") and hasattr(candidate, "reset")
    return has_methods and not isinstance(candidate, type)


def adapt(env: Any) -> AnyEnv:
    """Return a Gymnasium environment or vector environment: `env` itself if it is one."""
    if not is_environment(env):
        raise InputError(
            f"{brief(env)} is not an environment: it has no step and reset. Pass a Gymnasium id, "
            "an environment, or a function that returns one."
        )
    if isinstance(env, VectorEnv):
        return env
    if hasattr(env, "observation_spec") and not isinstance(env, gym.Env):
        return DmEnv(env)
    for name in ("observation_space", "action_space"):
        if getattr(env, name, None) is None:
            raise InputError(f"{type(env).__name__} has no {name}. Set it in __init__.")
    if isinstance(env, gym.Env):
        return env if takes(env.reset, "seed") and takes(env.reset, "options") else OldGym(env)
    if hasattr(env, "env_method"):
        return Sb3VecEnv(env)
    if hasattr(env, "num_envs"):
        raise InputError(
            f"{type(env).__name__} is a vector environment of a kind that paceline does not know. "
            "Pass a function that makes one environment, and n_envs."
        )
    return OldGym(env)


def core_of(env: AnyEnv) -> object:
    """The user's own object, beneath every wrapper and adapter."""
    core = env.unwrapped
    if isinstance(core, Sb3VecEnv):
        return core.venv
    return getattr(core.env, "unwrapped", core.env) if isinstance(core, OldGym | DmEnv) else core


def refuse_normalizers(env: AnyEnv) -> None:
    """A wrapper's running statistics would be missing from the saved policy, and returns wrong."""
    for names in _layer_names(env):
        for wrapper, settings in _NORMALIZERS.items():
            if wrapper in names:
                raise InputError(
                    f"The environment is wrapped in {wrapper}, whose statistics would not be "
                    f"saved with the policy. Remove the wrapper, and pass {settings}."
                )


_NORMALIZERS = {
    "VecNormalize": "normalize_obs=True and normalize_reward=True",
    "NormalizeObservation": "normalize_obs=True",
    "NormalizeReward": "normalize_reward=True",
}


def _layer_names(env: Any) -> list[set[str]]:
    """The class names of each wrapper, down to the environments inside a vector."""
    layers, pending, seen = [], [env], set()
    while pending:
        layer = pending.pop()
        if id(layer) in seen:
            continue
        seen.add(id(layer))
        layers.append({each.__name__ for each in type(layer).__mro__})
        inside = getattr(layer, "__dict__", {})
        envs = inside.get("envs")
        candidates = [
            inside.get("env"),
            inside.get("venv"),
            *(envs if isinstance(envs, list) else []),
        ]
        pending += filter(is_environment, candidates)
        if "processes" in inside and hasattr(layer, "call"):
            layers += _remote_names(layer.call)
        elif "processes" in inside and hasattr(layer, "env_method"):
            layers += _remote_names(layer.env_method)
    return layers


def _remote_names(call: Any) -> list[set[str]]:
    """Wrappers in other processes show in their text: `<NormalizeReward<CartPoleEnv>>`."""
    return [set(text.split("<")) for text in call("__str__")]
