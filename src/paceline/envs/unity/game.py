"""A Unity game as an `AgentEnv`. It is never over: each agent's episodes end by themselves."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from paceline.base.errors import InputError, PlayerError, short_repr
from paceline.envs.agents.grouping import agent_of_kind
from paceline.envs.agents.interface import OPENING_STEPS, AgentEnv, AgentId, Entry
from paceline.envs.agents.statistics import Statistics
from paceline.envs.spaces.layout import Spaces
from paceline.envs.stepping.transitions import RUNNING, TERMINATED, TRUNCATED
from paceline.envs.unity import messages
from paceline.envs.unity.behaviors import Behavior
from paceline.envs.unity.link import Link
from paceline.envs.unity.messages import Message, ProtocolError
from paceline.envs.unity.side_channels import SideChannels
from paceline.settings.unity.options import PlayerOptions
from paceline.settings.unity.parameters import Sampler

_T = TypeVar("_T")
_MAX_IDLE_MESSAGES = 10_000
"""How many messages in a row may ask for no decision."""


class UnityGame(AgentEnv):
    """Starts player number `index`, or without an `executable` listens for the Editor.

    The first reset waits for the player, so that several can load at once. Unity takes its seed
    only then, and so `reset` cannot use one.
    """

    has_behaviors = True

    def __init__(
        self,
        executable: Path | None,
        options: PlayerOptions,
        index: int,
        seed: int,
        samplers: Mapping[str, Sampler],
    ) -> None:
        self._channels = SideChannels(options, seed)
        self._channels.set_env_parameters(samplers)
        super().__init__(self._channels)
        self._executable = executable
        self._options = options
        self._index = index
        self._seed = seed
        wants_headless = options.no_graphics
        if options.no_graphics_monitor and not wants_headless:
            wants_headless = index > 0
        self._guesses_headless = wants_headless is None and executable is not None
        self._link = Link(executable, options, index, is_headless=wants_headless is not False)
        self._behaviors: dict[str, Behavior] = {}
        """By Unity's full names, which include the team."""
        self._live: dict[AgentId, Behavior] = {}
        self._n_decisions: dict[AgentId, int] = {}
        """With a time limit, the length of each agent's episode so far."""
        self._deciding: dict[str, list[AgentId]] = {}
        """For each behaviour, the agents that Unity expects actions for, in its order."""
        self._is_stepping = False

    def reset(self, seed: int | None) -> list[Entry]:
        if not self._link.has_connected:
            return self._connect(self._reset)
        entries = self._reset()
        self._require_graphics_for_cameras()
        return entries

    def spaces_at_start(self) -> dict[AgentId, Spaces]:
        return self._connect(self._meet_the_behaviors)

    def _connect(self, begin: Callable[[], _T]) -> _T:
        """Greet the player and call `begin`, which shows whether the player needs graphics."""
        try:
            result = self._greet_and(begin)
        except PlayerError:
            # A camera may crash a headless player as soon as it is asked to render.
            if not (self._guesses_headless and self._link.has_connected and self._link.has_ended()):
                raise
        else:
            if not (self._guesses_headless and self._has_cameras()):
                return result
        self._link.close(keep_logs=False)
        self._link = Link(self._executable, self._options, self._index, is_headless=False)
        return self._greet_and(begin)

    def _greet_and(self, begin: Callable[[], _T]) -> _T:
        self._behaviors = {}
        self._channels.begin()
        try:
            self._link.shake_hands(self._seed)
        except ProtocolError as error:
            raise self._unreadable(error) from None
        return begin()

    def _meet_the_behaviors(self) -> dict[AgentId, Spaces]:
        """Agents that take turns are not all in the first message, so a few idle steps follow."""
        entries = self._reset()
        first_agents = dict(self._live)
        for _ in range(OPENING_STEPS):
            deciding = (entry for entry in entries if entry[3] == RUNNING)
            self.start_step(
                {each[0]: self._live[each[0]].idle_action(each[4]) for each in deciding}
            )
            entries = self._entries_until_a_decision()
            for agent, behavior in self._live.items():
                if behavior not in first_agents.values():
                    first_agents[agent] = behavior
        self.take_statistics()
        return {agent: behavior.spaces for agent, behavior in first_agents.items()}

    def _has_cameras(self) -> bool:
        behaviors = self._behaviors.values()
        return any(sensor.may_be_camera for each in behaviors for sensor in each.sensors)

    def _reset(self) -> list[Entry]:
        self._live = {}
        self._n_decisions = {}
        self._reply(Message(input={"step": {"command": messages.RESET}}))
        return self._entries_until_a_decision()

    def start_step(self, actions: dict[AgentId, Any]) -> None:
        message = Message()
        for name, agents in self._deciding.items():
            add_action = self._behaviors[name].add_action
            listed = message.input.step.behaviors.add(key=name).value.agents
            for agent in agents:
                add_action(listed, actions[agent])
        self._reply(message)
        self._is_stepping = True

    def step(self, actions: dict[AgentId, Any]) -> list[Entry]:
        if not self._is_stepping:
            self.start_step(actions)
        n_behaviors = len(self._behaviors)
        entries = self._entries_until_a_decision()
        if len(self._behaviors) > n_behaviors:
            self._require_graphics_for_cameras()
        return entries

    def _require_graphics_for_cameras(self) -> None:
        if self._guesses_headless and self._link.is_headless and self._has_cameras():
            raise InputError(
                f"{self._link.name} runs headless, and a behaviour with images has now appeared. "
                "If they come from a camera, give --env-kwargs no_graphics=false, and otherwise "
                "no_graphics=true."
            )

    def _reply(self, message: Any) -> None:
        message.input.step.side_channel = self._channels.take_outgoing()
        self._link.reply(message)

    def _entries_until_a_decision(self) -> list[Entry]:
        """Between two decisions, Unity may send messages in which agents only end."""
        self._is_stepping = False
        entries: list[Entry] = []
        for _ in range(_MAX_IDLE_MESSAGES):
            try:
                self._read(self._link.receive().output, entries)
            except ProtocolError as error:
                raise self._unreadable(error) from None
            if self._deciding:
                return entries if self.time_limit == math.inf else self._with_time_limit(entries)
            self._reply(Message())
        raise self._link.error(f"has requested no decision in {_MAX_IDLE_MESSAGES:,} messages.")

    def _with_time_limit(self, entries: list[Entry]) -> list[Entry]:
        """At the limit an agent's episode ends, and its next begins where it stands."""
        limited: list[Entry] = []
        for agent, observation, reward, outcome, info in entries:
            n_decisions = self._n_decisions.pop(agent, 0)
            if outcome == RUNNING and n_decisions >= self.time_limit:
                limited.append((agent, observation, reward, TRUNCATED, {}))
                n_decisions, reward = 0, 0.0
            if outcome == RUNNING:
                self._n_decisions[agent] = n_decisions + 1
            limited.append((agent, observation, reward, outcome, info))
        return limited

    def _read(self, output: Any, entries: list[Entry]) -> None:
        """An agent that ends may begin again in the same message, so the ends are read first."""
        if side_channel := output.step.side_channel:
            self._channels.read(side_channel)
        deciding = []
        # A protobuf map has no fixed order, and a seeded run must not depend on it.
        for listed in sorted(output.step.behaviors, key=lambda each: each.key):
            agents = list(listed.value.agents)
            if not agents:
                continue
            behavior = self._behaviors.get(listed.key) or self._add_behavior(listed, output)
            for agent in agents:
                agent_id = agent_of_kind(behavior.name, agent.id)
                if not agent.done:
                    deciding.append((listed.key, behavior, agent_id, agent))
                elif self._live.pop(agent_id, None):  # It may have ended before any decision.
                    outcome = TRUNCATED if agent.max_step_reached else TERMINATED
                    observation = behavior.observation_of(agent)
                    reward = agent.reward + agent.group_reward
                    entries.append((agent_id, observation, reward, outcome, {}))
        self._deciding = {}
        for name, behavior, agent_id, agent in deciding:
            self._live[agent_id] = behavior
            self._deciding.setdefault(name, []).append(agent_id)
            observation, info = behavior.observation_of(agent), behavior.info_of(agent)
            entries.append(
                (agent_id, observation, agent.reward + agent.group_reward, RUNNING, info)
            )
        if len({each[2] for each in deciding}) < len(deciding):
            raise ProtocolError("two agents of a behaviour have the same id")

    def _add_behavior(self, listed: Any, output: Any) -> Behavior:
        """Unity describes a behaviour in the message in which its first agent appears."""
        for parameters in output.initial.behaviors:
            if parameters.name == listed.key:
                behavior = Behavior(
                    parameters, listed.value.agents[0], self._options.flatten_images
                )
                self._behaviors[listed.key] = behavior
                return behavior
        raise ProtocolError(f"it never described the behaviour {short_repr(listed.key)}")

    def _unreadable(self, error: ProtocolError) -> PlayerError:
        return self._link.error(f"sent what cannot be used: {error}.")

    def possible_agents(self) -> None:
        return None

    def live_agents(self) -> Sequence[AgentId]:
        return list(self._live)

    def spaces_of(self, agent: AgentId) -> Spaces:
        return self._live[agent].spaces

    def state(self) -> NoReturn:
        raise InputError("A Unity game has no state() for central_critic. Leave that out.")

    def state_space(self) -> NoReturn:
        self.state()

    def take_statistics(self) -> Statistics:
        return self._channels.statistics.take()

    def close(self) -> None:
        self._link.close()
