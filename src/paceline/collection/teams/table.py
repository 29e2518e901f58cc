"""The decisions of one group of agents, in arrays that are reused from rollout to rollout."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.collection.teams.protocols import (
    CONTINUES,
    OUTLASTS_ROLLOUT,
    TERMINATES,
    Experience,
)
from paceline.envs.agents.grouping import GroupKey
from paceline.envs.agents.interface import AgentId
from paceline.envs.spaces.actions import EnvActions
from paceline.envs.spaces.layout import Spaces
from paceline.envs.spaces.observations import FlatObservation
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats

NO_SLOT = -1
ENV_SHIFT = 32
"""A trajectory's number is its environment's index, shifted by this many bits, plus a count."""
_FIRST_CAPACITY = 64

MaskReader = Callable[[Any], NDArray[np.bool_]]
Act = Callable[[], "LiveAgent | None"]
"""Gives each of a table's waiting agents its action. It returns one that can get none, if any."""


class LiveAgent:
    """An agent whose episode is under way."""

    __slots__ = (
        *("id", "env", "trajectory", "table", "read_mask"),
        *("slot", "step", "action", "hidden_state", "reward", "total_reward", "length"),
    )

    def __init__(
        self, agent_id: AgentId, env: int, trajectory: int, table: "Table", read_mask: MaskReader
    ) -> None:
        self.id = agent_id
        self.env = env
        """The position of its environment in the batch."""
        self.trajectory = trajectory
        self.table = table
        self.read_mask = read_mask
        self.slot = NO_SLOT
        """The row of the table that holds its latest decision, which is not yet a sample."""
        self.step = 0
        """The step of that decision."""
        self.action: Any = None
        self.hidden_state: Floats | None = None
        """The state of the LSTMs after that decision."""
        self.reward = 0.0
        """What it has earned since that decision."""
        self.total_reward = 0.0
        self.length = 0


class Table:
    """Each slot is a row of the arrays. It holds an observation, and most also hold a decision.

    `policy` is the group's when the table is made. Its later ones have the same plan and spec.
    """

    def __init__(self, key: GroupKey, spaces: Spaces, policy: Policy, reads_state: bool) -> None:
        self.key = key
        self.spaces = spaces
        """The spaces of the first agent that joined, as its environment gave them."""
        self.policy = policy
        self.plan = policy.plan
        self.reads_state = reads_state and self.plan.state is not None
        self.agents: dict[int, LiveAgent] = {}
        """The group's live agents, by their trajectories."""
        self.waiting: list[LiveAgent] = []
        """The agents whose slots have an observation, and no action yet."""
        self.act: Act | None = None
        """It is bound to the arrays, and so is dropped when they grow."""
        self.env_action = np.zeros((1, self.plan.actions.size))
        self.read_action = self.plan.actions.reader(self.env_action[0])
        """Builds the action that `env_action` holds."""
        self.n_slots = 0
        self._samples: list[tuple[float, ...]] = []
        self._allocate(_FIRST_CAPACITY)

    def _allocate(self, capacity: int) -> None:
        plan = self.plan
        self.observed = plan.observations.empty(capacity)
        self.masks = np.ones((capacity, plan.actions.n_logits), bool)
        self.actions = np.zeros((capacity, plan.actions.size), np.float32)
        self.log_probs = np.zeros(capacity, np.float32)
        self.hidden_states = np.zeros((capacity, self.policy.hidden_state_size), np.float32)
        self.values = np.zeros(capacity, np.float32)
        self.write = plan.observations.writer(self.observed)
        if self.reads_state:
            self.write_state = plan.state_writer(self.observed.vectors)
        self.act = None

    def _arrays(self) -> tuple[NDArray[Any], ...]:
        decided = (self.actions, self.log_probs, self.hidden_states, self.values)
        return (*self.observed, self.masks, *decided)

    def new_slot(self, agent: LiveAgent) -> int:
        """Add a slot for the agent's next observation. It holds the agent's hidden state."""
        slot = self.n_slots
        if slot == len(self.log_probs):
            old_arrays = self._arrays()
            self._allocate(2 * slot)
            for new, old in zip(self._arrays(), old_arrays, strict=True):
                new[:slot] = old
        if agent.hidden_state is not None:
            self.hidden_states[slot] = agent.hidden_state
        self.n_slots += 1
        return slot

    def drop_last_slot(self) -> None:
        self.n_slots -= 1
        self.masks[self.n_slots] = True
        self.hidden_states[self.n_slots] = 0

    def add_sample(self, agent: LiveAgent, next_slot: int, ending: int) -> None:
        """Close the agent's latest decision, with what it has earned since."""
        self._samples.append(
            (
                agent.slot,
                next_slot,
                agent.step,
                agent.trajectory,
                agent.length,
                ending,
                agent.reward,
            )
        )

    def waiting_slots(self) -> list[int]:
        return [agent.slot for agent in self.waiting]

    def first_non_finite(self, vectors: Floats) -> LiveAgent | None:
        """`vectors` are the waiting agents'. Return the first agent whose vector is not finite."""
        is_finite = np.isfinite(vectors).all(axis=1)
        return None if is_finite.all() else self.waiting[int(is_finite.argmin())]

    def hand_out(self, env_actions: EnvActions, hidden_states: Floats | None = None) -> None:
        """Give each waiting agent its row of the actions, and of the next hidden states."""
        for row, agent in enumerate(self.waiting):
            self.env_action[0] = env_actions[row]
            agent.action = self.read_action()
            if hidden_states is not None and hidden_states.size:
                agent.hidden_state = hidden_states[row]

    def experience(
        self, critic: Callable[[FlatObservation, Floats], Floats] | None
    ) -> Experience | None:
        """Copy the samples out. `critic` values the observations that they bootstrap from."""
        if not self._samples:
            return None
        records = np.array(self._samples)
        records = records[records[:, 0].argsort()]
        integer_columns = records[:, :-1].T.astype(np.int64)
        slots, next_slots, steps, trajectories, lengths, endings = integer_columns
        endings[(endings == CONTINUES) & ~np.isin(next_slots, slots)] = OUTLASTS_ROLLOUT
        bootstrap_slots = next_slots[(endings != CONTINUES) & (endings != TERMINATES)]
        next_observed = self.observed.at(bootstrap_slots)
        next_values = np.zeros(len(bootstrap_slots), np.float32)
        if critic is not None and len(bootstrap_slots):
            next_values = critic(next_observed, self.hidden_states[bootstrap_slots])
        return Experience(
            observed=self.observed.at(slots),
            masks=self.masks[slots],
            actions=self.actions[slots],
            log_probs=self.log_probs[slots],
            hidden_states=self.hidden_states[slots],
            values=self.values[slots],
            rewards=records[:, -1].copy(),
            steps=steps,
            trajectories=trajectories,
            lengths=lengths,
            endings=endings,
            next_observed=next_observed,
            next_values=next_values,
        )

    def drop_samples(self) -> None:
        """Keep only the live agents' latest slots. They become samples in a later rollout."""
        agents = [agent for agent in self.agents.values() if agent.slot != NO_SLOT]
        agents.sort(key=lambda agent: agent.slot)
        slots = [agent.slot for agent in agents]
        for array in self._arrays():
            array[: len(slots)] = array[slots]
        for slot, agent in enumerate(agents):
            agent.slot = slot
        self.masks[len(slots) : self.n_slots] = True
        self.hidden_states[len(slots) : self.n_slots] = 0
        self.n_slots = len(slots)
        self._samples = []
