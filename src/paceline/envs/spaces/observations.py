"""Flatten any observation into a float32 vector, and a uint8 vector for the pixels of its images.

Within each vector, the leaves are in the order of `gymnasium.spaces.flatten`, except that what only
the critic sees comes last. The actor then reads the start of the same vector.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError
from paceline.envs.errors import CONVERSION_ERRORS
from paceline.envs.spaces.layout import Key, KeyPath, Leaf, Node, format_path, image_axes, leaves
from paceline.envs.spaces.writers import (
    Shape,
    Target,
    Writer,
    explain_mismatch,
    fits_uint8,
    nested_writer,
)


class FlatObservation(NamedTuple):
    """One flattened observation or many. The two arrays have the same leading axes."""

    vectors: NDArray[np.float32]  # [..., size]
    pixels: NDArray[np.uint8]  # [..., n_pixels]

    def at(self, index: Any) -> "FlatObservation":
        """Index the leading axes of both arrays."""
        return FlatObservation(self.vectors[index], self.pixels[index])

    def copy(self) -> "FlatObservation":
        return FlatObservation(self.vectors.copy(), self.pixels.copy())


class Part(NamedTuple):
    """A leaf of the observation space, and the columns that hold it in a `FlatObservation`.

    An image's columns are in `pixels`, and any other leaf's are in `vectors`.
    """

    path: KeyPath
    leaf: Leaf
    columns: slice

    @property
    def name(self) -> str:
        return format_path("observation", self.path)

    @property
    def divisor(self) -> int:
        """The network divides the image's values by this."""
        return 1 if self.leaf.is_grid else 255

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """The image's channels, height and width. Stacked frames count as more channels."""
        *channels, height, width = (self.leaf.shape[axis] for axis in image_axes(self.leaf.shape))
        return math.prod(channels), height, width


def is_under(path: KeyPath, keys: tuple[Key, ...]) -> bool:
    """Whether `path` begins with one of these keys."""
    return bool(path) and path[0] in keys


class ObservationPlan:
    """Assigns columns to each leaf of an observation space, and flattens observations into them.

    `Discrete` and `MultiDiscrete` values are one-hot encoded. The leaves under `last_keys` follow
    the others, and the vector ends with `n_spare` columns that the writers leave alone.
    """

    def __init__(self, node: Node, last_keys: tuple[Key, ...] = (), n_spare: int = 0) -> None:
        self.node = node
        self.size = 0
        self.n_pixels = 0
        parts = {}
        for path, leaf in sorted(leaves(node), key=lambda each: is_under(each[0], last_keys)):
            if leaf.is_image:
                columns = slice(self.n_pixels, self.n_pixels + leaf.size)
                self.n_pixels = columns.stop
            else:
                width = sum(leaf.options) if leaf.kind == "choice" else leaf.size
                columns = slice(self.size, self.size + width)
                self.size = columns.stop
            parts[path] = Part(path, leaf, columns)
        self.size += n_spare
        self.parts = [parts[path] for path, _ in leaves(node)]
        self.images = [part for part in self.parts if part.leaf.is_image]

    def empty(self, *shape: int) -> FlatObservation:
        """Allocate flat observations of zeros, with these leading axes."""
        return FlatObservation(
            np.zeros((*shape, self.size), np.float32), np.zeros((*shape, self.n_pixels), np.uint8)
        )

    def writer(self, rows: FlatObservation) -> Writer:
        """Make a function `write(index, observation)` that flattens into one of `rows`.

        The leading axes of `rows` are [n], or [n, n_envs] to write a vector environment's batches.
        """
        targets = (
            _image_target(leaf, rows.pixels[..., columns])
            if leaf.is_image
            else _vector_target(leaf, rows.vectors[..., columns])
            for _, leaf, columns in self.parts
        )
        return nested_writer(self.node, targets)

    def flatten(
        self, observation: Any, batch_shape: Shape = (), role: str = "observation"
    ) -> FlatObservation:
        """Flatten an observation, or a batch of them, into new arrays. An error calls it `role`."""
        rows = self.empty(1, *batch_shape)
        try:
            self.writer(rows)(0, observation)
        except CONVERSION_ERRORS as error:
            problem = explain_mismatch(self.node, observation, role, batch_shape) or error
            raise InputError(f"{problem}.") from None
        return rows.at(0)

    def batch_shape(self, observation: Any) -> Shape:
        """Return (n,) for what looks like a batch of n observations, and otherwise ()."""
        # A `Box` of one value may come in any shape, so another part tells more.
        path, leaf, _ = min(self.parts, key=lambda part: part.leaf.is_one_number)
        try:
            for key in path:
                observation = observation[key]
            shape = np.shape(observation)
        except CONVERSION_ERRORS:
            return ()  # `flatten` will say what is wrong with the observation.
        return shape[:1] if len(shape) == len(leaf.shape) + 1 else ()

    def explain_non_finite(self, row: NDArray[np.float32]) -> str | None:
        """Name the first element of an observation's vector that is NaN or infinite, if any."""
        for part in self.parts:
            if part.leaf.is_image:
                continue
            values = row[part.columns]
            positions = np.flatnonzero(~np.isfinite(values))
            if positions.size:
                index = list(map(int, np.unravel_index(positions[0], part.leaf.shape)))
                return f"{part.name}{index or ''} is {values[positions[0]]}"
        return None


def _image_target(leaf: Leaf, columns: NDArray[np.uint8]) -> Writer:
    shape = (*columns.shape[1:-1], *leaf.shape)
    images = columns.reshape(len(columns), *shape)

    def write_image(index: int, value: Any) -> None:
        image = np.asarray(value)
        if image.shape != shape or not fits_uint8(image):
            raise ValueError("not an image")
        images[index] = image

    return write_image


def _vector_target(leaf: Leaf, columns: NDArray[np.float32]) -> Target:
    """Return a view of `columns` in the leaf's shape, or a writer that one-hot encodes."""
    shape = (*columns.shape[1:-1], *leaf.shape)
    if leaf.kind != "choice":
        return columns.reshape(len(columns), *shape)
    if not shape:
        (start,) = leaf.starts

        def write_one_hot(index: int, value: Any) -> None:
            # A value that is too high raises IndexError below.
            if getattr(value, "shape", ()) or int(value) != value or int(value) < start:
                raise ValueError("not an option")
            columns[index] = 0
            columns[index, int(value) - start] = 1

        return write_one_hot

    column_elements, column_values = leaf.one_hot

    def write_one_hots(index: int, value: Any) -> None:
        values = np.asarray(value)
        if values.shape != shape:
            raise ValueError("wrong shape")
        one_hots = values.reshape(*columns.shape[1:-1], -1)[..., column_elements] == column_values
        if np.count_nonzero(one_hots) != values.size:
            raise ValueError("not an option")
        columns[index] = one_hots

    return write_one_hots
