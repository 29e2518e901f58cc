"""A run's metrics as curves, and two ways to thin a curve to a size that can be drawn."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.runs import metrics
from paceline.runs.metrics import LOADED_STEPS, is_number

MAX_CURVES = 256
RATE = "steps_per_s"
TIMING_KEYS = ("steps", "wall_s", RATE, LOADED_STEPS)
_ALWAYS_KEPT = (*TIMING_KEYS, "mean_return", "eval_mean_return")
_AXES = ("steps", "wall_s", "iteration", "episodes", LOADED_STEPS)

# These are the columns of `Points`.
STEPS = 0
SECONDS = 1
VALUE = 2

Points = NDArray[np.float64]
"""An array of shape [n, 3]: the steps, the seconds of training (or NaN) and the value."""
_Column = NDArray[np.float64]


class Curves:
    """The numbers in a metrics file, by name. An update reads only the rows that are new."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.clear()

    def clear(self) -> None:
        """Free the rows. The next update reads the whole file again."""
        self._position = metrics.ReadPosition()
        self._columns: dict[str, list[_Column]] = {name: [] for name in _ALWAYS_KEPT}
        """Each metric's value in every row, in chunks, with NaN where it has none."""
        self._n_rows = 0
        self.has_more_curves = False
        """Whether the file has more than `MAX_CURVES` metrics besides the main ones."""

    def update(self) -> None:
        if not self._position.is_valid_in(self._path):  # A resumed run has dropped its last rows.
            self.clear()
        for rows, position in metrics.read_batches(self._path, self._position):
            self._add([row for row in rows if is_number(row["steps"])])
            self._position = position

    def read(self, names: Iterable[str] | None = None) -> dict[str, Points]:
        return dict(self.each(names))

    def each(self, names: Iterable[str] | None = None) -> Iterator[tuple[str, Points]]:
        """Update, and yield the curves that have any points: every one, or those of `names`.

        The file's `steps_per_s` is the mean of the run so far. Its curve is each iteration's own.
        """
        self.update()
        steps = self._column("steps")
        seconds = self._seconds_of_training()
        for name in self._columns if names is None else names:
            if name in _AXES:
                continue
            values = self._column(name)
            if name == RATE:
                values = _rates(steps, seconds, values)
            points = np.column_stack([steps, seconds, values])[np.isfinite(values)]
            if len(points):
                yield name, points

    def _add(self, rows: list[dict[str, Any]]) -> None:
        names: dict[str, Any] = {}  # Only its keys are used. Unlike a set, it keeps their order.
        for row in rows:
            names |= row
        for name, chunks in self._columns.items():
            chunks.append(_numbers(rows, name))
        for name in names:
            if name in self._columns or name in _AXES:
                continue
            if len(self._columns) - len(_ALWAYS_KEPT) >= MAX_CURVES:
                self.has_more_curves = True
                break
            values = _numbers(rows, name)
            if not np.isnan(values).all():
                self._columns[name] = [np.full(self._n_rows, np.nan), values]
        self._n_rows += len(rows)

    def _column(self, name: str) -> _Column:
        chunks = self._columns.get(name)
        if not chunks:
            return np.full(self._n_rows, np.nan)
        if len(chunks) > 1:
            chunks[:] = [np.concatenate(chunks)]
        return chunks[0]

    def _seconds_of_training(self) -> _Column:
        seconds = seconds_of_training(*map(self._column, TIMING_KEYS))
        return np.where(np.isnan(seconds), np.nan, np.fmax.accumulate(seconds))


def seconds_of_training(steps: Any, wall_s: Any, steps_per_s: Any, loaded_steps: Any) -> Any:
    """Return the seconds without set-up, such as compiling, for one row or for arrays of rows.

    A row's rate leaves set-up out, so the steps that were timed over the rate are those seconds.
    Older files do not say how many steps a loaded policy had, so `wall_s` is the upper limit.
    """
    with np.errstate(all="ignore"):
        return np.fmin(wall_s, np.divide(steps - np.nan_to_num(loaded_steps), steps_per_s))


def _rates(steps: _Column, seconds: _Column, so_far: _Column) -> _Column:
    with np.errstate(all="ignore"):
        rates = np.diff(steps, prepend=np.nan) / np.diff(seconds, prepend=np.nan)
    return np.where(np.isfinite(rates) & ~np.isnan(so_far), rates, so_far)


def _numbers(rows: list[dict[str, Any]], name: str) -> _Column:
    """Return one metric's value in each row, with NaN where it is missing or not a number."""
    values = [row.get(name) for row in rows]
    if set(map(type, values)) != {float}:
        values = [each if is_number(each) else math.nan for each in values]
    return np.array(values, np.float64)


def within(points: Points, axis: int, low: float, high: float) -> Points:
    """Return the points from `low` to `high` on that axis, and the nearest one on either side."""
    positions = points[:, axis]
    first = max(0, np.count_nonzero(positions < low) - 1)
    return points[first : np.count_nonzero(positions <= high) + 1]


def extremes(points: Points, max_points: int) -> Points:
    """Thin a curve to its ends and each stretch's lowest and highest point, so no spike is lost.

    Do not average the result, since extremes are not typical values. `means` is for that.
    """
    if len(points) <= max_points:
        return points
    size = _stretch_size(len(points), max_points // 2)
    starts = np.arange(0, len(points), size)
    # If the last stretch is short, it is padded with copies of the last point.
    indices = (starts[:, None] + np.arange(size)).clip(max=len(points) - 1)
    values = points[indices, VALUE]
    kept = [starts + values.argmin(axis=1), starts + values.argmax(axis=1), [0, len(points) - 1]]
    return points.take(np.unique(np.concatenate(kept)), axis=0)


def means(points: Points, max_points: int) -> Points:
    """Thin a curve to the mean of each stretch, in all three columns."""
    size = _stretch_size(len(points), max_points)
    starts = np.arange(0, len(points), size)
    counts = np.diff(starts, append=len(points))
    # Dividing before adding keeps the largest floats from overflowing.
    averaged: Points = np.add.reduceat(points / np.repeat(counts, counts)[:, None], starts)
    return averaged


def mean_rates(points: Points, max_points: int) -> Points:
    """Do as `means` does for steps a second, where a stretch's rate is the harmonic mean."""
    with np.errstate(all="ignore"):
        inverted = np.column_stack([points[:, :VALUE], 1 / points[:, VALUE]])
        averaged = means(inverted, max_points)
        averaged[:, VALUE] = 1 / averaged[:, VALUE]
    return averaged


def _stretch_size(n_points: int, max_stretches: int) -> int:
    """This is a power of two, so that the stretches of a growing curve seldom move."""
    size = 1
    while size * max_stretches < n_points:
        size *= 2
    return size
