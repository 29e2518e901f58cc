"""Environments with DeepMind's `dm_env` interface."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.base.errors import InputError, brief
from paceline.envs.results import MalformedResultError

_LAST = 2  # dm_env.StepType.LAST


def convert_spec(spec: Any, place: str) -> Any:
    if isinstance(spec, Mapping):
        items = ((key, convert_spec(each, f"{place}[{key!r}]")) for key, each in spec.items())
        return spaces.Dict(OrderedDict(items))
    if isinstance(spec, tuple | list):
        return spaces.Tuple([convert_spec(each, f"{place}[{i}]") for i, each in enumerate(spec)])
    if hasattr(spec, "num_values"):
        return spaces.Discrete(spec.num_values)
    dtype = np.dtype(spec.dtype)
    if dtype.kind not in "biuf":
        raise InputError(f"{place} is {brief(spec)}, which does not hold numbers of a fixed size.")
    widest: tuple[Any, Any] = (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
    if dtype.kind in "iu":
        widest = np.iinfo(dtype).min, np.iinfo(dtype).max
    bounds = (spec.minimum, spec.maximum) if hasattr(spec, "minimum") else widest
    low, high = (np.full(spec.shape, each, dtype) for each in bounds)
    if place.startswith("action") and dtype.kind in "iu" and hasattr(spec, "minimum"):
        counts = high.astype(np.int64) - low + 1
        if not spec.shape:
            return spaces.Discrete(int(counts), start=int(low))
        return spaces.MultiDiscrete(counts, dtype.type, start=low)
    return spaces.Box(low, high, spec.shape, dtype.type)


class DmEnv(gym.Env[Any, Any]):
    """A last step with a discount of 0 is a termination, and with any other a time limit.

    The original is `env`, where `get_wrapper_attr` also looks for attributes such as `physics`.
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
        # dm_env has no way to seed. These are where dm_control's tasks and Composer keep theirs.
        task_stream = getattr(getattr(self.env, "task", None), "random", None)
        for stream in (task_stream, getattr(self.env, "random_state", None)):
            if seed is not None and isinstance(stream, np.random.RandomState):
                stream.seed(seed % 2**32)
        time_step = self.env.reset()
        if not hasattr(time_step, "observation"):
            raise _not_a_time_step("reset", time_step)
        return time_step.observation, {}

    def step(self, action: Any) -> Any:
        time_step = self.env.step(action)
        try:
            step_type, reward, discount, observation = time_step[:]  # A plain tuple unpacks faster.
        except (TypeError, ValueError, LookupError):
            raise _not_a_time_step("step", time_step) from None
        if reward is None:
            reward = 0.0
        if step_type != _LAST:
            return observation, reward, False, False, {}
        terminated = bool(discount == 0)
        return observation, reward, terminated, not terminated, {}

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def _not_a_time_step(method: str, result: Any) -> MalformedResultError:
    return MalformedResultError(f"{method} returned {brief(result)}, but a TimeStep was expected")
