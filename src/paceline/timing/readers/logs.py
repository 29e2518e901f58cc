"""Read logs of `"NAME" took: 1.5ms` lines, of any length, in constant memory."""

import re
from collections.abc import Callable, Iterable, Iterator

from paceline.base.errors import InputError, short_repr
from paceline.timing.account import Account
from paceline.timing.data.lane import MAX_SPAN_NAMES, OTHER_SPANS
from paceline.timing.spans import MAX_NAME_LENGTH

MAX_LINE = 1 << 16
"""The length of the longest timing line that is read, in characters."""
_MAX_SECONDS = 1e9
_MARKER = "took:"
_EXAMPLE_LINE = '"NAME" took: 1.5ms'
_SECONDS_PER_UNIT = {
    "s": 1.0,
    "ms": 1e-3,
    "us": 1e-6,
    "\N{MICRO SIGN}s": 1e-6,
    "\N{GREEK SMALL LETTER MU}s": 1e-6,
    # These are the two above in UTF-8, in a part of a log that is read as Windows-1252.
    "\N{MICRO SIGN}s".encode().decode("cp1252"): 1e-6,
    "\N{GREEK SMALL LETTER MU}s".encode().decode("cp1252"): 1e-6,
    "ns": 1e-9,
    "sec": 1.0,
    "secs": 1.0,
    "seconds": 1.0,
}

_NUMBER = r"[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?|\.[0-9]+"
_NUMBER_AND_UNIT = rf"\s*({_NUMBER})\s*({'|'.join(_SECONDS_PER_UNIT)})(?![\w/])"
# A duration in two parts, such as `1s 500ms`, does not match, so it is not misread as one second.
_DURATION = re.compile(rf"{_NUMBER_AND_UNIT}(?!{_NUMBER_AND_UNIT})")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_LOG_LEVEL = r"(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)"
_TIMESTAMP = r"\d:\d\d[\d:.,+Z-]{0,24}(?: [AP]M)?|\b\d{10}[\d.]{0,24}"
# A logger's prefix is everything up to the last separator, timestamp or log level. A colon
# without a space is not a separator, so names such as `std::sort` and `a:b` stay whole.
_LOGGER_PREFIX = re.compile(
    r'(?:.*(?:":"|: "|: |\] |\s[-|]\s|\t'
    rf"|(?:{_TIMESTAMP})[\]\s]"
    rf"|\b{_LOG_LEVEL}(?::[\w.-]*:|[:\]\s,|])))?"
    r"[\s\ufeff]*"  # Logs that were concatenated have a byte order mark where each one began.
)


def read_log(
    chunks: Iterable[str], label: str, on_timings: Callable[[str, list[float]], None]
) -> tuple[Account, int]:
    """Return an account with a span for each name in the log, and the number of broken lines.

    Args:
        chunks: The log's text, in pieces that may end anywhere.
        label: The log's name in error messages.
        on_timings: Is called with a name and some of its durations, in the order of the log.
    """
    account = Account()
    lines_read = 0
    broken_lines = 0
    first_broken = ""
    for lines in _lines_of_each_chunk(chunks):
        durations: dict[str, list[float]] = {}
        for line_number, line in enumerate(lines, lines_read + 1):
            if _MARKER not in line:
                continue
            timing = parse_line(line)
            if timing is None:
                first_broken = first_broken or f"line {line_number:,}: {short_repr(line)}"
                broken_lines += 1
            else:
                name, seconds = timing
                durations.setdefault(name, []).append(seconds)
        lines_read += len(lines)
        for name, values in durations.items():
            account.lanes[0].span(name).extend(values)
            on_timings(name, values)
    if broken_lines:
        noun = "line" if broken_lines == 1 else "lines"
        account.notes.append(
            f"Left out {broken_lines:,} broken timing {noun}. The first is {first_broken}."
        )
    if not account.lanes[0].spans:
        raise InputError(
            f"{label} has no timing lines. After any prefix, they look like {_EXAMPLE_LINE}, with "
            f"or without the quotes, in s, ms, us or ns. {' '.join(account.notes)}".rstrip()
        )
    if OTHER_SPANS in account.lanes[0].spans:
        account.notes.append(f"Names after the first {MAX_SPAN_NAMES:,} are in {OTHER_SPANS}.")
    return account, broken_lines


def parse_line(line: str) -> tuple[str, float] | None:
    """Return the name and the seconds of a timing line, or None if the line is broken."""
    plain = _COLOUR_CODE.sub("", line) if "\x1b" in line else line
    before, _, after = plain.rpartition(_MARKER)
    before = before.rstrip()
    match = _DURATION.match(after)
    if match is None or len(line) > MAX_LINE or before.count(_MARKER) > 1:
        return None
    quote = before[-1:]
    opening_quote = before.rfind(quote, 0, -1) if quote in ('"', "'") else -1
    if opening_quote >= 0:
        # In a JSON log, a backslash escapes the closing quote.
        name = before[opening_quote + 1 : -1].removesuffix("\\")
    else:
        # Only the end of the text is searched, which bounds the time that a long line takes.
        name = _LOGGER_PREFIX.sub("", before[-4 * MAX_NAME_LENGTH :], 1)
    seconds = float(match[1]) * _SECONDS_PER_UNIT[match[2]]
    timing = (name[:MAX_NAME_LENGTH], seconds)
    # A JSON log may hold the same message twice. Two different timings make a broken line.
    if _MARKER in before and parse_line(before) != timing:
        return None
    return timing if name and seconds <= _MAX_SECONDS else None


def _lines_of_each_chunk(chunks: Iterable[str]) -> Iterator[list[str]]:
    """Yield the lines that each chunk completes.

    Of a very long line, only enough is kept for `parse_line` to see that it is too long.
    """
    unfinished = ""
    for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split("\n")
        unfinished = unfinished[-MAX_LINE - 1 :]
        yield lines
    yield [unfinished]
