"""Step an environment under random legal actions, with as little else as possible in the loop."""

import contextlib
import copy
import dataclasses
import itertools
import math
from collections.abc import Mapping
from time import perf_counter
from typing import Any, Protocol

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import VectorEnv

from paceline.base.errors import InputError, short_repr
from paceline.envs.adapters.detection import is_pettingzoo
from paceline.envs.errors import MalformedResultError
from paceline.envs.make import EnvSource
from paceline.envs.policies import as_act_function
from paceline.envs.results import RESET_FIELDS, STEP_FIELDS
from paceline.envs.spaces.actions import ActionPlan
from paceline.envs.spaces.layout import Spaces, describe_spaces
from paceline.envs.spaces.plan import MASK_KEY
from paceline.envs.stepping.masks import mask_method
from paceline.envs.stepping.vector_stepper import VectorStepper

_SEQUENCES = (tuple, list)
_PREPARED_ACTIONS = 2003
"""Drawing an action can cost more than a step, so without masks these are drawn once and reused."""
_ACTIONS_FOR_A_TRIAL = 101


class RandomPlayer(Protocol):
    def play(self, seconds: float) -> tuple[int, float]:
        """Reset, and then step for `seconds`. Return the steps, and the environment's seconds."""

    def close(self) -> None: ...


def random_player(source: EnvSource, n_actions: int = _PREPARED_ACTIONS) -> RandomPlayer:
    made, time_limit = source.make_unadapted(0, skip_order_check=True)
    if is_pettingzoo(made):
        if time_limit is not None:
            made.close()
            raise InputError(
                "max_episode_steps does not apply to PettingZoo. Pass its own limit in env_kwargs."
            )
        return _PettingZooPlayer(made)
    env = source.adapted(made, time_limit)
    try:
        if isinstance(env, VectorEnv):
            return _VectorPlayer(env, source.label)
        return _SinglePlayer(env, n_actions)
    except BaseException:
        env.close()
        raise


def seconds_per_step(source: EnvSource, seconds: float) -> float | None:
    """Make a copy of the environment, and time it for `seconds`. A vector gives None."""
    unlimited = dataclasses.replace(source, max_episode_steps=None)
    with contextlib.closing(random_player(unlimited, _ACTIONS_FOR_A_TRIAL)) as player:
        if isinstance(player, _VectorPlayer):
            return None
        steps, env_s = player.play(seconds)
    return env_s / max(1, steps)


def _spaces(action_space: Any) -> Spaces:
    """Observations are never read, so even a space that paceline cannot train on will do."""
    return describe_spaces(Discrete(1), action_space)


class _SinglePlayer:
    def __init__(self, env: Any, n_actions: int) -> None:
        self._env = env
        action_node = _spaces(env.action_space).action
        self._act = as_act_function(None, action_node, (), 0, deterministic=False)
        actions = [copy.deepcopy(self._act(None, None, False)) for _ in range(n_actions)]
        self._n_logits = ActionPlan(action_node).n_logits
        self._unmasked_actions = map(_copied, itertools.cycle(actions))

    def play(self, seconds: float) -> tuple[int, float]:
        env = self._env
        read_mask = mask_method(env)
        result: Any = env.reset()
        info = _info_in(result, RESET_FIELDS)
        end = perf_counter() + seconds
        steps, env_s, now = 0, 0.0, -math.inf
        while now < end:
            mask = read_mask() if read_mask else info.get(MASK_KEY)
            if mask is None and isinstance(result[0], dict):
                mask = self._mask_in(result[0])
            action = (
                next(self._unmasked_actions) if mask is None else self._act(None, [mask], False)
            )
            start = perf_counter()
            result = env.step(action)
            info = _info_in(result, STEP_FIELDS)
            if result[2] or result[3]:  # It has terminated, or was truncated.
                result = env.reset()
                info = _info_in(result, RESET_FIELDS)
            now = perf_counter()
            env_s += now - start
            steps += 1
        return steps, env_s

    def _mask_in(self, observation: dict[Any, Any]) -> Any:
        mask: Any = observation.get(MASK_KEY)
        return mask if getattr(mask, "size", None) == self._n_logits and np.any(mask) else None

    def close(self) -> None:
        self._env.close()


def _copied(action: Any) -> Any:
    """An environment may change its action in place."""
    if isinstance(action, int | np.generic):
        return action
    return action.copy() if isinstance(action, np.ndarray) else copy.deepcopy(action)


def _info_in(result: Any, fields: tuple[str, ...]) -> Any:
    if isinstance(result, _SEQUENCES) and len(result) == len(fields) and hasattr(result[-1], "get"):
        return result[-1]
    raise MalformedResultError(
        f"The environment returned {short_repr(result)}. It must return ({', '.join(fields)}), "
        "where info is a dict."
    )


class _VectorPlayer:
    def __init__(self, env: VectorEnv[Any, Any, Any], label: str) -> None:
        self._env = env
        spaces = _spaces(env.single_action_space)
        self._stepper = VectorStepper(env, label, spaces.observation)
        self._act = as_act_function(None, spaces.action, (env.num_envs,), 0, deterministic=False)

    def play(self, seconds: float) -> tuple[int, float]:
        self._stepper.reset(None, _discard, 0)
        end = perf_counter() + seconds
        steps, env_s, now = 0, 0.0, -math.inf
        while now < end:
            actions = self._act(None, self._stepper.masks, None)
            start = perf_counter()
            step = self._stepper.step(actions, _discard, 0)
            now = step.stepped_at
            env_s += now - start
            steps += len(step.valid)
        return steps, env_s

    def close(self) -> None:
        self._env.close()


def _discard(_row: Any, _observations: Any) -> None:
    """This writer keeps no observation."""


class _PettingZooPlayer:
    """It plays either of PettingZoo's APIs. A step is one agent's decision."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._choosing_s = 0.0

    def play(self, seconds: float) -> tuple[int, float]:
        play_episode = self._take_turns if hasattr(self._env, "agent_iter") else self._act_together
        self._choosing_s = 0.0
        start = perf_counter()
        end = start + seconds
        steps = play_episode(end)
        while perf_counter() < end:
            steps += play_episode(end)
        return steps, perf_counter() - start - self._choosing_s

    def close(self) -> None:
        self._env.close()

    def _take_turns(self, end: float) -> int:
        env = self._env
        env.reset()
        steps = 0
        while env.agents and (not steps or perf_counter() < end):
            observation, _, terminated, truncated, info = env.last()
            if terminated or truncated:
                env.step(None)
            else:
                env.step(self._choose(env.agent_selection, observation, info))
                steps += 1
        return steps

    def _act_together(self, end: float) -> int:
        env = self._env
        observations, infos = env.reset()
        steps = 0
        while env.agents and (not steps or perf_counter() < end):
            actions = {
                agent: self._choose(agent, observations.get(agent), infos.get(agent))
                for agent in env.agents
            }
            observations, _, _, _, infos = env.step(actions)
            steps += len(actions)
        return steps

    def _choose(self, agent: Any, observation: Any, info: Any) -> Any:
        start = perf_counter()
        holders = (each for each in (observation, info) if isinstance(each, Mapping))
        mask = next((each[MASK_KEY] for each in holders if MASK_KEY in each), None)
        if mask is not None and not isinstance(mask, tuple | Mapping):
            mask = np.asarray(mask, np.int8)
        action = self._env.action_space(agent).sample(mask)
        self._choosing_s += perf_counter() - start
        return action
