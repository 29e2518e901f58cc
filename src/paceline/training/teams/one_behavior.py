"""Let a single agent's policy play all the agents of a Unity game that has one behaviour."""

from typing import NoReturn

from paceline.base.errors import InputError, short_repr
from paceline.collection.teams.protocols import Team
from paceline.envs.agents.grouping import Grouping, GroupKey, stem_of
from paceline.envs.spaces.layout import Spaces
from paceline.envs.stepping.transitions import Roster
from paceline.networks.policy import Policy
from paceline.training.state import TrainingState
from paceline.training.team_state import AgentGroup, TeamState

_BY_BEHAVIOR = Grouping("auto", {})


def behaviors_in(roster: Roster) -> list[str]:
    return list(dict.fromkeys(map(stem_of, roster.spaces)))


def as_team_state(state: TrainingState, behavior: str) -> TeamState:
    groups, states = {behavior: AgentGroup(behavior)}, {behavior: state}
    return TeamState(_BY_BEHAVIOR, groups, states, state.steps, state.iteration, state.episodes)


def as_team(policy: Policy, behavior: str) -> Team:
    """The policy, as a collector of many agents takes it."""
    key = GroupKey(behavior, policy.plan.fingerprint)
    return Team(_BY_BEHAVIOR, {key: policy}, _refuse_newcomer)


def _refuse_newcomer(key: GroupKey, _spaces: Spaces) -> NoReturn:
    raise InputError(
        f"A second behaviour has appeared, {short_repr(key.label)}, but SAC trains a single one. "
        "Use PPO, or set that agent's Behavior Type to Heuristic Only or Inference Only."
    )
