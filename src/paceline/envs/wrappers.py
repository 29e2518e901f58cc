"""The wrappers behind `frame_skip`, `frame_stack` and `max_episode_steps`."""

from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from gymnasium.wrappers import FrameStackObservation, TimeLimit

from paceline.envs.results import STEP, MalformedResultError, as_reward, wrong_count


class FrameSkip(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Repeat each action and sum the rewards, stopping at the end of an episode."""

    def __init__(self, env: gym.Env[Any, Any], skip: int) -> None:
        RecordConstructorArgs.__init__(self, skip=skip)
        gym.Wrapper.__init__(self, env)
        self._skip = skip

    def step(self, action: Any) -> Any:
        total = 0.0
        for _ in range(self._skip):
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
        env = TimeLimit(env, max_episode_steps)
    if frame_skip > 1:
        env = FrameSkip(env, frame_skip)
    if frame_stack > 1:
        env = FrameStack(env, frame_stack)
    return env
