"""Parsers for the settings that are lists, mappings or functions, or have a syntax of their own.

They follow the conventions of `values`.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from paceline.base.errors import did_you_mean
from paceline.settings import references
from paceline.settings.values import BOOLEANS, Expected, Parser, choice, count, optional, real

_T = TypeVar("_T")

MAX_LAYERS = 64
LINEAR_TO = "linear to "
"""The start of a schedule's shape that gives its final value, as in `linear to 0.1`."""
SAME = "same"
"""The value of `clip_range_vf` that makes it follow `clip_range`."""
_MAX_NAMES = 40
_KEYWORDS_RULE = "names with values, such as '{g: 9.81}' or g=9.81"
_layer_size = count(1, 65_536)
ACTIVATIONS = ("tanh", "relu", "silu", "elu", "gelu")
activation = choice(*ACTIVATIONS, swish="silu")

Schedule = Callable[[float], float] | str
"""A function of the remaining progress, or a reference to one (see `references`)."""


class NetArch(NamedTuple):
    """The widths of the hidden layers of the actor and the critic."""

    pi: tuple[int, ...]
    vf: tuple[int, ...]


class QNetArch(NamedTuple):
    """The same, where the critics are Q-functions, which SB3 calls `qf`."""

    pi: tuple[int, ...]
    qf: tuple[int, ...]


_Arch = TypeVar("_Arch", NetArch, QNetArch)
_WIDTHS_RULE = f"up to {MAX_LAYERS} layer widths from 1 to 65,536, such as 64,64"


def net_arch(value: Any) -> NetArch:
    """Parse widths for both networks, as in `64,64`, or for each, as in `pi=64,vf=128,128`."""
    return _two_networks(value, NetArch)


def q_net_arch(value: Any) -> QNetArch:
    return _two_networks(value, QNetArch)


def single_net_arch(value: Any) -> list[int]:
    try:
        if isinstance(value, Mapping):
            raise Expected("one list")
        return list(_layer_widths(value))
    except Expected:
        raise Expected(_WIDTHS_RULE) from None


def _two_networks(value: Any, kind: type[_Arch]) -> _Arch:
    if isinstance(value, kind):
        return value
    critic = kind._fields[1]
    if isinstance(value, str) and "pi" in value and "{" not in value:
        prefix, *parts = re.split(rf"\b(pi|{critic})\s*[=:]", value)
        networks = parts[0::2]
        widths = parts[1::2]
        if not prefix.strip() and sorted(networks) == ["pi", critic]:
            value = dict(zip(networks, widths, strict=True))
    elif isinstance(value, str) and "{" in value:
        value = parse_yaml(value)
    try:
        if not isinstance(value, Mapping):
            return kind(_layer_widths(value), _layer_widths(value))
        if set(value) != {"pi", critic}:
            raise Expected("both networks")
        return kind(_layer_widths(value["pi"]), _layer_widths(value[critic]))
    except Expected:
        raise Expected(
            f"{_WIDTHS_RULE}, or one list for each network, such as "
            f"{{pi: [64], {critic}: [128, 128]}}"
        ) from None


def _layer_widths(value: Any) -> tuple[int, ...]:
    if isinstance(value, str):
        if re.search(r"\d,0\d\d", value):
            raise Expected("no commas within numbers")
        value = [part for part in re.split(r"[\s,;x\N{MULTIPLICATION SIGN}\[\]()]+", value) if part]
    widths = list(value) if hasattr(value, "__len__") else [value]
    if len(widths) > MAX_LAYERS:
        raise Expected("fewer layers")
    return tuple(_layer_size(each) for each in widths)


class Convolution(NamedTuple):
    channels: int
    kernel: int
    stride: int
    padding: int = 0


Encoder = str | tuple[Convolution, ...] | Callable[..., Any]
"""A built-in encoder's name, a stack of convolutions, or the user's module or a reference to it."""
_ENCODERS = ("auto", "nature", "simple", "small", "impala")
_encoder_name = choice(*_ENCODERS, nature_cnn="nature", resnet="impala")


def environment(value: Any) -> Any:
    """Accept whatever could be an environment. The full check comes when it is opened."""
    if isinstance(value, str):
        return None if _spells_none(value) else references.with_absolute_path(value.strip())
    if not (value is None or callable(value) or hasattr(value, "step")):
        raise Expected("an environment's name, an environment, or a function that makes one")
    return value


