"""Present an environment that was written for OpenAI Gym as a Gymnasium one.

Before version 0.26, Gym's `step` returned four values, its `reset` returned only the observation,
and seeding had a method of its own.
"""

import inspect
from collections import OrderedDict
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from paceline.envs.errors import MalformedResultError
from paceline.envs.results import STEP_FIELDS, explain_wrong_length

_OLD_STEP_FIELDS = ("observation", "reward", "done", "info")


def takes_keyword(function: Any, name: str) -> bool:
    """Return whether `function` can be called with the keyword argument `name`."""
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind == each.VAR_KEYWORD for each in parameters.values())


def convert_space(space: Any) -> Any:
    """Convert a space of Gym to Gymnasium's. Any other space is returned as it is.

    The spaces are recognised by their class names, so that Gym itself need not be imported.
    """
    if isinstance(space, spaces.Space):
        return space
    class_names = {each.__name__ for each in type(space).__mro__}
    if "Box" in class_names:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in class_names:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in class_names:
        return spaces.MultiDiscrete(space.nvec, space.dtype)
    if "MultiBinary" in class_names:
        return spaces.MultiBinary(space.n)
    if "Dict" in class_names:
        items = [(key, convert_space(each)) for key, each in space.spaces.items()]
        return spaces.Dict(OrderedDict(items))  # Gymnasium would sort the keys of a plain dict.
    if "Tuple" in class_names:
        return spaces.Tuple([convert_space(each) for each in space.spaces])
    return space


class OldGym(gym.Env[Any, Any]):
    """An adapter for an environment with the interface of any version of Gym.

    The first `step` shows whether the environment returns four values or five.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = convert_space(env.observation_space)
        self.action_space = convert_space(env.action_space)
        self._step_fields: tuple[str, ...] | None = None
        # Gym's wrappers take any keyword, so only the environment beneath them can tell.
        inner = getattr(env, "unwrapped", env)
        self._reset_takes_seed = "seed" in inspect.signature(inner.reset).parameters
        self._render_takes_mode = hasattr(inner, "render") and takes_keyword(inner.render, "mode")
        metadata = getattr(env, "metadata", None) or {}
        modes = list(metadata.get("render_modes", metadata.get("render.modes", [])))
        fps = metadata.get("render_fps", metadata.get("video.frames_per_second", 30))
        self.render_mode = getattr(env, "render_mode", None)
        self.metadata = {"render_modes": modes, "render_fps": fps}

    def __getattr__(self, name: str) -> Any:
        """Pass on the environment's own methods, such as `action_masks`."""
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None and self._reset_takes_seed and takes_keyword(self.env.reset, "seed"):
            result = self.env.reset(seed=seed)
        else:
            if seed is not None and hasattr(self.env, "seed"):
                self.env.seed(seed)
            result = self.env.reset()
        return result if self._has_info(result) else (result, {})

    def _has_info(self, result: Any) -> bool:
        """Return whether `reset` gave an observation and an `info`, or only an observation."""
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return False
        # An observation may itself be a pair that ends in a dict. Its space then says so.
        space = self.observation_space
        if not (isinstance(space, spaces.Tuple) and len(space) == 2):
            return True
        return not isinstance(space[1], spaces.Dict) or set(space[1].keys()) != set(result[1])

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if self._step_fields is None:
            has_five_values = explain_wrong_length(result, STEP_FIELDS) is None
            self._step_fields = STEP_FIELDS if has_five_values else _OLD_STEP_FIELDS
        if problem := explain_wrong_length(result, self._step_fields):
            raise MalformedResultError(problem)
        if self._step_fields is STEP_FIELDS:
            return result
        observation, reward, done, info = result
        info = info or {}
        truncated = bool(done and info.get("TimeLimit.truncated", False))
        terminated = bool(done) and not truncated
        return observation, reward, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._render_takes_mode:
            frame = self.env.render(mode=self.render_mode)
        else:
            frame = self.env.render()
        # Some versions of Gym return a list of the frames since the last call.
        return frame[0] if isinstance(frame, list) and len(frame) == 1 else frame

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()
