"""Parsers for the settings that are more than one plain value."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from paceline.settings import references
from paceline.settings.values import Expected, Parser, count

_T = TypeVar("_T")

MAX_LAYERS = 64
_KEYWORDS_RULE = "names with values, such as '{g: 9.81}' or g=9.81"
_width = count(1, 65_536)

Schedule = Callable[[float], float] | str
"""A function of the remaining progress, or its stored name (see `references`)."""


class NetArch(NamedTuple):
    """The widths of the hidden layers of the actor and the critic."""

    pi: tuple[int, ...]
    vf: tuple[int, ...]


def net_arch(value: Any) -> NetArch:
    if isinstance(value, NetArch):
        return value
    if isinstance(value, str) and "pi" in value and "{" not in value:
        pairs = re.split(r"\b(pi|vf)\s*[=:]", value)
        value = dict(zip(pairs[1::2], pairs[2::2], strict=True)) if not pairs[0].strip() else value
    elif isinstance(value, str) and "{" in value:
        value = _flow_yaml(value)
    try:
        if not isinstance(value, Mapping):
            return NetArch(_widths(value), _widths(value))
        if set(value) != {"pi", "vf"}:
            raise Expected("both networks")
        return NetArch(_widths(value["pi"]), _widths(value["vf"]))
    except Expected:
        raise Expected(
            f"up to {MAX_LAYERS} layer widths from 1 to 65,536, such as 64,64, "
            "or one list for each network, such as {pi: [64], vf: [128, 128]}"
        ) from None


def _widths(value: Any) -> tuple[int, ...]:
    if isinstance(value, str):
        value = [part for part in re.split(r"[\s,;x\N{MULTIPLICATION SIGN}\[\]()]+", value) if part]
    widths = list(value) if hasattr(value, "__len__") else [value]
    if len(widths) > MAX_LAYERS:
        raise Expected("fewer layers")
    return tuple(_width(each) for each in widths)


def keywords(value: Any) -> dict[str, Any]:
    """A dict; as text, `{g: 9.81}`, JSON, or `g=9.81,name=moon`."""
    if isinstance(value, str):
        text = "{}" if value.strip().lower() == "none" else value.strip()
        if not text.startswith("{"):
            if not re.match(r"\w+(=|:\s)|$", text):
                raise Expected(_KEYWORDS_RULE)
            text = "{" + re.sub(r"(^|,)\s*(\w+)=", r"\1 \2: ", text) + "}"
        value = _flow_yaml(text)
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(
        isinstance(key, str) and not re.search(r"[=:\s]", key) for key in value
    ):
        raise Expected(_KEYWORDS_RULE)
    return dict(value)


def _flow_yaml(text: str) -> Any:
    from paceline.settings.yaml_text import load_yaml  # Loaded late, so that --help is quick.

    return load_yaml(text, repr(text[:100]))


def or_function(inner: Parser[_T]) -> Parser[_T | Schedule]:
    """What `inner` takes, or a schedule: a function, or the name under which one is stored."""

    def parser(value: Any) -> _T | Schedule:
        stored = isinstance(value, str) and (
            references.is_reference(value) or references.is_not_repeatable(value)
        )
        return value if stored or callable(value) else inner(value)

    return parser
