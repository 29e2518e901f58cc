"""Where an environment keeps its action mask: `action_masks()`, or else `info["action_mask"]`."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from paceline.envs.results import MalformedResultError

INFO_KEY = "action_mask"
_METHOD = "action_masks"


def mask_method(env: gym.Env[Any, Any]) -> Callable[[], Any] | None:
    if not env.has_wrapper_attr(_METHOD):
        return None
    method = env.get_wrapper_attr(_METHOD)

    def read() -> Any:
        mask = method() if callable(method) else env.get_wrapper_attr(_METHOD)
        if mask is None:
            raise MalformedResultError(f"{_METHOD} gave None, not a mask")
        return mask

    return read


def warn_of_misnamed_mask(env: gym.Env[Any, Any], info: Mapping[str, Any]) -> None:
    """For an environment that gave no mask: the two names differ by a letter, and get swapped."""
    if _METHOD in info or env.has_wrapper_attr(INFO_KEY):
        warnings.warn(
            f"The environment seems to have a mask, but paceline reads only info[{INFO_KEY!r}] "
            f"and {_METHOD}(). Every action counts as legal.",
            stacklevel=2,
        )


def vector_mask_method(env: VectorEnv[Any, Any, Any]) -> Callable[[], Any] | None:
    """A function that gives a mask for each environment, if there is such a method."""
    core: Any = env.unwrapped
    for owner in (env, core, getattr(core, "venv", None)):
        if hasattr(owner, _METHOD):
            return getattr(owner, _METHOD)  # type: ignore[no-any-return]
    if hasattr(core, "venv"):
        has_method = hasattr(core.venv, "has_attr") and core.venv.has_attr(_METHOD)
    else:
        # Ask first: calling a missing method ends an AsyncVectorEnv's processes.
        has_method = hasattr(core, "call") and all(core.call("has_wrapper_attr", _METHOD))
    return (lambda: core.call(_METHOD)) if has_method else None


def masks_in_vector_info(info: Mapping[str, Any], n_envs: int) -> list[Any]:
    """Each environment's mask, or None for one that gave none."""
    if INFO_KEY not in info:
        return [None] * n_envs
    given = info.get(f"_{INFO_KEY}", [True] * n_envs)
    return [_row(info[INFO_KEY], index) if given[index] else None for index in range(n_envs)]


def _row(masks: Any, index: int) -> Any:
    if isinstance(masks, Mapping):
        return {key: _row(each, index) for key, each in masks.items()}
    return masks[index]
