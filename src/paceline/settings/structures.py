"""Parsers for the settings that are more than one plain value."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from paceline.base.errors import did_you_mean
from paceline.settings import references
from paceline.settings.values import BOOLEANS, Expected, Parser, choice, count, optional, real

_T = TypeVar("_T")

MAX_LAYERS, _MAX_NAMES = 64, 40
LINEAR_TO, SAME = "linear to ", "same"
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
        if not pairs[0].strip() and sorted(pairs[1::2]) == ["pi", "vf"]:
            value = dict(zip(pairs[1::2], pairs[2::2], strict=True))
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
        if re.search(r"\d,0\d\d", value):
            raise Expected("no commas within numbers")
        value = [part for part in re.split(r"[\s,;x\N{MULTIPLICATION SIGN}\[\]()]+", value) if part]
    widths = list(value) if hasattr(value, "__len__") else [value]
    if len(widths) > MAX_LAYERS:
        raise Expected("fewer layers")
    return tuple(_width(each) for each in widths)


class Convolution(NamedTuple):
    channels: int
    kernel: int
    stride: int
    padding: int = 0


Encoder = str | tuple[Convolution, ...] | Callable[..., Any]
"""A built-in encoder's name, convolutions, or the user's module: itself or its stored name."""
_ENCODERS = ("auto", "nature", "simple", "impala")
_encoder_name = choice(*_ENCODERS, nature_cnn="nature", resnet="impala")


def environment(value: Any) -> Any:
    """Whether it is one shows when it is opened."""
    if isinstance(value, str):
        return (
            None
            if value.strip().lower() in ("none", "null")
            else references.portable(value.strip())
        )
    if not (value is None or callable(value) or hasattr(value, "step")):
        raise Expected("an environment's name, an environment, or a function that makes one")
    return value


def names(value: Any) -> list[str]:
    if isinstance(value, str):
        is_none = value.strip().lower() in ("none", "null")
        value = [] if is_none else [each.strip(" '\"") for each in value.strip("[] ").split(",")]
    keys = [] if value is None else value
    if (
        not isinstance(keys, list | tuple)
        or len(keys) > _MAX_NAMES
        or not all(isinstance(each, str) for each in keys)
    ):
        raise Expected(f"a list of up to {_MAX_NAMES} names, such as drag,lift")
    return list(dict.fromkeys(filter(None, keys)))


def is_custom(chosen: object) -> bool:
    """Whether an encoder, parsed or as a file holds it, is the user's own module."""
    return callable(chosen) or _is_stored(chosen)


def encoder(value: Any) -> Encoder:
    if is_custom(value):
        return references.portable(value) if isinstance(value, str) else value
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = _flow_yaml(value)
    try:
        if isinstance(value, list | tuple) and 0 < len(value) <= MAX_LAYERS:
            return tuple(map(_convolution, value))
        return _encoder_name(value)
    except Expected:
        raise Expected(
            f"one of {', '.join(_ENCODERS)}; up to {MAX_LAYERS} convolutions as "
            "[[channels, kernel, stride], ...]; or an nn.Module, or what makes one",
            did_you_mean(value, _ENCODERS),
        ) from None


def _convolution(numbers: Any) -> Convolution:
    if not isinstance(numbers, list | tuple) or len(numbers) not in (3, 4):
        raise Expected("three or four numbers")
    return Convolution(*map(_width, numbers[:3]), *map(count(0, 1024), numbers[3:]))


def sharing(value: Any) -> str:
    switch = BOOLEANS.get(str(value).strip().lower())
    if switch is None and value is not None:
        return choice("none", "encoder", "all")(value)
    return "all" if switch else "none"


def device(value: Any) -> str:
    word = str(value).strip().lower()  # A `torch.device` reads the same.
    if re.fullmatch(r"cuda:\d{1,2}", word, re.ASCII):
        return f"cuda:{int(word[5:])}"
    return choice("auto", "cpu", "cuda", "mps", gpu="cuda")(word)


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

    return lambda value: value if _is_stored(value) or callable(value) else inner(value)


def _is_stored(value: object) -> bool:
    return isinstance(value, str) and (
        references.is_reference(value) or references.is_not_repeatable(value)
    )


def schedule_shape(value: Any) -> str:
    """`constant`, `linear`, or `linear to 0.1`."""
    words = value.lower().split() if isinstance(value, str) else []
    try:
        if len(words) == 3 and words[:2] == ["linear", "to"]:
            return f"{LINEAR_TO}{real(0)(words[2])!r}"
        return choice("constant", "linear")(value)
    except Expected as expected:
        rule = "constant, linear, or linear with an end, such as 'linear to 0.1'"
        raise Expected(rule, expected.hint) from None


def value_clip(value: Any) -> float | Schedule | None:
    if isinstance(value, str) and value.strip().lower() == SAME:
        return SAME
    return or_function(optional(real(0, above=True)))(value)
