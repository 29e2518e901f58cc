"""The one interface to which every multi-agent environment is adapted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from paceline.envs.agents.statistics import Statistics
from paceline.envs.spaces.layout import Node, Spaces

OPENING_STEPS = 20
"""A Unity game's behaviours count as there from the start if they decide within this many steps."""

AgentId = Hashable
"""What the environment calls an agent. Settings, files and messages use its `str`."""

Entry = tuple[AgentId, Any, Any, int, Mapping[str, Any]]
"""News of one agent: its id, an observation, a reward, an outcome and an info.

The reward is what the agent has earned since its previous entry. With the outcome `RUNNING`, the
agent is to act in the next step, unless the observation is None: then it sits that step out.
`TERMINATED` and `TRUNCATED` end its episode, and their observation may be None too.
"""


class AgentEnv(ABC):
    """An environment whose agents may join, leave, sit steps out and end at different times."""

    has_behaviors = False
    """Whether it is a Unity game. That runs in another process, and has no episodes of its own."""

    def __init__(self, env: Any) -> None:
        self.env = env
        """The user's environment, with its own wrappers."""
        self.is_over = False
        """Whether the episode has ended for every agent, so that the environment needs a reset."""
        self.time_limit: float = math.inf
        """The number of steps after which every agent is truncated."""

    @abstractmethod
    def reset(self, seed: int | None) -> list[Entry]: ...

    def start_step(self, actions: dict[AgentId, Any]) -> None:  # noqa: B027
        """Let an environment in another process begin the step that `step` will then wait for."""

    @abstractmethod
    def step(self, actions: dict[AgentId, Any]) -> list[Entry]:
        """`actions` has one for each agent that the previous entries asked to act."""

    @abstractmethod
    def possible_agents(self) -> Sequence[AgentId] | None:
        """Every agent that can appear, or None if the environment does not say."""

    @abstractmethod
    def live_agents(self) -> Sequence[AgentId]:
        """The agents that are in the episode now."""

    @abstractmethod
    def spaces_of(self, agent: AgentId) -> Spaces: ...

    def spaces_at_start(self) -> dict[AgentId, Spaces]:
        """Reset, and describe the agents that are known from the start."""
        self.reset(seed=0)
        return {each: self.spaces_of(each) for each in self.possible_agents() or self.live_agents()}

    @abstractmethod
    def state(self) -> Any:
        """The state of the whole environment, for a central critic."""

    @abstractmethod
    def state_space(self) -> Node:
        """Describe what `state` returns. It may be called only after a reset."""

    def take_statistics(self) -> Statistics:
        """What the environment has reported of itself since the last call."""
        return Statistics()

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def close(self) -> None:
        self.env.close()
