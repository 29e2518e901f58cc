"""Decide from an agent's name and spaces which agents it shares a policy with."""

import re
import zlib
from typing import NamedTuple

import msgspec

from paceline.envs.spaces.comparing import fingerprint
from paceline.envs.spaces.layout import Spaces

_UP_TO_THE_LAST_NUMBER = re.compile(r"(.*\D|)\d+\D*", re.DOTALL)
_BEFORE_AN_ID = "?id="


class GroupKey(NamedTuple):
    """Agents share a policy if their keys are equal."""

    label: str
    fingerprint: str
    """The fingerprint of the agents' spaces."""

    @property
    def number(self) -> int:
        """A positive number that depends on the key alone, to seed the group's generators with."""
        return 1 + zlib.crc32(ascii(tuple(self)).encode())


def agent_of_kind(kind: str, number: int) -> str:
    """Name an agent so that its stem is exactly `kind`, whatever characters that has."""
    return f"{kind}{_BEFORE_AN_ID}{number}"


def has_an_id(agent: str) -> bool:
    """Whether `agent_of_kind` made this name, whose number then means nothing to the user."""
    return _BEFORE_AN_ID in agent


def stem_of(agent: str) -> str:
    """Return the name up to its last number: `adversary_0` gives `adversary`."""
    if has_an_id(agent):
        return agent.rpartition(_BEFORE_AN_ID)[0] or "agent"
    match = _UP_TO_THE_LAST_NUMBER.fullmatch(agent)
    if match is None:
        return agent
    return match[1].strip("_-.:/#,([' ") or "agent"


class Grouping(msgspec.Struct, frozen=True):
    """The settings `policies` and `fixed`. The names of the fields are stored keys."""

    policies: str | dict[str, str]
    fixed: dict[str, str]

    def label_of(self, agent: str) -> str:
        """An agent that is held fixed is labelled with the key of `fixed` that names it."""
        stem = stem_of(agent)
        if isinstance(self.policies, dict):
            label = self.policies.get(agent, self.policies.get(stem, stem))
        else:
            label = {"shared": "shared", "separate": agent}.get(self.policies, stem)
        return next((name for name in (agent, label, stem) if name in self.fixed), label)

    def key_of(self, agent: str, spaces: Spaces) -> GroupKey:
        return GroupKey(self.label_of(agent), fingerprint(spaces))

    def is_one_policy(self, label: str) -> bool:
        """Whether the user asked for one policy under this label, whatever the agents' spaces."""
        if label in self.fixed:
            return False
        if isinstance(self.policies, dict):
            return label in self.policies.values()
        return self.policies == "shared"
