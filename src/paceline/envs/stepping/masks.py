"""Find an environment's action mask: in `action_masks()`, or else in `info["action_mask"]`.

Either overrides a mask in the observation, which the policy's `SpacePlan` finds.
"""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from paceline.base.warnings import warn
from paceline.envs.errors import MalformedResultError
from paceline.envs.spaces.plan import MASK_KEY

_MASK_METHOD = "action_masks"


def mask_method(env: gym.Env[Any, Any]) -> Callable[[], Any] | None:
    """Return a function that reads `action_masks`, or None if the environment has none.

    `action_masks` may be a method, or an attribute that holds the current mask.
    """
    if not env.has_wrapper_attr(_MASK_METHOD):
        return None
    method = env.get_wrapper_attr(_MASK_METHOD)

    def read() -> Any:
        mask = method() if callable(method) else env.get_wrapper_attr(_MASK_METHOD)
        if mask is None:
            raise MalformedResultError(f"{_MASK_METHOD} gave None, not a mask")
        return mask

    return read


def warn_of_misnamed_mask(env: gym.Env[Any, Any], info: Mapping[str, Any]) -> None:
    """Warn if an environment that gave no mask has swapped the names of the key and the method."""
    if _MASK_METHOD in info or env.has_wrapper_attr(MASK_KEY):
        warn(
            f"The environment seems to have a mask, but paceline reads only info[{MASK_KEY!r}] "
            f"and {_MASK_METHOD}(). Every action counts as legal."
        )


def vector_mask_method(env: VectorEnv[Any, Any, Any]) -> Callable[[], Any] | None:
    """Return a function that reads each environment's `action_masks()`, or None without one."""
    unwrapped: Any = env.unwrapped
    # The vector environment may have the method itself. `venv` is an adapted SB3 `VecEnv`.
    for owner in (env, unwrapped, getattr(unwrapped, "venv", None)):
        if hasattr(owner, _MASK_METHOD):
            return getattr(owner, _MASK_METHOD)  # type: ignore[no-any-return]
    # Calling a missing method would end the processes of an AsyncVectorEnv, so ask for it first.
    if hasattr(unwrapped, "venv"):
        has_method = hasattr(unwrapped.venv, "has_attr") and unwrapped.venv.has_attr(_MASK_METHOD)
    elif hasattr(unwrapped, "call"):
        has_method = all(unwrapped.call("has_wrapper_attr", _MASK_METHOD))
    else:
        has_method = False
    if not has_method:
        return None
    return lambda: unwrapped.call(_MASK_METHOD)


def masks_in_vector_info(info: Mapping[str, Any], n_envs: int) -> list[Any]:
    """Return each environment's mask from a vector's `info`, with None for one that gave none."""
    if MASK_KEY not in info:
        return [None] * n_envs
    has_mask = info.get(f"_{MASK_KEY}", [True] * n_envs)
    return [_mask_of(info[MASK_KEY], index) if has_mask[index] else None for index in range(n_envs)]


def _mask_of(masks: Any, index: int) -> Any:
    """Pick one environment's mask from a batch of masks, which may be nested in dicts."""
    if isinstance(masks, Mapping):
        return {key: _mask_of(each, index) for key, each in masks.items()}
    return masks[index]
