"""The costliest functions and lines among sampled stacks."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from paceline.timing.evidence import Cost, Place

_PACKAGE_FOLDERS = ("site-packages", "dist-packages")


@dataclass
class Hotspot:
    function: str
    file: str
    line: int
    """For a function, the line in which most of its time went."""
    self_s: float = 0.0
    total_s: float = 0.0
    """For the user's own code, with what it called."""


def costliest_lines(costs: Iterable[Cost]) -> list[Hotspot]:
    lines: dict[Place, Hotspot] = {}
    for cost in costs:
        for place in set(cost.stack):
            spot = lines.setdefault(place, Hotspot(place.function, place.file, place.line))
            spot.total_s += cost.seconds
            spot.self_s += cost.seconds * (place == cost.stack[0])
    return sorted(lines.values(), key=_rank)


def costliest_functions(costs: Iterable[Cost]) -> list[Hotspot]:
    costs = list(costs)
    functions: dict[tuple[str, str], Hotspot] = {}
    for line in costliest_lines(costs):
        spot = Hotspot(line.function, line.file, line.line)
        functions.setdefault((line.function, line.file), spot).self_s += line.self_s
    for cost in costs:
        for key in {(place.function, place.file) for place in cost.stack}:
            functions[key].total_s += cost.seconds
    return sorted(functions.values(), key=_rank)


def costliest_stacks(costs: Iterable[Cost]) -> list[tuple[str, float]]:
    """Each function's own seconds, under a text that gives its costliest line and its callers."""
    groups: dict[tuple[tuple[str, str], ...], list[Cost]] = {}
    for cost in costs:
        if cost.stack:
            key = tuple((each.function, each.file) for each in cost.stack)
            groups.setdefault(key, []).append(cost)
    stacks = [
        (describe(max(own, key=lambda cost: cost.seconds).stack), sum(c.seconds for c in own))
        for own in groups.values()
    ]
    return sorted(stacks, key=lambda pair: -pair[1])


def describe(stack: tuple[Place, ...]) -> str:
    def text(place: Place) -> str:
        line = f"{short_path(place.file)}:{place.line}"
        return line if place.function == "<module>" else f"{place.function} ({line})"

    return " from ".join(map(text, stack[:3]))


def short_path(file: str) -> str:
    """A library's file from its package on, and any other by its name."""
    parts = PurePath(file.replace("\\", "/")).parts
    starts = [index + 1 for index, part in enumerate(parts) if part in _PACKAGE_FOLDERS]
    inside = parts[starts[-1] :] if starts else parts[-1:]
    return "/".join(inside if len(inside) <= 2 else (inside[0], "...", inside[-1]))


def _rank(spot: Hotspot) -> tuple[float, float, str, int]:
    return -spot.total_s, -spot.self_s, spot.function, spot.line
