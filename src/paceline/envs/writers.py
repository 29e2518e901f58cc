"""Copy nested values into preallocated arrays, with one shape comparison a leaf.

A writer is `write(index, value)`. It raises one of `MALFORMED` for a value that does not fit;
only then does `explain` work out what was wrong.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import brief
from paceline.envs.layout import KeyPath, Leaf, Node, assemble, leaves, locate

Writer = Callable[[int, Any], None]
Shape = tuple[int, ...]
MALFORMED = (LookupError, TypeError, ValueError, OverflowError)


def float_cells(array: NDArray[np.float64]) -> Any:
    """A flat view of a contiguous array, which takes a float faster than the array does."""
    return array.ravel().data


def array_writer(target: NDArray[Any]) -> Writer:
    shape = target.shape[1:]

    def write(index: int, value: Any) -> None:
        if getattr(value, "shape", None) != shape and np.shape(value) != shape:
            raise ValueError("wrong shape")
        target[index] = value

    def write_scalar(index: int, value: Any) -> None:
        if getattr(value, "shape", ()):  # NumPy itself refuses a list here.
            raise ValueError("wrong shape")
        target[index] = value

    return write if shape else write_scalar


def tree_writer(node: Node, leaf_writers: Iterator[Writer]) -> Writer:
    """Join one writer for each leaf into a writer of the whole. Dict keys are matched by name."""
    if isinstance(node, Leaf):
        return next(leaf_writers)
    parts = [(key, tree_writer(child, leaf_writers)) for key, child in node.items]

    def write_dict(index: int, value: Any) -> None:
        for key, write in parts:
            write(index, value[key])

    def write_tuple(index: int, value: Any) -> None:
        for (_, write), each in zip(parts, value, strict=True):
            write(index, each)

    return write_dict if node.kind == "dict" else write_tuple


class Column:
    """`length` values of a space, each leaf in one array of its own type."""

    def __init__(self, node: Node, length: int, batch: Shape = ()) -> None:
        self._node = node
        self.arrays = [
            np.zeros((length, *batch, *leaf.shape), leaf.dtype) for _, leaf in leaves(node)
        ]
        self.write = tree_writer(node, map(array_writer, self.arrays))

    def first(self, count: int) -> Any:
        """The first `count` values, nested as the space is."""
        return assemble(self._node, (array[:count] for array in self.arrays))


def explain(node: Node, value: Any, role: str, batch: Shape = (), path: KeyPath = ()) -> str | None:
    """What keeps `value` from being a member of the space, or None if nothing does."""
    place = locate(role, path)
    if isinstance(node, Leaf):
        return _explain_leaf(node, value, place, (*batch, *node.shape))
    keys = [key for key, _ in node.items]
    if node.kind == "dict":
        if not isinstance(value, Mapping):
            return f"{place} is {brief(value)}, but a dict with the keys {keys} was expected"
        for key in keys:
            if key not in value:
                return f"{place} has no key {key!r}: it has {brief(list(value))}, and needs {keys}"
    elif not isinstance(value, tuple | list | np.ndarray) or _length(value) != len(keys):
        return f"{place} is {brief(value)}, but a tuple of {len(keys)} was expected"
    problems = (explain(child, value[key], role, batch, (*path, key)) for key, child in node.items)
    return next(filter(None, problems), None)


def _length(value: Any) -> int | None:
    return None if getattr(value, "shape", None) == () else len(value)


def _explain_leaf(leaf: Leaf, value: Any, place: str, shape: Shape) -> str | None:
    try:
        array = np.asarray(value, np.float64)
    except MALFORMED:
        array = None
    if array is None or value is None:
        return f"{place} is {brief(value)}, but numbers of shape {shape} were expected"
    if array.shape != shape:
        return f"{place} has shape {array.shape}, but its space has shape {shape}"
    if leaf.kind == "choice":
        offsets = array.reshape(-1, leaf.size) - leaf.starts
        if not ((offsets >= 0) & (offsets < leaf.options) & (offsets == np.floor(offsets))).all():
            low, high = (
                brief(list(each) if leaf.shape else each[0]) for each in (leaf.low, leaf.high)
            )
            return f"{place} is {brief(array.tolist())}, but must be whole, from {low} to {high}"
    return None


def bytes_of(node: Node) -> int:
    """The size of one value in a `Column`."""
    return sum(leaf.size * np.dtype(leaf.dtype).itemsize for _, leaf in leaves(node))
