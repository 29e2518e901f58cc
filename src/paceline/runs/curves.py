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
"""An array of shape [n, 3]. Its columns are the steps, the wall time (or NaN) and the value."""


class _DownsampledCurve:
    """A curve reduced to about `max_points` points without losing a spike or a collapse.

    The points are grouped into buckets of equal size, and each bucket keeps only its lowest and
    its highest point. When there are too many buckets, neighbouring pairs are merged.
    """

    def __init__(self, max_points: int, first: Points) -> None:
        self._buckets = np.zeros((0, 2, 3))
        self._first_and_last = np.array([first, first])
        self._points_seen = 0
        self._bucket_size = 1
        self._max_buckets = max_points // 2

    def extend(self, points: Points) -> None:
        while self._points_seen + len(points) > self._bucket_size * self._max_buckets:
            # Two neighbouring buckets hold four points between them.
            self._buckets = _bucket_extremes(self._buckets.reshape(-1, 3), 4)
            self._bucket_size *= 2
        room_in_last_bucket = -self._points_seen % self._bucket_size
        if room_in_last_bucket:
            joined = np.concatenate([self._buckets[-1], points[:room_in_last_bucket]])
            self._buckets[-1:] = _bucket_extremes(joined, len(joined))
        new_buckets = _bucket_extremes(points[room_in_last_bucket:], self._bucket_size)
        self._buckets = np.concatenate([self._buckets, new_buckets])
        self._points_seen += len(points)
        self._first_and_last[1] = points[-1]

    def points(self) -> Points:
        """Return the points that were kept, in order of steps and without duplicates."""
        kept = np.concatenate([self._first_and_last, self._buckets.reshape(-1, 3)])
        _, order = np.unique(kept[:, 0], return_index=True)
        return kept[order]


def _bucket_extremes(points: Points, bucket_size: int) -> NDArray[np.float64]:
    """Return the lowest and the highest point of each bucket, with shape [buckets, 2, 3]."""
    n_buckets = math.ceil(len(points) / bucket_size)
    # If the last bucket is not full, it is padded with copies of the last point.
    indices = np.arange(n_buckets * bucket_size).clip(max=len(points) - 1)
    buckets = points[indices].reshape(-1, bucket_size, 3)
    values = buckets[..., 2]
    chosen = np.stack([values.argmin(axis=1), values.argmax(axis=1)], axis=1)
    return np.take_along_axis(buckets, chosen[..., None], axis=1)


class Curves:
    """The curves in a metrics file, by name.

    Each metric is downsampled separately, so that one that is rarely logged keeps its points.
    """

    def __init__(self, path: Path, max_points: int = 1000) -> None:
        self._path = path
        self._max_points = max_points
        self._curves: dict[str, _DownsampledCurve] = {}
        self._position = metrics.ReadPosition()

    def read(self) -> dict[str, Points]:
        """Read the rows that were added since the last call, and return every curve."""
        if not self._position.is_valid_in(self._path):  # A resumed run has dropped its last rows.
            self._curves = {}
            self._position = metrics.ReadPosition()
        for rows, position in metrics.read_batches(self._path, self._position):
            self._add(rows)
            self._position = position
        return {name: curve.points() for name, curve in self._curves.items()}

    def _add(self, rows: list[dict[str, Any]]) -> None:
        steps = _column(rows, "steps")
        times = _column(rows, "wall_s")
        names: dict[str, Any] = {}  # Only its keys are used. Unlike a set, it keeps their order.
        for row in rows:
            names |= row
        for name in names:
            if name in _AXES or (name not in self._curves and len(self._curves) >= _MAX_CURVES):
                continue
            points = np.column_stack([steps, times, _column(rows, name)])
            points = points[~np.isnan(points[:, 2])]
            if len(points):
                if name not in self._curves:
                    self._curves[name] = _DownsampledCurve(self._max_points, points[0])
                self._curves[name].extend(points)


def _column(rows: list[dict[str, Any]], name: str) -> NDArray[np.float64]:
    """Return one metric's value in each row, with NaN where it is missing or not a number."""
    values = [row.get(name) for row in rows]
    if set(map(type, values)) != {float}:
        values = [each if is_number(each) else math.nan for each in values]
    return np.array(values, np.float64)
