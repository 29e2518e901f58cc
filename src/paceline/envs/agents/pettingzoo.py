"""Adapters for PettingZoo's parallel and turn-based (AEC) APIs. They do not import PettingZoo."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.base.errors import InputError, short_repr
from paceline.envs.agents.interface import AgentEnv, AgentId, Entry
from paceline.envs.errors import CONVERSION_ERRORS, MalformedResultError
from paceline.envs.results import RESET_FIELDS, STEP_FIELDS, explain_wrong_length
from paceline.envs.spaces.layout import Node, Spaces, describe_spaces, describe_state
from paceline.envs.stepping.transitions import RUNNING, TERMINATED, TRUNCATED
from paceline.envs.stepping.wrappers import space_with_keys

_NO_INFO: Mapping[str, Any] = {}
_MAX_ENDED_TURNS = 10_000
"""How many turns in a row may go to agents that have already ended."""


def adapt_pettingzoo(env: Any, obs_keys: Sequence[str], grids_are_images: bool) -> AgentEnv:
    kind = _TurnBased if hasattr(env, "agent_iter") else _Parallel
    return kind(env, obs_keys, grids_are_images)


class _PettingZoo(AgentEnv):
    def __init__(self, env: Any, obs_keys: Sequence[str], grids_are_images: bool) -> None:
        super().__init__(env)
        self._obs_keys = obs_keys
        self._grids_are_images = grids_are_images
        self._steps = 0
        self._ended: set[AgentId] = set()
        """The agents that have had their last entry in this episode."""

    def possible_agents(self) -> Sequence[AgentId] | None:
        return getattr(self.env, "possible_agents", None) or None

    def live_agents(self) -> Sequence[AgentId]:
        return list(self.env.agents)

    def spaces_of(self, agent: AgentId) -> Spaces:
        observation_space = self.env.observation_space(agent)
        action_space = self.env.action_space(agent)
        try:
            if observation_space is None:
                raise InputError("It has no observation space. Return one from observation_space.")
            if self._obs_keys:
                observation_space = space_with_keys(observation_space, self._obs_keys)
            return describe_spaces(observation_space, action_space, self._grids_are_images)
        except InputError as error:
            raise InputError(f"The agent {short_repr(str(agent))}: {error}") from None

    def state(self) -> Any:
        # An environment may keep data of its own under this name, beneath a wrapper's method.
        outer = getattr(self.env, "state", None)
        has_method = callable(getattr(self.unwrapped, "state", outer))
        try:
            state = self.env.state() if has_method else None
        except NotImplementedError:
            state = None
        if state is None:
            raise MalformedResultError(
                "central_critic needs the environment's state(), and it gives none. Add that "
                "method, or leave central_critic out"
            )
        return state

    def state_space(self) -> Node:
        state = self.state()
        space = getattr(self.env, "state_space", None)
        if not isinstance(space, gym.Space):
            try:
                space = gym.spaces.Box(-np.inf, np.inf, np.asarray(state, np.float32).shape)
            except CONVERSION_ERRORS:
                raise MalformedResultError(
                    f"state() returned {short_repr(state)}. Return an array, or set state_space"
                ) from None
        return describe_state(space)

    def _begin_episode(self) -> None:
        self._steps = 0
        self._ended = set()
        self.is_over = False
        if not getattr(self.env, "agents", None):
            raise MalformedResultError("there is no agent in `agents` after the reset")


def _no_observation(agent: AgentId) -> MalformedResultError:
    return MalformedResultError(
        f"the agent {short_repr(str(agent))} is in `agents`, but has no observation. Give it one, "
        "or to let it sit a step out, leave it out of `agents`"
    )


class _Parallel(_PettingZoo):
    def reset(self, seed: int | None) -> list[Entry]:
        result = self.env.reset() if seed is None else self.env.reset(seed=seed)
        _require_dicts(result, RESET_FIELDS)
        self._begin_episode()
        observations, infos = result
        return self._entries(observations, {}, {}, {}, infos)

    def step(self, actions: dict[AgentId, Any]) -> list[Entry]:
        result = self.env.step(actions)
        self._steps += 1
        try:
            return self._entries(*result)
        except (AttributeError, *CONVERSION_ERRORS):
            _require_dicts(result, STEP_FIELDS)
            raise

    def _entries(
        self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any
    ) -> list[Entry]:
        live = dict.fromkeys(self.env.agents)
        is_out_of_time = self._steps >= self.time_limit
        entries: list[Entry] = []
        self.is_over = True
        for agent in {**live, **rewards, **terminations, **truncations}:
            try:
                is_terminated = bool(terminations.get(agent))
                is_truncated = bool(truncations.get(agent)) or is_out_of_time
            except ValueError:
                raise MalformedResultError(
                    f"the agent {short_repr(str(agent))} needs one flag for its termination, and "
                    "one for its truncation"
                ) from None
            observation = observations.get(agent)
            outcome = RUNNING
            if agent in live and not (is_terminated or is_truncated):
                if observation is None:
                    raise _no_observation(agent)
                self._ended.discard(agent)  # A name may be used again, for a new life.
                self.is_over = False
            elif agent in self._ended:
                continue
            elif is_terminated or is_truncated:
                outcome = TERMINATED if is_terminated else TRUNCATED
                self._ended.add(agent)
            else:
                observation = None
            info = infos.get(agent) or _NO_INFO
            entries.append((agent, observation, rewards.get(agent, 0.0), outcome, info))
        return entries


def _require_dicts(result: Any, fields: tuple[str, ...]) -> None:
    if problem := explain_wrong_length(result, fields):
        raise MalformedResultError(problem)
    for field, value in zip(fields, result, strict=True):
        if not isinstance(value, Mapping):
            raise MalformedResultError(
                f"{field} is {short_repr(value)}, but must be a dict with a value for each agent"
            )


class _TurnBased(_PettingZoo):
    """A step is one agent's turn. The turns that only remove an ended agent do not count."""

    def reset(self, seed: int | None) -> list[Entry]:
        if seed is None:
            self.env.reset()
        else:
            self.env.reset(seed=seed)
        self._begin_episode()
        return self._entries_until_a_decision()

    def step(self, actions: dict[AgentId, Any]) -> list[Entry]:
        (action,) = actions.values()
        self.env.step(action)
        self._steps += 1
        if self._steps >= self.time_limit:
            return self._last_entries()
        return self._entries_until_a_decision()

    def _entries_until_a_decision(self) -> list[Entry]:
        env = self.env
        entries: list[Entry] = []
        for _ in range(_MAX_ENDED_TURNS):
            if not env.agents:
                break
            agent = env.agent_selection
            observation, reward, terminated, truncated, info = env.last()
            if not (terminated or truncated):
                if observation is None:
                    raise _no_observation(agent)
                self._ended.discard(agent)
                entries.append((agent, observation, reward, RUNNING, info or _NO_INFO))
                return entries
            if agent not in self._ended:
                self._ended.add(agent)
                outcome = TERMINATED if terminated else TRUNCATED
                entries.append((agent, observation, reward, outcome, info or _NO_INFO))
            elif self._ended.issuperset(env.agents):  # The environment does not remove them.
                break
            env.step(None)
        else:
            raise MalformedResultError(
                f"the agent {short_repr(str(agent))} has ended, but keeps its turn. For such an "
                "agent, step must call _was_dead_step"
            )
        self.is_over = True
        return entries

    def _last_entries(self) -> list[Entry]:
        """End every agent's episode at the time limit. `last` serves only the selected agent."""
        env = self.env
        self.is_over = True
        return [
            (
                agent,
                env.observe(agent),
                env._cumulative_rewards[agent],
                TERMINATED if env.terminations[agent] else TRUNCATED,
                env.infos.get(agent) or _NO_INFO,
            )
            for agent in env.agents
            if agent not in self._ended
        ]
