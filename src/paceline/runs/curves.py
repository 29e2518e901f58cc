"""A run's metrics as curves of bounded size, kept up to date by reading only what is new."""

import itertools
import math
import operator
from pathlib import Path
from typing import Any

from paceline.runs import metrics

_MAX_CURVES = 64
_AXES = ("steps", "wall_s", "iteration", "episodes")

Point = tuple[int, float | None, float]
"""The steps, the wall time and the value."""
_VALUE = operator.itemgetter(2)


class _Thinned:
    """The lowest and the highest point of each stretch, so that no spike or collapse is lost."""

    def __init__(self, limit: int) -> None:
        self._stretches: list[list[Point]] = []
        self._count, self._length, self._limit = 0, 1, limit // 2
        self._ends: list[Point] = []

    def extend(self, points: list[Point]) -> None:
        while self._count + len(points) > self._length * self._limit:
            old, self._length = self._stretches, 2 * self._length
            pairs = (old[n : n + 2] for n in range(0, len(old), 2))
            self._stretches = [_extremes([*pair[0], *pair[-1]]) for pair in pairs]
        if room := -self._count % self._length:
            self._stretches[-1] = _extremes(self._stretches[-1] + points[:room])
        starts = range(room, len(points), self._length)
        self._stretches += [_extremes(points[n : n + self._length]) for n in starts]
        self._count, self._ends = self._count + len(points), [(self._ends or points)[0], points[-1]]

    def points(self) -> list[Point]:
        kept = {*self._ends, *itertools.chain.from_iterable(self._stretches)}
        return sorted(kept, key=operator.itemgetter(0))


def _extremes(points: list[Point]) -> list[Point]:
    return [min(points, key=_VALUE), max(points, key=_VALUE)]


class Curves:
    """Each metric is thinned by itself, so that a rare one keeps its points."""

    def __init__(self, path: Path, max_points: int = 1000) -> None:
        self._path, self._max_points = path, max_points
        self._curves: dict[str, _Thinned] = {}
        self._place = metrics.Place()

    def read(self) -> dict[str, list[Point]]:
        if not self._place.holds_in(self._path):  # A resumed run has dropped its last rows.
            self._curves, self._place = {}, metrics.Place()
        for rows, place in metrics.read_batches(self._path, self._place):
            self._add(rows)
            self._place = place
        return {name: each.points() for name, each in self._curves.items()}

    def _add(self, rows: list[dict[str, Any]]) -> None:
        steps = [row["steps"] for row in rows]
        times = [each if is_number(each := row.get("wall_s")) else None for row in rows]
        names: dict[str, Any] = {}
        for row in rows:
            names |= row
        for name in names:
            if name in _AXES or (name not in self._curves and len(self._curves) >= _MAX_CURVES):
                continue
            values = [row.get(name) for row in rows]
            points = list(zip(steps, times, values, strict=True))
            if set(map(type, values)) != {float}:  # JSON has no float that is not finite.
                points = [each for each in points if is_number(each[2])]
            if points:
                self._curves.setdefault(name, _Thinned(self._max_points)).extend(points)  # type: ignore[arg-type]


def is_number(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < 1e300
    return isinstance(value, float) and math.isfinite(value)
