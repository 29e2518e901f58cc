"""Reduce any observation to one float32 vector, in the order of `gymnasium.spaces.flatten`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError
from paceline.envs.layout import Leaf, Node, leaves, locate
from paceline.envs.writers import MALFORMED, Shape, Writer, explain, tree_writer


class ObservationPlan:
    """Which columns each leaf takes. Choices are one-hot."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._parts = []
        self.size = 0
        for path, leaf in leaves(node):
            width = sum(leaf.options) if leaf.kind == "choice" else leaf.size
            self._parts.append((path, leaf, slice(self.size, self.size + width)))
            self.size += width
        self.image_columns = [columns for _, leaf, columns in self._parts if leaf.is_image]

    def writer(self, rows: NDArray[np.float32]) -> Writer:
        """Make the writer into `rows`, which is [n, size], or [n, batch, size] for batches."""
        targets = (_leaf_target(leaf, rows[..., columns]) for _, leaf, columns in self._parts)
        return tree_writer(self.node, targets)

    def flatten(self, observation: Any, batch: Shape = ()) -> NDArray[np.float32]:
        rows = np.empty((1, *batch, self.size), np.float32)
        try:
            self.writer(rows)(0, observation)
        except MALFORMED as error:
            problem = explain(self.node, observation, "observation", batch) or error
            raise InputError(f"{problem}.") from None
        flat: NDArray[np.float32] = rows[0]
        return flat

    def batch_shape(self, observation: Any) -> Shape:
        """(n,) if this looks like a batch of n observations, and otherwise ()."""
        path, leaf, _ = self._parts[0]
        try:
            for key in path:
                observation = observation[key]
            shape = np.shape(observation)
        except MALFORMED:
            return ()  # `flatten` says what is wrong with it.
        return shape[:1] if len(shape) == len(leaf.shape) + 1 else ()

    def non_finite(self, row: NDArray[np.float32]) -> str | None:
        """Name the first element of a flat observation that is NaN or infinite."""
        for path, leaf, columns in self._parts:
            for position in np.flatnonzero(~np.isfinite(row[columns]))[:1]:
                index = list(map(int, np.unravel_index(position, leaf.shape)))
                return f"{locate('observation', path)}{index or ''} is {row[columns][position]}"
        return None


def _leaf_target(leaf: Leaf, columns: NDArray[np.float32]) -> NDArray[np.float32] | Writer:
    shape = (*columns.shape[1:-1], *leaf.shape)
    if leaf.kind != "choice":
        return columns.reshape(len(columns), *shape)
    starts, options = leaf.starts, leaf.options
    if not shape:

        def write_choice(index: int, value: Any) -> None:
            if getattr(value, "shape", ()) or int(value) != value or int(value) < starts[0]:
                raise ValueError("not an option")
            columns[index] = 0
            columns[index, int(value) - starts[0]] = 1

        return write_choice

    element = np.repeat(np.arange(leaf.size), options)
    meaning = np.concatenate([np.arange(a, a + n) for a, n in zip(starts, options, strict=True)])

    def write_choices(index: int, value: Any) -> None:
        values = np.asarray(value)
        if values.shape != shape:
            raise ValueError("wrong shape")
        hot = values.reshape(*columns.shape[1:-1], -1)[..., element] == meaning
        if np.count_nonzero(hot) != values.size:
            raise ValueError("not an option")
        columns[index] = hot

    return write_choices