def _spells_none(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() in ("none", "null")


def names(value: Any) -> list[str]:
    """Parse a list of names, or `drag,lift`. Empty and repeated names are dropped."""
    if value is None or _spells_none(value):
        return []
    if isinstance(value, str):
        value = [name.strip(" '\"") for name in value.strip("[] ").split(",")]
    if (
        not isinstance(value, list | tuple)
        or len(value) > _MAX_NAMES
        or not all(isinstance(name, str) for name in value)
    ):
        raise Expected(f"a list of up to {_MAX_NAMES} names, such as drag,lift")
    return list(dict.fromkeys(name for name in value if name))


def is_custom(chosen: object) -> bool:
    """Whether an encoder, parsed or as a file holds it, is the user's own module."""
    return callable(chosen) or _is_stored_function(chosen)


def encoder(value: Any) -> Encoder:
    if is_custom(value):
        return references.with_absolute_path(value) if isinstance(value, str) else value
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = parse_yaml(value)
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
    channels, kernel, stride = map(_layer_size, numbers[:3])
    padding = count(0, 1024)(numbers[3]) if len(numbers) == 4 else 0
    return Convolution(channels, kernel, stride, padding)


def sharing(value: Any) -> str:
    """Parse what the actor and the critic share. True stands for `all`, and false for `none`."""
    if value is None:
        return "none"
    word = str(value).strip().lower()
    if word in BOOLEANS:
        return "all" if BOOLEANS[word] else "none"
    return choice("none", "encoder", "all")(value)


def device(value: Any) -> str:
    word = str(value).strip().lower()  # This also accepts a `torch.device`.
    if re.fullmatch(r"cuda:\d{1,2}", word, re.ASCII):
        return f"cuda:{int(word.removeprefix('cuda:'))}"
    return choice("auto", "cpu", "cuda", "mps", gpu="cuda")(word)


def keywords(value: Any) -> dict[str, Any]:
    """Parse keyword arguments: a dict, or text such as `{g: 9.81}`, JSON or `g=9.81,name=moon`."""
    if isinstance(value, str):
        text = "{}" if value.strip().lower() == "none" else value.strip()
        if not text.startswith("{"):
            if not re.match(r"\w+(=|:\s)|$", text):
                raise Expected(_KEYWORDS_RULE)
            # Rewrite `g=9.81,name=moon` as the YAML `{ g: 9.81, name: moon}`.
            text = "{" + re.sub(r"(^|,)\s*(\w+)=", r"\1 \2: ", text) + "}"
        value = parse_yaml(text)
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(
        isinstance(key, str) and not re.search(r"[=:\s]", key) for key in value
    ):
        raise Expected(_KEYWORDS_RULE)
    return dict(value)


def parse_yaml(text: str) -> Any:
    from paceline.settings.yaml_text import load_yaml  # Loaded late, so that --help is quick.

    return load_yaml(text, repr(text[:100]))


def or_schedule(inner: Parser[_T]) -> Parser[_T | Schedule]:
    """Extend the parser `inner` to accept a schedule: a function, or a reference to one."""
    return lambda value: value if _is_stored_function(value) or callable(value) else inner(value)


def _is_stored_function(value: object) -> bool:
    """Whether `value` is what a file holds for a function: a reference or a placeholder."""
    return isinstance(value, str) and (
        references.is_reference(value) or references.is_not_repeatable(value)
    )


def schedule_shape(value: Any) -> str:
    """Parse `constant`, `linear`, or `linear to` and a final value."""
    words = value.lower().split() if isinstance(value, str) else []
    try:
        if len(words) == 3 and words[:2] == ["linear", "to"]:
            return f"{LINEAR_TO}{real(0)(words[2])!r}"
        return choice("constant", "linear")(value)
    except Expected as expected:
        rule = "constant, linear, or linear with an end, such as 'linear to 0.1'"
        raise Expected(rule, expected.hint) from None


def value_clip(value: Any) -> float | Schedule | None:
    """Parse `clip_range_vf`: a number, a schedule, `none`, or `same`."""
    if isinstance(value, str) and value.strip().lower() == SAME:
        return SAME
    return or_schedule(optional(real(0, above=True)))(value)
