"""The wrappers behind `frame_skip`, `frame_stack` and `max_episode_steps`."""

from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from gymnasium.wrappers import FrameStackObservation, TimeLimit

from paceline.base.errors import InputError
from paceline.envs.results import STEP, MalformedResultError, as_reward, wrong_count


class FrameSkip(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Repeat each action and sum the rewards, stopping at the end of an episode."""

    def __init__(self, env: gym.Env[Any, Any], skip: int) -> None:
        RecordConstructorArgs.__init__(self, skip=skip)
        gym.Wrapper.__init__(self, env)
        self.skip = skip

    def step(self, action: Any) -> Any:
        total = 0.0
        for _ in range(self.skip):
            result = self.env.step(_fresh(action))
            if problem := wrong_count(result, STEP):
                raise MalformedResultError(problem)
            observation, reward, terminated, truncated, info = result
            total += as_reward(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class FrameStack(FrameStackObservation[Any, Any, Any]):
    """Gymnasium's stack, safe for an environment that returns the same array on every step."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = super().reset(seed=seed, options=options)
        self.obs_queue.extend([_fresh(self.obs_queue[-1])] * self.stack_size)
        return observation, info

    def step(self, action: Any) -> Any:
        result = super().step(action)
        self.obs_queue[-1] = _fresh(self.obs_queue[-1])
        return result


def _fresh(value: Any) -> Any:
    """A copy that the environment cannot change; quicker than `deepcopy`."""
    if isinstance(value, dict):
        return {key: _fresh(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return tuple(map(_fresh, value))
    return value.copy() if hasattr(value, "copy") else value


def wrap(
    env: gym.Env[Any, Any], max_episode_steps: int | None, frame_skip: int, frame_stack: int
) -> gym.Env[Any, Any]:
    if max_episode_steps is not None:
        inner = getattr(env.spec, "max_episode_steps", None)
        if inner is not None and inner < max_episode_steps:
            raise InputError(
                f"max_episode_steps={max_episode_steps} cannot lift the limit of {inner} that the "
                "environment was made with. Pass it to gym.make, or give paceline the id."
            )
        env = TimeLimit(env, max_episode_steps)
    if _is_needed(env, FrameSkip, "skip", "frame_skip", frame_skip):
        env = FrameSkip(env, frame_skip)
    if _is_needed(env, FrameStack, "stack_size", "frame_stack", frame_stack):
        env = FrameStack(env, frame_stack)
    return env


def _is_needed(env: Any, kind: type, attribute: str, setting: str, value: int) -> bool:
    """False for 1, and where `make` has already applied this wrapper."""
    while value > 1 and isinstance(env, gym.Wrapper):
        if isinstance(env, kind):
            if (applied := getattr(env, attribute)) != value:
                raise InputError(
                    f"{setting}={value}, but the environment already has {setting}={applied}."
                )
            return False
        env = env.env
    return value > 1
