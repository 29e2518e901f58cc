"""Make a group's first policy. It depends only on the seed and the group, and so on no process."""

from typing import Any, NamedTuple

import msgspec

from paceline.base.errors import InputError, short_repr
from paceline.collection.seeding import Purpose, make_rng
from paceline.collection.teams.protocols import Team
from paceline.envs.agents.grouping import Grouping, GroupKey
from paceline.envs.spaces.layout import ROLES, Group, Node, Spaces
from paceline.envs.spaces.plan import SpacePlan, plan_for_new_policy
from paceline.networks.policy import Policy
from paceline.settings import fields
from paceline.settings.common import Settings
from paceline.settings.multi_agent import RANDOM, MultiAgentSettings
from paceline.training.algorithm import Algorithm
from paceline.training.team_state import TeamState


def network_settings(settings: Settings) -> list[str]:
    """Name the settings that say what a policy's network is, and how it begins."""
    settings_type: type = type(settings)
    declared = fields.fields_of(settings_type)
    of_network = [name for name, field in declared.items() if field.group == fields.Group.NETWORK]
    return [*of_network, "normalize_obs", "clip_obs"]


class PolicyMaker(NamedTuple):
    """It is sent to workers, so it holds none of the settings that may not be picklable."""

    algorithm: Algorithm[Any]
    settings: Settings
    grouping: Grouping
    seed: int

    @classmethod
    def of(
        cls, algorithm: Algorithm[Any], settings: MultiAgentSettings, grouping: Grouping, seed: int
    ) -> "PolicyMaker":
        needed = {name: getattr(settings, name) for name in network_settings(settings)}
        needed["policy_settings"] = settings.policy_settings
        return cls(algorithm, type(settings)(**needed), grouping, seed)

    def make(self, key: GroupKey, spaces: Spaces, stream: int) -> Policy:
        settings = self.settings.for_policy(key.label)
        try:
            plan = plan_for_new_policy(spaces, settings.critic_only_keys, frame_stack=1)
            require_something_to_learn(plan)
            spec = self.algorithm.network_spec(plan, settings)
        except InputError as error:
            raise InputError(f"The policy {short_repr(key.label)}: {error}") from None
        rng = make_rng(self.seed, Purpose.WEIGHTS, stream=stream)
        return Policy.initial(plan, spec, settings.normalize_obs, rng, settings.clip_obs)

    def for_newcomer(self, key: GroupKey, spaces: Spaces) -> Policy:
        require_no_saved_source(self.grouping, key)
        if key.label in self.grouping.fixed:
            return random_policy(spaces)
        # Environments may order the same keys differently, and any of them may be the first.
        ordered = {role: _with_sorted_keys(getattr(spaces, role)) for role in ROLES}
        return self.make(key, msgspec.structs.replace(spaces, **ordered), key.number)

    def team(self, state: TeamState) -> Team:
        """The policies of `state`, as a collector takes them."""
        return Team(state.grouping, state.policies_by_key(), self.for_newcomer)


def random_policy(spaces: Spaces) -> Policy:
    without_state = msgspec.structs.replace(spaces, state=None)
    return Policy.random(plan_for_new_policy(without_state, (), frame_stack=1))


def require_something_to_learn(plan: SpacePlan, agent: str | None = None) -> None:
    whose = "" if agent is None else f" of the agent {short_repr(agent)}"
    if not plan.actor_observations.size + plan.actor_observations.n_pixels:
        raise InputError(f"The observation space{whose} is empty, so there is nothing to learn.")
    if not plan.actions.size:
        raise InputError(f"The action space{whose} is empty, so there is nothing to learn.")


def require_no_saved_source(grouping: Grouping, newcomer: GroupKey) -> None:
    """Saved policies are read at the start, so none can serve a group that appears later."""
    source = grouping.fixed.get(newcomer.label, RANDOM)
    if source != RANDOM:
        raise InputError(
            f"An agent of {short_repr(newcomer.label)} appeared with spaces that none had at the "
            f"start, so the policy in {source} cannot play it. Hold that group at random play."
        )


def _with_sorted_keys(node: Node) -> Node:
    if not isinstance(node, Group):
        return node
    items = [(key, _with_sorted_keys(child)) for key, child in node.items]
    if node.kind == "dict":
        items.sort(key=lambda item: str(item[0]))
    return Group(node.kind, tuple(items))
