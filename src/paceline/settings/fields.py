"""How a setting is declared, parsed, and turned back into a plain value.

A setting is a field of a dataclass, made by `setting`. That one declaration feeds the agent's
arguments, the flags of `paceline train`, YAML files and `docs/settings.md`.
"""

import dataclasses
import functools
import inspect
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from paceline.base.errors import InputError
from paceline.settings import references
from paceline.settings.structures import Convolution, NetArch, QNetArch
from paceline.settings.values import Parser, parse
from paceline.settings.wrappers import Wrapper

# A file with more of `env_kwargs` than this could be too large to read back.
_MAX_KWARGS_TEXT = 20_000
_TOO_LARGE = references.not_repeatable("too large")
_MAX_STORED_DEPTH = 10
_MAX_STORED_ITEMS = 1000


class Group(StrEnum):
    """The headings under which settings are listed, in order."""

    ENVIRONMENT = "Environment"
    ROLLOUTS = "Rollouts and updates"
    REPLAY = "Replay and exploration"
    LOSS = "Loss"
    NETWORK = "Network"
    AGENTS = "Many agents"
    ATARI = "Atari"
    LOGGING = "Evaluation and logging"
    COMPUTE = "Compute"


class Field(NamedTuple):
    """The declaration of one setting."""

    default: Any
    """The default as a user would give it, before parsing."""
    parser: Parser[Any]
    group: Group
    description: str

    @property
    def is_switch(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def default_text(self) -> str:
        """The default as a user would type it."""
        return str(self.default).lower()


def setting(default: Any, parser: Parser[Any], group: Group, description: str) -> Any:
    """Declare a setting, as a field of a dataclass."""
    field = Field(default, parser, group, description)
    return dataclasses.field(default_factory=lambda: parser(default), metadata={"setting": field})


def with_default(base: type, name: str, default: Any) -> Any:
    """Declare a setting of the class `base` again in a subclass, with another default."""
    return setting(*fields_of(base)[name]._replace(default=default))


@functools.cache
def fields_of(settings_type: Any) -> dict[str, Field]:
    """A class's settings by group. Within a group, a subclass's come before those it inherits."""
    declared = {each.name: each.metadata["setting"] for each in dataclasses.fields(settings_type)}
    names = [name for kind in settings_type.__mro__ for name in inspect.get_annotations(kind)]
    return {
        name: declared[name] for group in Group for name in names if declared[name].group == group
    }


def parse_fields(settings_type: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Parse and check the values of settings whose names are known to be right."""
    fields = fields_of(settings_type)
    return {name: parse(name, fields[name].parser, value) for name, value in given.items()}


def to_plain(settings: Any) -> dict[str, Any]:
    """The settings as a file holds them: plain values, with functions by name."""
    plain = {
        name: _plain_setting(getattr(settings, name)) for name in fields_of(settings.__class__)
    }
    _drop_oversized_values(plain["env_kwargs"], "env_kwargs")
    return plain


def _plain_setting(value: Any) -> Any:
    if isinstance(value, NetArch | QNetArch):
        actor, critic = map(list, value)
        return actor if actor == critic else dict(zip(value._fields, (actor, critic), strict=True))
    if isinstance(value, tuple) and all(isinstance(each, Convolution) for each in value):
        return [list(convolution) for convolution in value]
    if isinstance(value, tuple) and all(isinstance(each, Wrapper) for each in value):
        return list(map(_plain_wrapper, value))
    return plain_value(value)


def _plain_wrapper(wrapper: Wrapper) -> Any:
    name = plain_value(wrapper.maker)
    kwargs = plain_value(wrapper.kwargs)
    _drop_oversized_values(kwargs, "A wrapper")
    return {name: kwargs} if kwargs else name


def plain_value(value: Any, depth: int = 0) -> Any:
    """`value` as YAML can hold it, or else a mark that says it could not be stored."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    is_array_scalar = getattr(value, "shape", None) == ()
    if is_array_scalar and type(value.item()) in (bool, int, float, str):
        return value.item()
    if depth < _MAX_STORED_DEPTH:
        if type(value) is dict and all(type(key) in (str, int) for key in value):
            return {key: plain_value(each, depth + 1) for key, each in value.items()}
        if type(value) in (list, tuple) and len(value) <= _MAX_STORED_ITEMS:
            return type(value)(plain_value(each, depth + 1) for each in value)
    if depth == 0 and callable(value):
        return references.reference_to(value)
    return references.not_repeatable(type(value).__name__)


def _drop_oversized_values(kwargs: dict[str, Any], owner: str) -> None:
    """Replace the largest values with a mark, until the rest is small enough to store."""
    while len(ascii(kwargs)) > _MAX_KWARGS_TEXT:
        largest = max(kwargs, key=lambda key: len(ascii(kwargs[key])))
        if kwargs[largest] == _TOO_LARGE:
            raise InputError(f"{owner} has too many names to be stored: {len(kwargs):,}.")
        kwargs[largest] = _TOO_LARGE


def holds_not_repeatable(value: Any) -> bool:
    """Whether a stored value has, at any depth, the mark of something that could not be stored."""
    if isinstance(value, dict):
        return any(map(holds_not_repeatable, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return any(map(holds_not_repeatable, value))
    return references.is_not_repeatable(value)
