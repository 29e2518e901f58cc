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


def _array_writer(target: NDArray[Any]) -> Writer:
    shape = target.shape[1:]
    cells: Any = None if shape else target.data

    def write(index: int, value: Any) -> None:
        try:
            if value.shape == shape:
                target[index] = value
                return None
        except AttributeError:
            return write(index, np.array(value))
        raise ValueError("wrong shape")

    def write_integer(index: int, value: Any) -> None:
        try:
            cells[index] = value  # The quickest way, which takes integers and nothing else.
        except TypeError:
            write(index, value)

    return write_integer if not shape and target.dtype.kind in "iu" else write


def tree_writer(node: Node, targets: Iterator[NDArray[Any] | Writer]) -> Writer:
    """Make a writer of the whole, from an [n, *shape] array or a writer for each leaf.

    Dict keys are matched by name.
    """
    joined = _join(node, targets)
    return joined if callable(joined) else _array_writer(joined)


def _join(node: Node, targets: Iterator[NDArray[Any] | Writer]) -> NDArray[Any] | Writer:
    if isinstance(node, Leaf):
        return next(targets)
    parts = [(key, _join(child, targets)) for key, child in node.items]
    arrays = [(key, each, each.shape[1:]) for key, each in parts if not callable(each)]
    writers = [(key, each) for key, each in parts if callable(each)]

    def write_arrays(index: int, value: Any) -> None:
        try:
            for key, target, shape in arrays:  # A call for each would cost as much as the copy.
                part = value[key]
                if part.shape != shape:
                    raise ValueError("wrong shape")
                target[index] = part
        except AttributeError:
            write_arrays(index, {key: np.asarray(value[key]) for key, _, _ in arrays})

    def write(index: int, value: Any) -> None:
        if node.kind == "tuple" and len(value) != len(parts):
            raise ValueError("wrong length")
        write_arrays(index, value)
        for key, write_part in writers:
            write_part(index, value[key])

    return write_arrays if node.kind == "dict" and not writers else write


class Column:
    """`length` values of a space, each leaf in one array of its own type."""

    def __init__(self, node: Node, length: int, batch: Shape = ()) -> None:
        self._node = node
        self.arrays = [
            np.zeros((length, *batch, *leaf.shape), leaf.dtype) for _, leaf in leaves(node)
        ]
        self.write = tree_writer(node, iter(self.arrays))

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
    if leaf.is_image and not holds_bytes(array):
        return (
            f"{place} runs from {array.min():.4g} to {array.max():.4g}, but an image of uint8 "
            "holds whole numbers from 0 to 255. Leave its scaling to paceline"
        )
    if leaf.kind == "choice":
        offsets = array.reshape(-1, leaf.size) - leaf.starts
        if not ((offsets >= 0) & (offsets < leaf.options) & (offsets == np.floor(offsets))).all():
            low, high = (
                brief(list(each) if leaf.shape else each[0]) for each in (leaf.low, leaf.high)
            )
            return f"{place} is {brief(array.tolist())}, but must be whole, from {low} to {high}"
    return None


def holds_bytes(array: NDArray[Any]) -> bool:
    """Whether storing `array` as uint8 loses nothing."""
    return array.dtype == np.uint8 or bool((np.floor(array).clip(0, 255) == array).all())


def bytes_of(node: Node) -> int:
    """The size of one value in a `Column`."""
    return sum(leaf.size * np.dtype(leaf.dtype).itemsize for _, leaf in leaves(node))
