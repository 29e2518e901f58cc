"""The settings of an algorithm that can train many agents, and whose critic can see more."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.settings import structures
from paceline.settings.common import Settings
from paceline.settings.fields import (
    Group,
    fields_of,
    holds_not_repeatable,
    parse_fields,
    plain_value,
    setting,
)
from paceline.settings.values import Expected, boolean, choice, count, optional

RANDOM = "random"
"""What `fixed` gives, in place of a path, for agents that play at random."""
ANY_OTHER = "default"
"""The key of `policy_settings` for the policies that it does not name."""
_GROUPS_OF_A_POLICY = (Group.ROLLOUTS, Group.LOSS, Group.NETWORK)
_ALSO_OF_A_POLICY = (
    *("normalize_obs", "clip_obs", "normalize_reward", "reward_limit"),
    *("clip_reward", "reward_scale", "update_every"),
)
_ONLY_OF_THE_RUN = ("n_steps", "seed")
_MAX_NAMES = 1000
_POLICIES_RULE = (
    f"auto, shared, separate, or a mapping of up to {_MAX_NAMES:,} agents, such as "
    "red_0=left,blue_0=left or '{left: [red_0, blue_0]}'"
)
_FIXED_RULE = (
    f"up to {_MAX_NAMES:,} agents or policies, each with random or the path of a saved policy, "
    "such as player_2=random"
)


def _mapping(value: Any, rule: str) -> dict[str, Any]:
    """Parse a mapping, or text such as `{a: b}` or `a=b,c=d`. The keys become text."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = structures.parse_yaml(value)
    elif isinstance(value, str):
        pairs = [item.partition("=") for item in value.split(",") if item.strip()]
        value = {name.strip(): text.strip() for name, _, text in pairs}
    if not isinstance(value, Mapping) or len(value) > _MAX_NAMES:
        raise Expected(rule)
    return {str(key): each for key, each in value.items()}


def policy_mapping(value: Any) -> str | dict[str, str]:
    """Parse `policies`. A mapping comes back as each agent's policy, however it was written."""
    if value is None:
        return "auto"
    if isinstance(value, str) and "=" not in value and "{" not in value:
        try:
            return choice("auto", "shared", "separate")(value)
        except Expected as expected:
            raise Expected(_POLICIES_RULE, expected.hint) from None
    policy_of: dict[str, str] = {}
    for key, each in _mapping(value, _POLICIES_RULE).items():
        if isinstance(each, list | tuple):
            pairs = [(str(agent), key) for agent in each]
        elif isinstance(each, str | int) and each != "":
            pairs = [(key, str(each))]
        else:
            raise Expected(_POLICIES_RULE)
        for agent, policy in pairs:
            if policy_of.setdefault(agent, policy) != policy:
                raise Expected(f"a mapping that gives {short_repr(agent)} only one policy")
    if len(policy_of) > _MAX_NAMES:
        raise Expected(_POLICIES_RULE)
    return policy_of or "auto"


def fixed_mapping(value: Any) -> dict[str, str]:
    """Parse `fixed`. Paths become absolute, since an environment may change the directory."""
    if value is None or (isinstance(value, str) and value.strip().lower() == "none"):
        return {}
    sources = {}
    for name, source in _mapping(value, _FIXED_RULE).items():
        if not isinstance(source, str | os.PathLike) or not str(source) or "\0" in str(source):
            raise Expected(_FIXED_RULE)
        if isinstance(source, str) and source.lower() == RANDOM:
            sources[name] = RANDOM
        else:
            sources[name] = os.path.abspath(os.path.expanduser(source))  # noqa: PTH100, PTH111
    return sources


def policy_sections(value: Any) -> dict[str, dict[str, Any]]:
    """Parse `policy_settings`. Its values stay plain, and `for_policy` checks them."""
    if value is None or (isinstance(value, str) and value.strip().lower() == "none"):
        return {}
    rule = (
        f"a mapping of up to {_MAX_NAMES:,} policies, each with settings that a file can hold, "
        "such as '{speaker: {gamma: 0.9}, default: {}}'"
    )
    sections = {name: plain_value(own or {}) for name, own in _mapping(value, rule).items()}
    if not all(isinstance(own, dict) for own in sections.values()):
        raise Expected(rule)
    if holds_not_repeatable(sections):
        raise Expected(rule)
    return sections


def no_section_error(label: str, sections: Iterable[str]) -> InputError:
    names = list(sections)
    return InputError(
        f"There are no settings for the behaviour or policy {short_repr(label)}, only for "
        f"{short_repr(names)}.{did_you_mean(label, names)} Add its section, or default_settings, "
        "to the trainer file, and pass that as --config, also to resume. Or let one section serve "
        f"all with --behavior. In policy_settings, the key {ANY_OTHER} stands for all others."
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MultiAgentSettings(Settings):
    # fmt: off
    policies: str | dict[str, str] = setting("auto", policy_mapping, Group.AGENTS,
        "Which agents share a policy. auto joins those with equal spaces whose names are equal up "
        "to the last number. Or give shared, separate, or a mapping such as red_0=a,blue_0=a.")
    policy_settings: dict[str, dict[str, Any]] = setting(None, policy_sections, Group.AGENTS,
        "Settings of single policies, such as '{speaker: {gamma: 0.9}, default: {}}'. Without "
        "default, it must name each policy that learns.")
    update_every: int | None = setting(None, optional(count()), Group.AGENTS,
        "Update each policy once it has about this many new samples, and not after n_steps.")
    fixed: dict[str, str] = setting(None, fixed_mapping, Group.AGENTS,
        "Agents or policies that do not learn, each with random or a saved policy to play, such as "
        "player_2=random or adversary=runs/old.")
    eval_fixed: dict[str, str] = setting(None, fixed_mapping, Group.AGENTS,
        "Like fixed, but only in the evaluations of eval_every.")
    central_critic: bool = setting(False, boolean, Group.AGENTS,
        "Show each critic the environment's state() beside its agent's observation, as in MAPPO.")
    critic_keys: list[str] = setting(None, structures.names, Group.NETWORK,
        "Keys of a Dict observation that only the critic sees. predict and exports do not need "
        "them.")
    # fmt: on

    @property
    def critic_only_keys(self) -> list[str]:
        return self.critic_keys

    @property
    def reads_state(self) -> bool:
        return self.central_critic

    def for_policy(self, label: str) -> Self:
        if not self.policy_settings:
            return self
        own = self.policy_settings.get(label, self.policy_settings.get(ANY_OTHER))
        if own is None:
            raise no_section_error(label, self.policy_settings)
        settings_type: type = type(self)
        allowed = [
            name
            for name, field in fields_of(settings_type).items()
            if field.group in _GROUPS_OF_A_POLICY or name in _ALSO_OF_A_POLICY
            if name not in _ONLY_OF_THE_RUN
        ]
        whose = f"In policy_settings for {short_repr(label)}"
        for name in own:
            if name not in allowed:
                raise InputError(
                    f"{whose}, {short_repr(name)} is not a setting that a single policy can have."
                    + did_you_mean(name, allowed)
                )
        try:
            return replace(self, policy_settings={}, **parse_fields(settings_type, own))
        except InputError as error:
            raise InputError(f"{whose}, {error}") from None

    def check(self) -> None:
        for label in self.policy_settings:
            self.for_policy(label).check()

    def multi_agent_choices(self) -> list[str]:
        """Name the settings that were changed, and that mean something only with many agents."""
        choices = ("policy_settings", "update_every", "fixed", "eval_fixed", "central_critic")
        names = [name for name in choices if getattr(self, name)]
        return names if self.policies == "auto" else ["policies", *names]
