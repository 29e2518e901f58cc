"""Environments written for OpenAI Gym: four values from `step`, `seed()`, and a bare `reset`."""

import inspect
from collections import OrderedDict
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from paceline.envs.results import STEP, MalformedResultError, wrong_count

_OLD_STEP = ("observation", "reward", "done", "info")


def takes(function: Any, name: str) -> bool:
    """Whether `function` can be called with the keyword `name`."""
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind == each.VAR_KEYWORD for each in parameters.values())


def convert_space(space: Any) -> Any:
    """Gym's spaces are known by their names, so that Gym itself need not be imported."""
    if isinstance(space, spaces.Space):
        return space
    names = {each.__name__ for each in type(space).__mro__}
    if "Box" in names:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in names:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in names:
        return spaces.MultiDiscrete(space.nvec, space.dtype)
    if "MultiBinary" in names:
        return spaces.MultiBinary(space.n)
    if "Dict" in names:
        return spaces.Dict(OrderedDict((k, convert_space(v)) for k, v in space.spaces.items()))
    if "Tuple" in names:
        return spaces.Tuple([convert_space(each) for each in space.spaces])
    return space


class OldGym(gym.Env[Any, Any]):
    """Takes Gym's API of any version. The first `step` shows whether it gives 4 values or 5."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = convert_space(env.observation_space)
        self.action_space = convert_space(env.action_space)
        self._fields: tuple[str, ...] | None = None
        core = getattr(env, "unwrapped", env)
        self._reset_takes_seed = "seed" in inspect.signature(core.reset).parameters
        self._render_takes_mode = hasattr(core, "render") and takes(core.render, "mode")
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
        if seed is not None and self._reset_takes_seed and takes(self.env.reset, "seed"):
            result = self.env.reset(seed=seed)
        else:
            if seed is not None and hasattr(self.env, "seed"):
                self.env.seed(seed)
            result = self.env.reset()
        return result if self._has_info(result) else (result, {})

    def _has_info(self, result: Any) -> bool:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return False
        space = self.observation_space  # A bare observation may itself be such a pair.
        if not (isinstance(space, spaces.Tuple) and len(space) == 2):
            return True
        return not isinstance(space[1], spaces.Dict) or set(space[1].keys()) != set(result[1])

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if self._fields is None:
            self._fields = _OLD_STEP if wrong_count(result, STEP) else STEP
        if problem := wrong_count(result, self._fields):
            raise MalformedResultError(problem)
        if self._fields is STEP:
            return result
        observation, reward, done, info = result
        info = info or {}
        truncated = bool(done and info.get("TimeLimit.truncated", False))
        return observation, reward, bool(done) and not truncated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frame = (
            self.env.render(mode=self.render_mode) if self._render_takes_mode else self.env.render()
        )
        return frame[0] if isinstance(frame, list) and len(frame) == 1 else frame

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()
