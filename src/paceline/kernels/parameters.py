"""Several networks' weights as one flat array, beside their gradient and Adam's moments."""

import math
from collections.abc import Iterable, Mapping

from paceline.kernels.buffers import Floats, aligned_zeros, round_up
from paceline.kernels.simd import PANEL

PARAMETERS, GRADIENT, FIRST_MOMENT, SECOND_MOMENT = range(4)
"""The rows of a store's array."""


class ParameterStore:
    """`array` has the shape [n_rows, n]. Each network's weights lie in it in the order given.

    Each network is padded with zeros to a multiple of `PANEL` floats. Vector loops therefore need
    no remainder, and two threads that take a network each share no cache line.
    """

    def __init__(self, networks: Iterable[Mapping[str, tuple[int, ...]]], n_rows: int = 4) -> None:
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._slices: dict[str, slice] = {}
        end = 0
        for shapes in networks:
            for name, shape in shapes.items():
                start, end = end, end + math.prod(shape)
                self._shapes[name] = shape
                self._slices[name] = slice(start, end)
            end = round_up(end, PANEL)
        self.array = aligned_zeros(n_rows, end)

    def offset_of(self, name: str) -> int:
        """The index at which a weight begins, within a row."""
        return int(self._slices[name].start)

    def views(self, row: int) -> dict[str, Floats]:
        return self._views(self.array[row])

    def write(self, row: int, arrays: Mapping[str, Floats]) -> None:
        for name, view in self.views(row).items():
            view[...] = arrays[name]

    def read(self, row: int) -> dict[str, Floats]:
        """Return a copy of one row, as named arrays."""
        return self._views(self.array[row].copy())

    def _views(self, flat: Floats) -> dict[str, Floats]:
        return {name: flat[self._slices[name]].reshape(each) for name, each in self._shapes.items()}
