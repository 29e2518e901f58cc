"""The setting `wrappers`. Parsing it imports nothing that it names."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from paceline.settings import references, structures
from paceline.settings.values import Expected

MAX_WRAPPERS = 32
_RULE = (
    f"a list of up to {MAX_WRAPPERS} items, each module:name or 'module:name: {{argument: value}}'"
)


class Wrapper(NamedTuple):
    maker: str | Callable[..., Any]
    """A class or a function that takes the environment, or a reference to one."""
    kwargs: dict[str, Any]


def wrapper_list(value: Any) -> tuple[Wrapper, ...]:
    """Parse one item or a list of them. As text, items are separated by commas."""
    if isinstance(value, str) and not _is_one_name(value):
        text = value.strip()
        if text.lower() in ("none", "null"):
            return ()
        value = structures.parse_yaml(text if text.startswith("[") else f"[{text}]")
    if value is None:
        return ()
    items = value if type(value) in (list, tuple) else [value]
    if len(items) > MAX_WRAPPERS:
        raise Expected(_RULE)
    return tuple(map(_wrapper, items))


def _is_one_name(text: str) -> bool:
    is_reference = references.is_reference(text) and "," not in text and not text.startswith("[")
    return is_reference or references.is_not_repeatable(text)


def _wrapper(item: Any) -> Wrapper:
    if isinstance(item, Wrapper):
        return item
    maker, kwargs = item, None
    if isinstance(item, Mapping) and len(item) == 1:
        [(maker, kwargs)] = item.items()
    if callable(maker) or references.is_not_repeatable(maker):
        return Wrapper(maker, structures.keywords(kwargs))
    if isinstance(maker, str) and references.is_reference(maker):
        return Wrapper(references.with_absolute_path(maker), structures.keywords(kwargs))
    with_colon = ":".join(maker.rsplit(".", 1)) if isinstance(maker, str) else ""
    hint = f" Did you mean {with_colon!r}?" if references.is_reference(with_colon) else ""
    raise Expected(_RULE, hint)
