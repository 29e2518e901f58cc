"""A run's metrics as curves of bounded size, kept up to date by reading only what is new."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.runs import metrics
from paceline.runs.metrics import is_number

_MAX_CURVES = 64
_AXES = ("steps", "wall_s", "iteration", "episodes")

Points = NDArray[np.float64]
"""[n, 3]: the steps, the wall time or NaN, and the value."""


class _Thinned:
    """The lowest and the highest point of each stretch, so that no spike or collapse is lost."""

    def __init__(self, limit: int, first: Points) -> None:
        self._stretches, self._ends = np.zeros((0, 2, 3)), np.array([first, first])
        self._count, self._length, self._limit = 0, 1, limit // 2

    def extend(self, points: Points) -> None:
        while self._count + len(points) > self._length * self._limit:
            self._stretches = _extremes(self._stretches.reshape(-1, 3), 4)
            self._length *= 2
        if room := -self._count % self._length:
            joined = np.concatenate([self._stretches[-1], points[:room]])
            self._stretches[-1:] = _extremes(joined, len(joined))
        self._stretches = np.concatenate([self._stretches, _extremes(points[room:], self._length)])
        self._count, self._ends[1] = self._count + len(points), points[-1]

    def points(self) -> Points:
        kept = np.concatenate([self._ends, self._stretches.reshape(-1, 3)])
        return kept[np.unique(kept[:, 0], return_index=True)[1]]


def _extremes(points: Points, length: int) -> NDArray[np.float64]:
    """[stretches, 2, 3]. The last stretch may be short."""
    places = np.arange(-(-len(points) // length) * length).clip(max=len(points) - 1)
    stretches = points[places].reshape(-1, length, 3)
    chosen = np.stack([stretches[..., 2].argmin(axis=1), stretches[..., 2].argmax(axis=1)], axis=1)
    return np.take_along_axis(stretches, chosen[..., None], axis=1)


class Curves:
    """Each metric is thinned by itself, so that a rare one keeps its points."""

    def __init__(self, path: Path, max_points: int = 1000) -> None:
        self._path, self._max_points = path, max_points
        self._curves: dict[str, _Thinned] = {}
        self._place = metrics.Place()

    def read(self) -> dict[str, Points]:
        if not self._place.holds_in(self._path):  # A resumed run has dropped its last rows.
            self._curves, self._place = {}, metrics.Place()
        for rows, place in metrics.read_batches(self._path, self._place):
            self._add(rows)
            self._place = place
        return {name: each.points() for name, each in self._curves.items()}

    def _add(self, rows: list[dict[str, Any]]) -> None:
        steps, times = _column(rows, "steps"), _column(rows, "wall_s")
        names: dict[str, Any] = {}
        for row in rows:
            names |= row
        for name in names:
            if name in _AXES or (name not in self._curves and len(self._curves) >= _MAX_CURVES):
                continue
            points = np.column_stack([steps, times, _column(rows, name)])
            if len(points := points[~np.isnan(points[:, 2])]):
                if name not in self._curves:
                    self._curves[name] = _Thinned(self._max_points, points[0])
                self._curves[name].extend(points)


def _column(rows: list[dict[str, Any]], name: str) -> NDArray[np.float64]:
    """NaN for what is no number."""
    values = [row.get(name) for row in rows]
    if set(map(type, values)) != {float}:
        values = [each if is_number(each) else math.nan for each in values]
    return np.array(values, np.float64)
