"""Sort the agents into groups, and give each a policy: a new one, an earlier one or a saved one."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.base.text import printable
from paceline.base.warnings import warn
from paceline.envs.agents.grouping import Grouping, GroupKey, stem_of
from paceline.envs.spaces.comparing import differences, fingerprint
from paceline.envs.spaces.layout import Spaces
from paceline.envs.stepping.transitions import Roster
from paceline.networks.policy import Policy
from paceline.settings.fields import to_plain
from paceline.settings.multi_agent import RANDOM
from paceline.training.algorithm import Algorithm
from paceline.training.state import TrainingState
from paceline.training.storage.files import find_saved, read_saved
from paceline.training.team_state import AgentGroup, TeamState
from paceline.training.teams.new_policies import PolicyMaker, network_settings, random_policy

MAX_POLICIES = 1000
_MAX_NAMES_SHOWN = 6
_NAMED_BY = {"policies": "policies names {}", "fixed": "{} is to be held fixed"}


def sort_into_groups(grouping: Grouping, roster: Roster) -> dict[GroupKey, list[str]]:
    """Return each group's agents. Refuse names that no agent has, and spaces that cannot share."""
    _require_known_names(grouping, roster)
    groups: dict[GroupKey, list[str]] = {}
    first_of_label: dict[str, str] = {}
    for agent, spaces in roster.spaces.items():
        key = grouping.key_of(agent, spaces)
        first = first_of_label.setdefault(key.label, agent)
        if key not in groups and first != agent and grouping.is_one_policy(key.label):
            raise _unequal_spaces(key.label, f"{first} and {agent}", roster.spaces[first], spaces)
        groups.setdefault(key, []).append(agent)
    _require_few_enough(len(groups))
    return groups


def _require_known_names(grouping: Grouping, roster: Roster) -> None:
    agents = list(roster.spaces)
    known = {*agents, *map(stem_of, agents)}
    labels = set(map(Grouping(grouping.policies, {}).label_of, agents))
    mapped = grouping.policies if isinstance(grouping.policies, dict) else {}
    unknown = [("policies", name) for name in mapped if name not in known]
    unknown += [("fixed", name) for name in grouping.fixed if name not in known | labels]
    for setting, name in unknown:
        problem = (
            f"{_NAMED_BY[setting].format(short_repr(name))}, but the agents are {_listed(agents)}."
            + did_you_mean(name, known | labels)
        )
        needs_it_now = setting == "fixed" and grouping.fixed[name] != RANDOM
        if roster.is_complete or needs_it_now:
            raise InputError(problem)
        warn(f"{problem} It will apply to such an agent if one joins.")


def _unequal_spaces(label: str, who: str, first: Spaces, second: Spaces) -> InputError:
    return InputError(
        f"policies gives {printable(who)} the one policy {short_repr(label)}, but their spaces "
        f"differ: {'; '.join(differences(first, second))}. Give them a policy each, as auto does."
    )


def _require_few_enough(n_policies: int) -> None:
    if n_policies > MAX_POLICIES:
        raise InputError(
            f"The agents need more than {MAX_POLICIES:,} policies, which is the limit. Let more of "
            "them share one: give them equal spaces, and names that differ only in a last number."
        )


def form_team(
    maker: PolicyMaker,
    roster: Roster,
    earlier: TeamState | None = None,
    to_reread: Collection[str] = (),
) -> TeamState:
    """Give each group of the roster a policy.

    Those of `earlier` stay where they still apply, except for the keys of `fixed` in `to_reread`.
    """
    return _form(maker.algorithm, maker.grouping, roster, earlier, to_reread, maker)


def held_fixed(
    algorithm: Algorithm[Any],
    team: TeamState,
    grouping: Grouping,
    roster: Roster,
    to_reread: Collection[str],
) -> TeamState:
    """Regroup a team for an evaluation, in which `grouping` holds more of its agents fixed."""
    return _form(algorithm, grouping, roster, team, to_reread, maker=None)


