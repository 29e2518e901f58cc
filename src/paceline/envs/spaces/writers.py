"""Copy nested values into preallocated arrays, checking no more than each leaf's shape.

A writer is a function `write(index, value)`. It raises one of `CONVERSION_ERRORS` for a value that
does not fit. Only then does the caller ask `explain_mismatch` what was wrong.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import short_repr
from paceline.envs.errors import CONVERSION_ERRORS
from paceline.envs.spaces.layout import (
    Group,
    Key,
    KeyPath,
    Leaf,
    Node,
    assemble,
    format_path,
    leaves,
)

Writer = Callable[[int, Any], None]
Shape = tuple[int, ...]
Target = NDArray[Any] | Writer
"""Where a leaf's values go: into an array of shape [n, *shape], or to a writer."""


def nested_writer(space: Node, targets: Iterator[Target]) -> Writer:
    """Make the writer for whole values of `space`, given a target for each leaf in order.

    The keys of a dict are matched by name, so their order in a value does not matter.
    """
    if isinstance(space, Group):
        return _group_writer(space, targets)
    target = next(targets)
    return target if callable(target) else _array_writer(space, target)


def _reshape_one_number(leaf: Leaf, value: Any, shape: Shape) -> Any:
    """Give `shape` to a value that has another. Only a `Box` of one value allows that."""
    if not leaf.is_one_number or np.asarray(value).dtype == object:
        raise ValueError("wrong shape")
    return np.reshape(value, shape)


def _array_writer(leaf: Leaf, target: NDArray[Any]) -> Writer:
    shape = target.shape[1:]
    buffer: Any = None if shape else target.data

    # A closure that called itself would be a cycle, and keep `target` until the collector ran.
    def write(index: int, value: Any) -> None:
        try:
            fits = value.shape == shape
        except AttributeError:  # A list or a Python number has no shape.
            value = np.array(value)
            fits = value.shape == shape
        target[index] = value if fits else _reshape_one_number(leaf, value, shape)

    def write_integer(index: int, value: Any) -> None:
        try:
            buffer[index] = value  # A memoryview is faster than NumPy, and takes only integers.
        except TypeError:
            write(index, value)

    return write_integer if not shape and target.dtype.kind in "iu" else write


def _group_writer(space: Group, targets: Iterator[Target]) -> Writer:
    arrays: list[tuple[Key, Leaf, NDArray[Any], Shape]] = []
    writers: list[tuple[Key, Writer]] = []
    for key, child in space.items:
        if isinstance(child, Group):
            writers.append((key, _group_writer(child, targets)))
        elif callable(target := next(targets)):
            writers.append((key, target))
        else:
            arrays.append((key, child, target, target.shape[1:]))

    def write_arrays(index: int, value: Any) -> None:
        # The arrays are written here, since calling a writer would cost as much as the copy.
        for key, leaf, target, shape in arrays:
            part = value[key]
            try:
                fits = part.shape == shape
            except AttributeError:  # A list or a Python number has no shape.
                part = np.asarray(part)
                fits = part.shape == shape
            target[index] = part if fits else _reshape_one_number(leaf, part, shape)

    def write(index: int, value: Any) -> None:
        if space.kind == "tuple" and len(value) != len(space.items):
            raise ValueError("wrong length")
        write_arrays(index, value)
        for key, write_part in writers:
            write_part(index, value[key])

    return write_arrays if space.kind == "dict" and not writers else write


class SpaceBuffer:
    """Storage for `length` values of a space. Each leaf has an array with the leaf's own dtype."""

    def __init__(self, space: Node, length: int, batch_shape: Shape = ()) -> None:
        self._space = space
        self.arrays = [
            np.zeros((length, *batch_shape, *leaf.shape), leaf.dtype) for _, leaf in leaves(space)
        ]
        self.write = nested_writer(space, iter(self.arrays))
        self.may_reshape = any(leaf.is_one_number for _, leaf in leaves(space))
        """Whether `write` takes values that are not quite in the space's shape."""

    def at(self, index: int) -> Any:
        """Return a copy of one value, as arrays that are nested like the space."""
        return assemble(self._space, (array[index].copy() for array in self.arrays))

    def first(self, count: int) -> Any:
        """Return the first `count` values, as arrays that are nested like the space."""
        return assemble(self._space, (array[:count] for array in self.arrays))


def bytes_per_value(space: Node) -> int:
    """Return how many bytes one value of the space takes in a `SpaceBuffer`."""
    return sum(leaf.size * np.dtype(leaf.dtype).itemsize for _, leaf in leaves(space))


def fits_uint8(array: NDArray[Any]) -> bool:
    """Return whether `array` can be stored as uint8 without loss."""
    return array.dtype == np.uint8 or bool((np.floor(array).clip(0, 255) == array).all())


def explain_mismatch(
    space: Node, value: Any, role: str, batch_shape: Shape = (), path: KeyPath = ()
) -> str | None:
    """Say why `value` does not belong to `space`. Return None if it does.

    `role` is what the message calls the whole value, such as "observation".
    """
    name = format_path(role, path)
    if isinstance(space, Leaf):
        return _explain_leaf_mismatch(space, value, name, (*batch_shape, *space.shape))
    keys = [key for key, _ in space.items]
    if space.kind == "dict":
        if not isinstance(value, Mapping):
            return f"{name} is {short_repr(value)}, but a dict with the keys {keys} was expected"
        for key in keys:
            if key not in value:
                return (
                    f"{name} has no key {key!r}: it has {short_repr(list(value))}, and needs {keys}"
                )
    elif not _is_sequence(value) or len(value) != len(keys):
        return f"{name} is {short_repr(value)}, but a tuple of {len(keys)} was expected"
    for key, child in space.items:
        if problem := explain_mismatch(child, value[key], role, batch_shape, (*path, key)):
            return problem
    return None


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _explain_leaf_mismatch(leaf: Leaf, value: Any, name: str, shape: Shape) -> str | None:
    try:
        array = np.asarray(value, np.float64)
    except CONVERSION_ERRORS:
        array = None
    if array is None or value is None:  # NumPy converts None to NaN.
        return f"{name} is {short_repr(value)}, but numbers of shape {shape} were expected"
    if array.shape != shape and not (leaf.is_one_number and array.size == math.prod(shape)):
        return f"{name} has shape {array.shape}, but its space has shape {shape}"
    if leaf.is_image and not fits_uint8(array):
        return (
            f"{name} runs from {array.min():.4g} to {array.max():.4g}, but an image of uint8 "
            "holds whole numbers from 0 to 255. Leave its scaling to paceline"
        )
    if leaf.kind == "choice":
        offsets = array.reshape(-1, leaf.size) - leaf.starts
        is_option = (offsets >= 0) & (offsets < leaf.options) & (offsets == np.floor(offsets))
        if not is_option.all():
            low = short_repr(list(leaf.low) if leaf.shape else leaf.low[0])
            high = short_repr(list(leaf.high) if leaf.shape else leaf.high[0])
            return (
                f"{name} is {short_repr(array.tolist())}, but must be whole, from {low} to {high}"
            )
    return None
