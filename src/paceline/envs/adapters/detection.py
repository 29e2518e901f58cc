"""Recognise which interface an environment has, and look through its wrappers.

Environments are recognised by their attributes and class names, so that the libraries behind them
need not be imported.
"""

from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from paceline.base.errors import InputError, short_repr
from paceline.envs.adapters.dm_env import DmEnv
from paceline.envs.adapters.envpool import Pool, is_pool
from paceline.envs.adapters.old_gym import OldGym, takes_keyword
from paceline.envs.adapters.sb3 import Sb3VecEnv

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]

_NORMALIZERS = {
    "VecNormalize": "normalize_obs=True and normalize_reward=True",
    "NormalizeObservation": "normalize_obs=True",
    "NormalizeReward": "normalize_reward=True",
}
"""The wrappers that keep running statistics, and the settings that replace each of them."""


def is_environment(candidate: object) -> bool:
    """Return whether `candidate` is an instance of an environment, with any interface."""
    has_methods = hasattr(candidate, "step") and hasattr(candidate, "reset")
    return has_methods and not isinstance(candidate, type)


def is_pettingzoo(env: object) -> bool:
    """Return whether the environment has many agents, whose spaces are methods of their names."""
    # The method is looked up on the class, since a wrapper may warn of what it is asked for.
    return is_environment(env) and callable(getattr(type(env), "observation_space", None))


def adapt(env: Any) -> AnyEnv:
    """Present `env` as a Gymnasium environment or vector environment, unless it already is one."""
    if not is_environment(env):
        raise InputError(
            f"{short_repr(env)} is not an environment: it has no step and reset. Pass a Gymnasium "
            "id, an environment, or a function that returns one."
        )
    if _is_supersuit_vector(env):
        raise InputError(
            "This is a vector of SuperSuit's, in which each agent poses as an environment. Give "
            "PPO the PettingZoo environment itself, or a function that makes it and n_envs."
        )
    if is_pool(env):
        return Pool(env)
    if isinstance(env, VectorEnv):
        return env
    if is_pettingzoo(env):
        raise InputError(
            f"{type(getattr(env, 'unwrapped', env)).__name__} is a PettingZoo environment, and "
            "this takes environments of one agent. PPO trains it as it is, and `paceline profile "
            "--env` times it."
        )
    if hasattr(env, "observation_spec") and not isinstance(env, gym.Env):
        return DmEnv(env)
    for name in ("observation_space", "action_space"):
        if getattr(env, name, None) is None:
            raise InputError(f"{type(env).__name__} has no {name}. Set it in __init__.")
    if isinstance(env, gym.Env):
        # A class may inherit from Gymnasium's and still have the methods of OpenAI Gym.
        has_current_reset = takes_keyword(env.reset, "seed") and takes_keyword(env.reset, "options")
        return env if has_current_reset else OldGym(env)
    if hasattr(env, "env_method"):
        return Sb3VecEnv(env)
    if hasattr(env, "num_envs"):
        raise InputError(
            f"{type(env).__name__} is a vector environment of a kind that paceline does not know. "
            "Pass a function that makes one environment, and n_envs."
        )
    return OldGym(env)


def _is_supersuit_vector(env: Any) -> bool:
    if type(env).__module__.startswith("supersuit.vector."):
        return True
    inner = getattr(env, "__dict__", {}).get("venv")  # SB3's wrappers hold their vector there.
    return inner is not None and _is_supersuit_vector(inner)


def innermost(env: Any) -> object:
    """Return the user's own object, beneath every wrapper and adapter."""
    unwrapped = env.unwrapped
    if isinstance(unwrapped, Sb3VecEnv):
        return unwrapped.venv
    if isinstance(unwrapped, Pool):
        return unwrapped.env
    if isinstance(unwrapped, OldGym | DmEnv):
        return getattr(unwrapped.env, "unwrapped", unwrapped.env)
    return unwrapped


def refuse_normalizers(env: object) -> None:
    """Refuse an environment that is wrapped in a normaliser.

    The wrapper's statistics would be missing from the saved policy, and the returns that training
    reports would be the normalised ones.
    """
    for class_names in _class_names_by_layer(env):
        for wrapper, settings in _NORMALIZERS.items():
            if wrapper in class_names:
                raise InputError(
                    f"The environment is wrapped in {wrapper}, whose statistics would not be "
                    f"saved with the policy. Remove the wrapper, and pass {settings}."
                )


def _class_names_by_layer(env: Any) -> list[set[str]]:
    """Name the classes of each wrapper, down to the environments inside a vector environment."""
    layers = []
    pending = [env]
    seen = set()
    while pending:
        layer = pending.pop()
        if id(layer) in seen:
            continue
        seen.add(id(layer))
        layers.append({each.__name__ for each in type(layer).__mro__})
        attributes = getattr(layer, "__dict__", {})
        children = [attributes.get("env"), attributes.get("venv")]
        if isinstance(attributes.get("envs"), list):
            children += attributes["envs"]
        pending += filter(is_environment, children)
        if "processes" in attributes and hasattr(layer, "call"):  # Gymnasium's AsyncVectorEnv
            layers += _class_names_in_subprocesses(layer.call)
        elif "processes" in attributes and hasattr(layer, "env_method"):  # SB3's SubprocVecEnv
            layers += _class_names_in_subprocesses(layer.env_method)
    return layers


def _class_names_in_subprocesses(call_method: Any) -> list[set[str]]:
    """Read the wrappers from each environment's text, such as `<NormalizeReward<CartPoleEnv>>`."""
    return [set(text.split("<")) for text in call_method("__str__")]
