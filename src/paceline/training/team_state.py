"""What a multi-agent run carries from one iteration to the next: a state for each policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.envs.agents.grouping import Grouping, GroupKey
from paceline.networks.policy import Policy
from paceline.training.state import EpisodeStatistics, TrainingState


class AgentGroup(msgspec.Struct, frozen=True, omit_defaults=True):
    """The agents that share one policy. The names of the fields are stored keys."""

    label: str
    """What the run's `Grouping` gives for each of the agents."""
    agents: tuple[str, ...] = ()
    """Their names, if the environment says beforehand which agents it has."""
    network: dict[str, Any] | None = None
    """The settings that shaped a saved policy that is held fixed, as a file holds them."""


@dataclass(frozen=True, eq=False)
class TeamState:
    """A team is all of a run's policies, whether their agents work together or compete.

    Like a `TrainingState`, it is never changed in place. The mappings are by policy name.
    """

    grouping: Grouping
    groups: Mapping[str, AgentGroup]
    states: Mapping[str, TrainingState]
    steps: int = 0
    """The number of decisions that all the agents have made."""
    iteration: int = 0
    episodes: EpisodeStatistics = field(default_factory=EpisodeStatistics)
    """The episodes of the agents that learn."""

    def downloaded(self) -> "TeamState":
        return replace(self, states={name: own.downloaded() for name, own in self.states.items()})

    def key_of(self, name: str) -> GroupKey:
        return GroupKey(self.groups[name].label, self.states[name].policy.plan.fingerprint)

    def names_by_key(self) -> dict[GroupKey, str]:
        return {self.key_of(name): name for name in self.groups}

    def policies_by_key(self) -> dict[GroupKey, Policy]:
        return {self.key_of(name): state.policy for name, state in self.states.items()}

    def source_of(self, name: str) -> str | None:
        """What a policy is held fixed at: `random` or a path. It is None for one that learns."""
        return self.grouping.fixed.get(self.groups[name].label)

    def names_with_networks(self) -> list[str]:
        return [name for name, state in self.states.items() if not state.policy.is_random]

    def candidates_for(self, agent: str) -> list[str]:
        """The policies that may be meant by an agent's name, or by a policy's own."""
        label = self.grouping.label_of(agent)
        return (
            [name for name, group in self.groups.items() if agent in group.agents]
            or [name for name in self.groups if name == agent]
            or [name for name, group in self.groups.items() if group.label == label]
        )

    def name_for(self, agent: object) -> str:
        """The policy that the argument `agent` stands for. None will do if there is only one."""
        names = self.names_with_networks() if agent is None else self.candidates_for(str(agent))
        if agent is None and len(names) != 1:
            raise InputError(
                f"There are {len(names)} policies: {short_repr(names)}. Say whose is meant with "
                "agent=, the name of an agent or of a policy."
            )
        if not names:
            known = [each for group in self.groups.values() for each in group.agents]
            hint = did_you_mean(agent, [*known, *self.groups])
            raise InputError(
                f"There is no agent or policy {short_repr(agent)}. The policies are "
                f"{short_repr(list(self.groups))}.{hint}"
            )
        if len(names) > 1:
            raise InputError(
                f"Agents named like {short_repr(agent)} have had several spaces, each with its own "
                f"policy: {short_repr(names)}. Pass one of those names as agent=."
            )
        if self.states[names[0]].policy.is_random:
            raise InputError(f"{short_repr(agent)} was held at random play, so it has no policy.")
        return names[0]


RunState = TrainingState | TeamState


def state_for(state: RunState, agent: object) -> TrainingState:
    """The state of the policy that the argument `agent` stands for."""
    if isinstance(state, TeamState):
        return state.states[state.name_for(agent)]
    if agent is not None:
        raise InputError(
            f"agent={short_repr(agent)} chooses among the policies of a multi-agent run, and this "
            "policy is a single agent's. Leave agent out."
        )
    return state


def each_state(state: RunState) -> list[TrainingState]:
    return list(state.states.values()) if isinstance(state, TeamState) else [state]
