"""Rank the functions and lines of sampled stacks by their time."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from paceline.base.text import shortened
from paceline.timing.data.evidence import Cost, SourceLocation

_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_FRAMES_SHOWN = 3
_MAX_SOURCE_WIDTH = 100


@dataclass
class Hotspot:
    """The time of one line or of one function."""

    function: str
    file: str
    line: int
    """For a function, this is its costliest line."""
    self_s: float = 0.0
    """The time during which this was the running code."""
    total_s: float = 0.0
    """For the user's own code, this includes the time of whatever it called."""


class ChargedLine(NamedTuple):
    """A line with the time that is charged to it: its own, and that of the libraries it calls."""

    location: SourceLocation
    callers: tuple[SourceLocation, ...]
    """The user's lines that most often led to it, innermost first."""
    call: str
    """The library's function that took most of its time, unless the line itself took more."""
    seconds: float

    def with_source(self) -> str:
        """Describe it as in `step (sim.py:12): table.describe() -> pandas.NDFrame.describe`."""
        location = self.location
        text = _describe_location(location)
        if location.source:
            text += f": {shortened(location.source, _MAX_SOURCE_WIDTH)}"
        return f"{text} -> {self.call}" if self.call else text

    def with_callers(self) -> str:
        """Describe it as in `solve (sim.py:12) from step (sim.py:40) from train.py:7`."""
        locations = (self.location, *self.callers)[:_FRAMES_SHOWN]
        return " from ".join(map(_describe_location, locations))


def charged_lines(costs: Iterable[Cost]) -> list[ChargedLine]:
    """Charge each cost to the innermost of the user's lines, and rank those, costliest first."""
    costs_by_line: dict[tuple[str, int], list[Cost]] = defaultdict(list)
    for cost in costs:
        if (location := cost.charged_line) is not None:
            costs_by_line[location.file, location.line].append(cost)
    lines = map(_charged_line, costs_by_line.values())
    return sorted(lines, key=lambda each: (-each.seconds, each.location.file, each.location.line))


def _charged_line(costs: list[Cost]) -> ChargedLine:
    seconds_by_call: dict[str, float] = defaultdict(float)
    for cost in costs:
        seconds_by_call[cost.call] += cost.seconds
    stack = max(costs, key=lambda cost: cost.seconds).stack
    location, *callers = [each for each in stack if each.is_users] or stack[:1]
    call = max(seconds_by_call, key=seconds_by_call.__getitem__)
    return ChargedLine(location, tuple(callers), call, sum(seconds_by_call.values()))


def costliest_lines(costs: Iterable[Cost]) -> list[Hotspot]:
    lines: dict[SourceLocation, Hotspot] = {}
    for cost in costs:
        for location in set(cost.stack):  # A recursive call counts once.
            if location not in lines:
                lines[location] = Hotspot(location.function, location.file, location.line)
            lines[location].total_s += cost.seconds
            if location == cost.stack[0] and not (location.is_users and cost.call):
                lines[location].self_s += cost.seconds
    return sorted(lines.values(), key=_costliest_first)


def costliest_functions(costs: Iterable[Cost]) -> list[Hotspot]:
    costs = list(costs)
    functions: dict[tuple[str, str], Hotspot] = {}
    for line in costliest_lines(costs):
        key = (line.function, line.file)
        if key not in functions:
            functions[key] = Hotspot(line.function, line.file, line.line)
        functions[key].self_s += line.self_s
    for cost in costs:
        for key in {(location.function, location.file) for location in cost.stack}:
            functions[key].total_s += cost.seconds
    return sorted(functions.values(), key=_costliest_first)


def file_and_line(location: SourceLocation) -> str:
    return f"{_short_path(location.file)}:{location.line}"


def _describe_location(location: SourceLocation) -> str:
    line = file_and_line(location)
    function = location.function.replace("<locals>.", "")
    return line if function == "<module>" else f"{function} ({line})"


def _short_path(file: str) -> str:
    """Shorten a library's path to its package and file name, and any other to its file name."""
    parts = PurePath(file.replace("\\", "/")).parts
    package_starts = [index + 1 for index, part in enumerate(parts) if part in _PACKAGE_FOLDERS]
    kept = parts[package_starts[-1] :] if package_starts else parts[-1:]
    if len(kept) > 2:
        kept = (kept[0], "...", kept[-1])
    return "/".join(kept)


def _costliest_first(hotspot: Hotspot) -> tuple[float, float, str, int]:
    return -hotspot.total_s, -hotspot.self_s, hotspot.function, hotspot.line
