"""Parse a nested section of settings, whose keys are known."""

from collections.abc import Mapping
from typing import Any

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.settings.values import Parser, parse


def parse_section(title: str, section: Any, parsers: Mapping[str, Parser[Any]]) -> dict[str, Any]:
    """Return the parsed values of the keys that are given. A key set to null is not."""
    if not isinstance(section, Mapping):
        raise InputError(f"{title} must hold `name: value` lines, but holds {short_repr(section)}.")
    for key in section:
        if key not in parsers:
            hint = did_you_mean(key, parsers) or f" Its keys are {', '.join(parsers)}."
            raise InputError(f"{title} has no key {short_repr(key)}.{hint}")
    return {
        key: parse(f"{title}.{key}", parsers[key], value)
        for key, value in section.items()
        if value is not None
    }
