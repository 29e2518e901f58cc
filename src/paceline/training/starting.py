"""The state with which an agent starts: new policies, or saved ones that fit its environment."""

import dataclasses
from collections.abc import Collection
from typing import Any

from paceline.collection.seeding import Purpose, make_rng
from paceline.envs.agents.grouping import Grouping
from paceline.envs.spaces.comparing import differences
from paceline.envs.spaces.plan import plan_for_new_policy
from paceline.envs.stepping.transitions import EnvInfo, Roster
from paceline.networks.policy import Policy
from paceline.settings.common import Settings
from paceline.settings.multi_agent import MultiAgentSettings
from paceline.settings.request import refuse_changes
from paceline.training.algorithm import Algorithm, MultiAgentAlgorithm
from paceline.training.state import TrainingState
from paceline.training.team_state import RunState, TeamState
from paceline.training.teams.forming import form_team, misfits
from paceline.training.teams.new_policies import PolicyMaker
from paceline.training.teams.one_behavior import as_team_state, behaviors_in


def require_fit(
    action: str, state: RunState, info: EnvInfo, grouping: Grouping | None = None
) -> None:
    """Raise if the environments' spaces are not the policy's. The message begins with `action`.

    `grouping` is how a team's agents are to be grouped, if that is not as they were.
    """
    if isinstance(state, TeamState) and info.roster is not None:
        changes = misfits(state, info.roster, grouping or state.grouping)
    elif isinstance(state, TeamState):
        changes = ["it has one agent, and the policies were trained on many"]
    elif info.roster is not None and not _is_one_behavior(info.roster):
        changes = ["it has many agents, and the policy is a single agent's"]
    else:
        changes = differences(state.policy.plan.spaces, info.spaces)
    refuse_changes(action, changes)


def _is_one_behavior(roster: Roster) -> bool:
    return roster.has_behaviors and len(behaviors_in(roster)) == 1


def new_state(algorithm: Algorithm[Any], settings: Settings, seed: int, info: EnvInfo) -> RunState:
    if info.roster is not None and isinstance(algorithm, MultiAgentAlgorithm):
        return form_team(_policy_maker(algorithm, settings, seed), info.roster)
    plan = plan_for_new_policy(info.spaces, settings.critic_only_keys, settings.frame_stack)
    spec = algorithm.network_spec(plan, settings)
    rng = make_rng(seed, Purpose.WEIGHTS)
    policy = Policy.initial(plan, spec, settings.normalize_obs, rng, settings.clip_obs)
    return TrainingState(policy, is_masked=plan.spaces.has_mask)


def continued_state(
    action: str,
    saved: RunState,
    algorithm: Algorithm[Any],
    settings: Settings,
    seed: int,
    info: EnvInfo,
    to_reread: Collection[str] = (),
) -> RunState:
    """The state with which to go on training `saved`. `action` begins the error if it cannot.

    `to_reread` are the keys of `fixed` whose files are read again, in place of the stored copies.
    """
    saved = with_specs_of(algorithm, settings, saved)
    if not isinstance(saved, TeamState) or info.roster is None:
        require_fit(action, saved, info)
        if info.roster is None or not isinstance(algorithm, MultiAgentAlgorithm):
            return saved
        assert isinstance(saved, TrainingState)
        saved = as_team_state(saved, behaviors_in(info.roster)[0])
    maker = _policy_maker(algorithm, settings, seed)
    require_fit(action, saved, info, maker.grouping)
    if maker.grouping == saved.grouping and not (to_reread or info.roster.is_complete):
        return saved  # Whatever kinds of agent are new will join in as they appear.
    return form_team(maker, info.roster, saved, to_reread)


def with_specs_of(algorithm: Algorithm[Any], settings: Settings, loaded: RunState) -> RunState:
    """A file holds only the name of the user's encoder. The new specs have the one passed."""

    def with_spec(state: TrainingState, own: Settings) -> TrainingState:
        spec = algorithm.network_spec(state.policy.plan, own)
        return dataclasses.replace(state, policy=dataclasses.replace(state.policy, spec=spec))

    if not isinstance(loaded, TeamState):
        return with_spec(loaded, settings)
    states = dict(loaded.states)
    for name, group in loaded.groups.items():
        if loaded.source_of(name) is None:
            states[name] = with_spec(states[name], settings.for_policy(group.label))
    return dataclasses.replace(loaded, states=states)


def _policy_maker(algorithm: Algorithm[Any], settings: Settings, seed: int) -> PolicyMaker:
    assert isinstance(settings, MultiAgentSettings)
    return PolicyMaker.of(algorithm, settings, Grouping(settings.policies, settings.fixed), seed)
