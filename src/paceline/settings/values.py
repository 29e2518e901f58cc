"""Parsers for single values. Each takes a Python value or the text that a person would type.

A parser raises `Expected` with the rule that the value broke. `parse` turns that into an error
that also gives the setting's name and the value.
"""

import math
import numbers
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

from paceline.base.errors import InputError, did_you_mean, short_repr

_T = TypeVar("_T")
Parser = Callable[[Any], _T]

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)
_SUFFIXES = {"k": 10**3, "m": 10**6, "b": 10**9}
_MAX_COUNT = 2**63 - 1
BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


class Expected(Exception):  # noqa: N818
    """A value broke a `rule`, which completes "it must be". A `hint` is a further sentence."""

    def __init__(self, rule: str, hint: str = "") -> None:
        self.rule = rule
        self.hint = hint


def parse(name: str, parser: Parser[_T], value: Any) -> _T:
    """Apply `parser` to the `value` of the setting or argument called `name`."""
    try:
        return parser(value)
    except Expected as expected:
        message = (
            f"{name}={short_repr(value)} is not valid: it must be {expected.rule}.{expected.hint}"
        )
        raise InputError(message) from None


def _exact_number(value: Any) -> Decimal | None:
    """The number that `value` is or spells, without rounding. None if it is not a number."""
    if isinstance(value, bool):
        return None
    if isinstance(value, numbers.Integral):
        return Decimal(int(value))
    if isinstance(value, numbers.Real):
        return None if math.isnan(value) else Decimal(float(value))
    if not isinstance(value, str) or len(value) > 100:
        return None
    text = value.strip().lower().replace("_", "").replace("\N{MINUS SIGN}", "-")
    if text in ("inf", ".inf", "infinity"):
        return Decimal("inf")
    if text[-1:] in _SUFFIXES and _NUMBER.fullmatch(text[:-1]):
        return Decimal(text[:-1]) * _SUFFIXES[text[-1]]
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def count(minimum: int = 1, maximum: int = _MAX_COUNT) -> Parser[int]:
    """Make a parser for a whole number, written as `200000`, `200_000`, `2e5` or `200k`."""

    def parser(value: Any) -> int:
        number = _exact_number(value)
        if number is not None and number > maximum:
            raise Expected(f"at most {maximum:,}")
        if number is None or number < minimum or number != number.to_integral_value():
            raise Expected(f"a whole number, {minimum} or more", _comma_hint(value))
        return int(number)

    return parser


def real(
    low: float = -math.inf, high: float = math.inf, *, above: bool = False, infinite: bool = False
) -> Parser[float]:
    """Make a parser for a float from `low` to `high`.

    With `above`, `low` itself is refused. With `infinite`, infinity is accepted.
    """
    if high < math.inf:
        rule = f"a number from {low:g} to {high:g}"
    elif low > -math.inf:
        rule = f"a number above {low:g}" if above else f"a number, {low:g} or more"
    else:
        rule = "a finite number"

    def parser(value: Any) -> float:
        exact = _exact_number(value)
        number = math.nan if exact is None else float(exact)
        in_range = low <= number <= high and not (above and number == low)
        if not in_range or (math.isinf(number) and not infinite):
            raise Expected(rule, _comma_hint(value))
        return number

    return parser


def _comma_hint(value: Any) -> str:
    has_comma = isinstance(value, str) and "," in value
    return " Write numbers without commas, as 0.5 or 200_000." if has_comma else ""


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in BOOLEANS:
        raise Expected("true or false")
    return BOOLEANS[word]


def choice(*options: str, **aliases: str) -> Parser[str]:
    """Make a parser for one of the `options`, in any case. `aliases` are other names for them."""

    def parser(value: Any) -> str:
        word = value.strip().lower() if isinstance(value, str) else ""
        word = aliases.get(word, word)
        if word not in options:
            raise Expected(f"one of {', '.join(options)}", did_you_mean(value, options))
        return word

    return parser


def optional(inner: Parser[_T], word: str = "none") -> Parser[_T | None]:
    """Extend the parser `inner` to accept `None`, which may be typed `none`, `null` or `word`."""

    def parser(value: Any) -> _T | None:
        if value is None or (
            isinstance(value, str) and value.strip().lower() in ("none", "null", word)
        ):
            return None
        try:
            return inner(value)
        except Expected as expected:
            raise Expected(f"{expected.rule}, or {word}", expected.hint) from None

    return parser


def or_word(inner: Parser[_T], word: str) -> Parser[_T | str]:
    """Extend the parser `inner` to accept `word`, in any case."""

    def parser(value: Any) -> _T | str:
        if isinstance(value, str) and value.strip().lower() == word:
            return word
        try:
            return inner(value)
        except Expected as expected:
            hint = expected.hint or did_you_mean(value, [word])
            raise Expected(f"{expected.rule}, or {word}", hint) from None

    return parser
