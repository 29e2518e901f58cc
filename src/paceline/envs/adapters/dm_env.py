"""Present an environment with DeepMind's `dm_env` interface as a Gymnasium one."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.base.errors import InputError, short_repr
from paceline.envs.errors import MalformedResultError

_LAST_STEP = 2  # This is dm_env.StepType.LAST, which spares the import of dm_env.


def convert_spec(spec: Any, name: str) -> Any:
    """Convert an observation spec or an action spec to a Gymnasium space.

    `name` is what error messages call the spec. It begins with "observation" or "action".
    """
    if isinstance(spec, Mapping):
        items = [(key, convert_spec(each, f"{name}[{key!r}]")) for key, each in spec.items()]
        return spaces.Dict(OrderedDict(items))  # Gymnasium would sort the keys of a plain dict.
    if isinstance(spec, tuple | list):
        return spaces.Tuple([convert_spec(each, f"{name}[{i}]") for i, each in enumerate(spec)])
    if hasattr(spec, "num_values"):
        return spaces.Discrete(spec.num_values)
    dtype = np.dtype(spec.dtype)
    if dtype.kind not in "biuf":
        raise InputError(
            f"{name} is {short_repr(spec)}, which does not hold numbers of a fixed size."
        )
    is_bounded = hasattr(spec, "minimum")
    minimum, maximum = (spec.minimum, spec.maximum) if is_bounded else _range_of(dtype)
    low = np.full(spec.shape, minimum, dtype)
    high = np.full(spec.shape, maximum, dtype)
    if name.startswith("action") and dtype.kind in "iu" and is_bounded:
        # An action of bounded integers is a choice among them.
        counts = high.astype(np.int64) - low + 1
        if not spec.shape:
            return spaces.Discrete(int(counts), start=int(low))
        return spaces.MultiDiscrete(counts, dtype.type, start=low)
    return spaces.Box(low, high, spec.shape, dtype.type)


def _range_of(dtype: np.dtype[Any]) -> tuple[float, float]:
    """Return the lowest and the highest value that `dtype` can hold."""
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return -np.inf, np.inf


class DmEnv(gym.Env[Any, Any]):
    """An adapter for a `dm_env` environment.

    An episode that ends with a discount of 0 is terminated, and any other is truncated. The
    original environment is `env`, and `get_wrapper_attr` finds its attributes, such as `physics`.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = convert_spec(env.observation_spec(), "observation")
        self.action_space = convert_spec(env.action_spec(), "action")

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self, name) or hasattr(self.env, name)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self if hasattr(self, name) else self.env, name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # dm_env has no way to seed an environment. So seed the generators where dm_control's
        # suite and its Composer keep them.
        task_rng = getattr(getattr(self.env, "task", None), "random", None)
        for rng in (task_rng, getattr(self.env, "random_state", None)):
            if seed is not None and isinstance(rng, np.random.RandomState):
                rng.seed(seed % 2**32)
        time_step = self.env.reset()
        if not hasattr(time_step, "observation"):
            raise _not_a_time_step("reset", time_step)
        return time_step.observation, {}

    def step(self, action: Any) -> Any:
        time_step = self.env.step(action)
        try:
            # The slice is a plain tuple, which unpacks faster than a named one.
            step_type, reward, discount, observation = time_step[:]
        except (TypeError, ValueError, LookupError):
            raise _not_a_time_step("step", time_step) from None
        if reward is None:
            reward = 0.0
        if step_type != _LAST_STEP:
            return observation, reward, False, False, {}
        terminated = bool(discount == 0)
        return observation, reward, terminated, not terminated, {}

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def _not_a_time_step(method: str, result: Any) -> MalformedResultError:
    return MalformedResultError(
        f"{method} returned {short_repr(result)}, but a TimeStep was expected"
    )