def _form(
    algorithm: Algorithm[Any],
    grouping: Grouping,
    roster: Roster,
    earlier: TeamState | None,
    to_reread: Collection[str],
    maker: PolicyMaker | None,
) -> TeamState:
    """Without a `maker`, a group that would need a new network is left out."""
    agents_by_key = sort_into_groups(grouping, roster)
    earlier = earlier or TeamState(grouping, {}, {})
    team = _without_replaced(earlier, grouping, to_reread)
    groups, states = dict(team.groups), dict(team.states)
    names = team.names_by_key()
    n_groups_of_label = Counter(key.label for key in agents_by_key)
    for key, agents in agents_by_key.items():
        listed = tuple(agents) if roster.is_complete else ()
        if key in names:
            groups[names[key]] = AgentGroup(key.label, listed, groups[names[key]].network)
            continue
        spaces = roster.spaces[agents[0]]
        source = grouping.fixed.get(key.label)
        network = None
        if source == RANDOM:
            state = TrainingState(random_policy(spaces))
        elif source is not None:
            state, network = _saved_policy(algorithm, source, key.label, agents, spaces)
        elif maker is not None:
            new = maker.make(key, spaces, key.number if states else 0)
            state = _formerly_fixed_state(earlier, agents[0], new) or TrainingState(new)
        else:
            continue
        is_label_enough = n_groups_of_label[key.label] == 1 or not roster.is_complete
        name = _unused_name(key.label if is_label_enough else agents[0], groups)
        groups[name] = AgentGroup(key.label, listed, network)
        states[name] = state
    return replace(team, groups=groups, states=states)


def _without_replaced(
    earlier: TeamState, grouping: Grouping, to_reread: Collection[str]
) -> TeamState:
    """Drop the policies for which `fixed` has changed, and the agents that go elsewhere now."""
    groups = {
        name: AgentGroup(
            group.label,
            tuple(agent for agent in group.agents if grouping.label_of(agent) == group.label),
            group.network,
        )
        for name, group in earlier.groups.items()
        if earlier.source_of(name) == grouping.fixed.get(group.label)
        and group.label not in to_reread
    }
    states = {name: earlier.states[name] for name in groups}
    return replace(earlier, grouping=grouping, groups=groups, states=states)


def _formerly_fixed_state(earlier: TeamState, agent: str, new: Policy) -> TrainingState | None:
    """If the agent was held at a saved policy, return that one to go on training from."""
    name = earlier.names_by_key().get(earlier.grouping.key_of(agent, new.plan.spaces))
    if name is None or earlier.states[name].policy.is_random:
        return None
    held = earlier.states[name]
    if _architecture_of(held.policy) != _architecture_of(new):
        warn(
            f"{printable(agent)} was held at a policy with another network than this run's, so it "
            "now learns from new weights."
        )
        return None
    return replace(held, policy=replace(held.policy, spec=new.spec))


def _architecture_of(policy: Policy) -> object:
    """What two policies must share for one's weights to serve the other."""
    shapes = {name: weight.shape for name, weight in policy.weights.items()}
    scaling = (policy.normalizer is None, policy.clip_obs)
    return shapes, scaling, policy.spec.activation, policy.plan.spaces


