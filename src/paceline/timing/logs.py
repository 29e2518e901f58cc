"""Read logs of `"NAME" took: 1.5ms` lines, of any length, in constant memory."""

import re
from collections.abc import Callable, Iterable, Iterator

from paceline.base.errors import InputError, brief
from paceline.timing.account import MAX_SPAN_NAMES, OTHER_SPANS, Account
from paceline.timing.spans import MAX_NAME

MAX_LINE = 1 << 16
FORM = '"NAME" took: 1.5ms'
_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "\xb5s": 1e-6, "\u03bcs": 1e-6, "ns": 1e-9}
_UNITS |= {"sec": 1.0, "secs": 1.0, "seconds": 1.0}
_MAX_SECONDS = 1e9
_MARK = "took:"
_NUMBER = r"[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?|\.[0-9]+"
_AMOUNT = rf"\s*({_NUMBER})\s*({'|'.join(_UNITS)})(?![\w/])"
_DURATION = re.compile(rf"{_AMOUNT}(?!{_AMOUNT})")  # `1s 500ms` is not one second.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LEVEL = r"(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)"
_TIME = r"\d:\d\d[\d:.,+Z-]{0,24}(?: [AP]M)?|\b\d{10}[\d.]{0,24}"
# All up to the last separator, time or level. `std::sort` and `a:b` stay whole.
_PREFIX = re.compile(
    rf'(?:.*(?:":"|: "|: |\] |\s[-|]\s|\t|(?:{_TIME})[\]\s]|\b{_LEVEL}(?::[\w.-]*:|[:\]\s,|])))?'
    r"[\s\ufeff]*"  # Logs that were joined have a BOM where each began.
)


def read_log(
    chunks: Iterable[str], label: str, listen: Callable[[str, list[float]], None]
) -> tuple[Account, int]:
    """The spans, and the number of broken lines. `listen` hears each name's seconds, in order."""
    account, broken, first_broken, number = Account(), 0, "", 0
    for lines in _lines(chunks):
        found: dict[str, list[float]] = {}
        for index, line in enumerate(lines):
            if _MARK in line:
                if timing := parse_line(line):
                    found.setdefault(timing[0], []).append(timing[1])
                else:
                    first_broken = first_broken or f"line {number + index + 1:,}: {brief(line)}"
                    broken += 1
        number += len(lines)
        for name, seconds in found.items():
            account.lanes[0].span(name).extend(seconds)
            listen(name, seconds)
    if broken:
        account.notes.append(
            f"Left out {broken:,} broken timing line{'s' * (broken > 1)}. The first is "
            f"{first_broken}."
        )
    if not account.lanes[0].spans:
        raise InputError(
            f"{label} has no timing lines. After any prefix, they look like {FORM}, with or "
            f"without the quotes, in s, ms, us or ns. {' '.join(account.notes)}".rstrip()
        )
    if OTHER_SPANS in account.lanes[0].spans:
        account.notes.append(f"Names after the first {MAX_SPAN_NAMES:,} are in {OTHER_SPANS}.")
    return account, broken


def parse_line(line: str) -> tuple[str, float] | None:
    """The name and the seconds, or None for a broken line."""
    head, _, tail = (_COLOUR.sub("", line) if "\x1b" in line else line).rpartition(_MARK)
    match, head = _DURATION.match(tail), head.rstrip()
    if match is None or len(line) > MAX_LINE or head.count(_MARK) > 1:
        return None
    quote = head[-1:]
    if quote in ('"', "'") and (start := head.rfind(quote, 0, -1)) >= 0:
        name = head[start + 1 : -1].removesuffix("\\")  # In a JSON log the quotes are escaped.
    else:
        name = _PREFIX.sub("", head[-4 * MAX_NAME :], 1)
    seconds = float(match[1]) * _UNITS[match[2]]
    timing = name[:MAX_NAME], seconds
    if _MARK in head and parse_line(head) != timing:  # A JSON log may hold its message twice.
        return None
    return timing if name and seconds <= _MAX_SECONDS else None


def _lines(chunks: Iterable[str]) -> Iterator[list[str]]:
    """Of a line that goes on and on, only enough is kept to tell that it is too long."""
    rest = ""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split("\n")
        rest = rest[-MAX_LINE - 1 :]
        yield lines
    yield [rest]
