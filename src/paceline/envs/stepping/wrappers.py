"""The wrappers behind `obs_keys`, `frame_skip`, `frame_stack` and `max_episode_steps`."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers import FrameStackObservation, TimeLimit, TransformObservation

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.envs.errors import MalformedResultError
from paceline.envs.results import STEP_FIELDS, as_reward, explain_wrong_length


class FrameSkip(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Repeat each action and sum the rewards, stopping at the end of an episode."""

    def __init__(self, env: gym.Env[Any, Any], skip: int) -> None:
        RecordConstructorArgs.__init__(self, skip=skip)
        gym.Wrapper.__init__(self, env)
        self.skip = skip

    def step(self, action: Any) -> Any:
        total = 0.0
        for _ in range(self.skip):
            # The environment gets a copy, because it may change the action in place.
            result = self.env.step(_copy_nested(action))
            if problem := explain_wrong_length(result, STEP_FIELDS):
                raise MalformedResultError(problem)
            observation, reward, terminated, truncated, info = result
            total += as_reward(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class FrameStack(FrameStackObservation[Any, Any, Any]):
    """Gymnasium's frame stack, made safe for an environment that reuses its observation array."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = super().reset(seed=seed, options=options)
        self.obs_queue.extend([_copy_nested(self.obs_queue[-1])] * self.stack_size)
        return observation, info

    def step(self, action: Any) -> Any:
        result = super().step(action)
        self.obs_queue[-1] = _copy_nested(self.obs_queue[-1])
        return result


def _has_one_number(space: gym.Space[Any]) -> bool:
    """Whether the space is a `Box` of one value, or has one inside it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return any(_has_one_number(space[key]) for key in _keys(space))
    return isinstance(space, spaces.Box) and math.prod(space.shape) == 1


def _keys(space: Any) -> Any:
    return space.keys() if isinstance(space, spaces.Dict) else range(len(space))


def _reshape_numbers(space: gym.Space[Any], value: Any) -> Any:
    """Give each `Box` of one value in an observation the shape of its space."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = {key: _reshape_numbers(space[key], value[key]) for key in _keys(space)}
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
    is_number = _has_one_number(space) and np.size(value) == 1
    return np.reshape(value, space.shape or ()) if is_number else value


def _copy_nested(value: Any) -> Any:
    """Copy an observation or an action, faster than `deepcopy` does."""
    if isinstance(value, dict):
        return {key: _copy_nested(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return tuple(map(_copy_nested, value))
    return value.copy() if hasattr(value, "copy") else value


class _ObservationKeys(gym.ObservationWrapper[Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], space: spaces.Dict) -> None:
        super().__init__(env)
        self.observation_space = space
        self._keys = tuple(space.keys())

    def observation(self, observation: Any) -> Any:
        """What does not fit the space is passed on, for the caller to explain."""
        if not isinstance(observation, dict):
            return observation
        return {key: observation[key] for key in self._keys if key in observation}


def with_keys(env: gym.Env[Any, Any], keys: Sequence[str]) -> gym.Env[Any, Any]:
    return _ObservationKeys(env, space_with_keys(env.observation_space, keys)) if keys else env


def vector_with_keys(
    env: VectorEnv[Any, Any, Any], keys: Sequence[str]
) -> VectorEnv[Any, Any, Any]:
    """Only the spaces change. Keys that the space lacks are never read from an observation."""
    if not keys:
        return env
    wrapped = VectorWrapper(env)
    wrapped.single_observation_space = space_with_keys(env.single_observation_space, keys)
    wrapped.observation_space = space_with_keys(env.observation_space, keys)
    return wrapped


def space_with_keys(space: gym.Space[Any], keys: Sequence[str]) -> spaces.Dict:
    """The keys keep the order that they have in the space."""
    if not isinstance(space, spaces.Dict):
        raise InputError(
            f"obs_keys picks from a Dict observation, but this one is a {type(space).__name__}. "
            "Leave obs_keys out."
        )
    known = list(map(str, space.keys()))
    missing = [key for key in keys if key not in known]
    if missing:
        raise InputError(
            f"obs_keys names {short_repr(missing[0])}, but the observation's keys are "
            f"{short_repr(known)}.{did_you_mean(missing[0], known)}"
        )
    return spaces.Dict([(key, child) for key, child in space.items() if str(key) in keys])


def with_time_limit(env: gym.Env[Any, Any], max_episode_steps: int | None) -> gym.Env[Any, Any]:
    """This is the innermost of the wrappers, so that it counts simulator steps."""
    if max_episode_steps is None:
        return env
    own_limit = getattr(env.spec, "max_episode_steps", None)
    if own_limit is not None and own_limit < max_episode_steps:
        raise InputError(
            f"max_episode_steps={max_episode_steps} cannot lift the limit of {own_limit} that "
            "the environment was made with. Pass it to gym.make, or give paceline the id."
        )
    return TimeLimit(env, max_episode_steps)


def with_frames(env: gym.Env[Any, Any], frame_skip: int, frame_stack: int) -> gym.Env[Any, Any]:
    if _needs_wrapper(env, FrameSkip, "skip", "frame_skip", frame_skip):
        env = FrameSkip(env, frame_skip)
    if _needs_wrapper(env, FrameStack, "stack_size", "frame_stack", frame_stack):
        if _has_one_number(env.observation_space):  # Gymnasium stacks only exact shapes.
            reshape = functools.partial(_reshape_numbers, env.observation_space)
            env = TransformObservation(env, reshape, env.observation_space)
        env = FrameStack(env, frame_stack)
    return env


def _needs_wrapper(env: Any, wrapper: type, attribute: str, setting: str, value: int) -> bool:
    """Return whether `wrapper` has to be added for `setting` to have this `value`.

    An environment that came from `make` may have the wrapper already. The wrapper's `attribute`
    must then equal `value`.
    """
    if value <= 1:
        return False
    while isinstance(env, gym.Wrapper):
        if isinstance(env, wrapper):
            applied = getattr(env, attribute)
            if applied != value:
                raise InputError(
                    f"{setting}={value}, but the environment already has {setting}={applied}."
                )
            return False
        env = env.env
    return True