def _unused_name(wanted: str, taken: Collection[str]) -> str:
    numbered = (f"{wanted}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)


def _saved_policy(
    algorithm: Algorithm[Any], source: str, label: str, agents: list[str], spaces: Spaces
) -> tuple[TrainingState, dict[str, Any]]:
    """Read the policy at which the agents are held fixed. Return it with its network's settings."""
    try:
        saved = read_saved(find_saved(Path(source)), algorithm)
    except InputError as error:
        raise InputError(
            f"The policy at which {short_repr(label)} is to be held fixed cannot be loaded: "
            f"{error} Give random, or the path of one of PPO's runs or policy files."
        ) from None
    settings = saved.config.all_settings()
    state, network = saved.state, None
    if isinstance(state, TeamState):
        name = _choose_policy(state, source, agents, spaces)
        network = state.groups[name].network
        if network is None:
            settings = settings.for_policy(state.groups[name].label)
        state = state.states[name]
    if network is None:
        plain = to_plain(settings)
        network = {name: plain[name] for name in network_settings(settings)}
    if lines := differences(state.policy.plan.spaces, Spaces(spaces.observation, spaces.action)):
        raise InputError(
            f"The policy in {source} cannot play {_listed(agents)}: {'; '.join(lines)}."
        )
    held = TrainingState(state.policy, None, state.return_moments, is_masked=state.is_masked)
    return held, network


def _choose_policy(saved: TeamState, source: str, agents: list[str], spaces: Spaces) -> str:
    """Take the policy that played these agents, or else the only one that fits their spaces."""
    with_networks = saved.names_with_networks()
    wanted = fingerprint(spaces)
    fitting = [name for name in with_networks if saved.key_of(name).fingerprint == wanted]
    played = [name for name in fitting if any(name in saved.candidates_for(a) for a in agents)]
    names = played or fitting
    if len(names) > 1:
        raise InputError(
            f"{source} holds several policies that could play {_listed(agents)}: {_listed(names)}. "
            "In fixed, name each agent by itself, as that run called it."
        )
    if not names and len(with_networks) != 1:
        raise InputError(f"{source} holds no policy for the spaces of {_listed(agents)}.")
    return (names or with_networks)[0]


def misfits(team: TeamState, roster: Roster, grouping: Grouping) -> list[str]:
    """List the agents that would need a policy which `team` lacks, and say what differs.

    Agents that `grouping` holds fixed need none. Nor does an environment whose agents are not known
    beforehand have misfits, since new kinds may appear there at any time. A Unity game may have new
    behaviours too, but it must have some of the team's, and those must be as they were.
    """
    names = team.names_by_key()
    labels = {key.label for key in names}
    needs_every_policy = roster.is_complete or (
        roster.has_behaviors and labels.isdisjoint(map(grouping.label_of, roster.spaces))
    )
    lines = []
    for agent, spaces in roster.spaces.items():
        key = grouping.key_of(agent, spaces)
        is_known = key.label in labels if roster.has_behaviors else key in names
        if key.label in grouping.fixed or not (needs_every_policy or is_known):
            continue
        who = stem_of(agent) if roster.has_behaviors else agent
        same_label = [name for each, name in names.items() if each.label == key.label]
        if same_label:
            policy = team.states[names.get(key, same_label[0])].policy
            lines += [f"for {who}, {each}" for each in differences(policy.plan.spaces, spaces)]
        elif team.grouping.label_of(agent) not in team.grouping.fixed:
            known = f", only for {_listed(sorted(labels))}" if roster.has_behaviors else ""
            lines.append(f"there is no policy for {who}{known}")
    return [printable(line) for line in list(dict.fromkeys(lines))[:_MAX_NAMES_SHOWN]]


def with_newcomers(
    team: TeamState, newcomers: Mapping[GroupKey, Spaces], maker: PolicyMaker
) -> TeamState:
    """Add the groups that appeared in a rollout, with the policies that acted for them."""
    groups, states = dict(team.groups), dict(team.states)
    _require_few_enough(len(groups) + len(newcomers))
    for key in sorted(newcomers):  # The order in which they were found depends on the workers.
        same_label = [name for name, group in groups.items() if group.label == key.label]
        if same_label and team.grouping.is_one_policy(key.label):
            first = states[same_label[0]].policy.plan.spaces
            raise _unequal_spaces(key.label, "several agents", first, newcomers[key])
        name = _unused_name(key.label, groups)
        groups[name] = AgentGroup(key.label)
        states[name] = TrainingState(maker.for_newcomer(key, newcomers[key]))
    return replace(team, groups=groups, states=states)


def describe_groups(team: TeamState) -> list[str]:
    """A line for each policy, which says who shares it."""
    lines = []
    for name, group in team.groups.items():
        line = f"Policy {name}"
        if group.agents:
            line += f": {_listed(group.agents)}"
        source = team.source_of(name)
        if source is not None:
            line += ", held at random play" if source == RANDOM else f", held fixed at {source}"
        lines.append(printable(f"{line}."))
    if len(lines) > 2 * _MAX_NAMES_SHOWN:
        return [*lines[:_MAX_NAMES_SHOWN], f"And {len(lines) - _MAX_NAMES_SHOWN:,} more policies."]
    return lines


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(printable(name[:100]) for name in list(names)[:_MAX_NAMES_SHOWN])
    n_more = len(names) - _MAX_NAMES_SHOWN
    return f"{shown} and {n_more:,} more" if n_more > 0 else shown
