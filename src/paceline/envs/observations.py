"""Reduce any observation to one float32 vector and the bytes of its images.

Both are in the order of `gymnasium.spaces.flatten`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError
from paceline.envs.layout import Leaf, Node, image_axes, leaves, locate
from paceline.envs.writers import MALFORMED, Shape, Writer, explain, holds_bytes, tree_writer


class Observed(NamedTuple):
    """Flat observations. The two arrays have the same leading axes."""

    vectors: NDArray[np.float32]  # [..., size]
    pixels: NDArray[np.uint8]  # [..., n_pixels]

    def at(self, index: Any) -> "Observed":
        return Observed(self.vectors[index], self.pixels[index])

    def copy(self) -> "Observed":
        return Observed(self.vectors.copy(), self.pixels.copy())


class Part(NamedTuple):
    """A leaf, and its columns: among the pixels for an image, and otherwise in the vector."""

    path: tuple[str | int, ...]
    leaf: Leaf
    columns: slice

    @property
    def name(self) -> str:
        return locate("observation", self.path)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        *channels, height, width = (self.leaf.shape[axis] for axis in image_axes(self.leaf.shape))
        return math.prod(channels), height, width


class ObservationPlan:
    """Which columns each leaf takes. Choices are one-hot."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.parts: list[Part] = []
        self.size = self.n_pixels = 0
        for path, leaf in leaves(node):
            if leaf.is_image:
                columns = slice(self.n_pixels, self.n_pixels + leaf.size)
                self.n_pixels = columns.stop
            else:
                width = sum(leaf.options) if leaf.kind == "choice" else leaf.size
                columns = slice(self.size, self.size + width)
                self.size = columns.stop
            self.parts.append(Part(path, leaf, columns))
        self.images = [part for part in self.parts if part.leaf.is_image]

    def empty(self, *shape: int) -> Observed:
        return Observed(
            np.zeros((*shape, self.size), np.float32), np.zeros((*shape, self.n_pixels), np.uint8)
        )

    def writer(self, rows: Observed) -> Writer:
        """Make the writer into `rows`, whose leading axes are [n], or [n, batch] for batches."""
        targets = (
            _image_target(leaf, rows.pixels[..., columns])
            if leaf.is_image
            else _leaf_target(leaf, rows.vectors[..., columns])
            for _, leaf, columns in self.parts
        )
        return tree_writer(self.node, targets)

    def flatten(self, observation: Any, batch: Shape = ()) -> Observed:
        rows = self.empty(1, *batch)
        try:
            self.writer(rows)(0, observation)
        except MALFORMED as error:
            problem = explain(self.node, observation, "observation", batch) or error
            raise InputError(f"{problem}.") from None
        return rows.at(0)

    def batch_shape(self, observation: Any) -> Shape:
        """(n,) if this looks like a batch of n observations, and otherwise ()."""
        path, leaf, _ = self.parts[0]
        try:
            for key in path:
                observation = observation[key]
            shape = np.shape(observation)
        except MALFORMED:
            return ()  # `flatten` says what is wrong with it.
        return shape[:1] if len(shape) == len(leaf.shape) + 1 else ()

    def non_finite(self, row: NDArray[np.float32]) -> str | None:
        """Name the first element of an observation's vector that is NaN or infinite."""
        for path, leaf, columns in (part for part in self.parts if not part.leaf.is_image):
            for position in np.flatnonzero(~np.isfinite(row[columns]))[:1]:
                index = list(map(int, np.unravel_index(position, leaf.shape)))
                return f"{locate('observation', path)}{index or ''} is {row[columns][position]}"
        return None


def _image_target(leaf: Leaf, columns: NDArray[np.uint8]) -> Writer:
    shape = (*columns.shape[1:-1], *leaf.shape)
    images = columns.reshape(len(columns), *shape)

    def write_image(index: int, value: Any) -> None:
        image = np.asarray(value)
        if image.shape != shape or not holds_bytes(image):
            raise ValueError("not an image")
        images[index] = image

    return write_image


def _leaf_target(leaf: Leaf, columns: NDArray[np.float32]) -> NDArray[np.float32] | Writer:
    shape = (*columns.shape[1:-1], *leaf.shape)
    if leaf.kind != "choice":
        return columns.reshape(len(columns), *shape)
    if not shape:
        (start,) = leaf.starts

        def write_choice(index: int, value: Any) -> None:
            if getattr(value, "shape", ()) or int(value) != value or int(value) < start:
                raise ValueError("not an option")
            columns[index] = 0
            columns[index, int(value) - start] = 1

        return write_choice

    element, meaning = leaf.one_hot

    def write_choices(index: int, value: Any) -> None:
        values = np.asarray(value)
        if values.shape != shape:
            raise ValueError("wrong shape")
        hot = values.reshape(*columns.shape[1:-1], -1)[..., element] == meaning
        if np.count_nonzero(hot) != values.size:
            raise ValueError("not an option")
        columns[index] = hot

    return write_choices
