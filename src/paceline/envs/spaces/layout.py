"""Describe a space as plain data, which a policy file can store and use without the environment.

A description is a tree: each `Dict` or `Tuple` is a `Group`, and every other space is a `Leaf`.
The fields of these classes are the format of policy files.
"""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError, short_repr
from paceline.base.text import printable

MAX_DEPTH = 16
MIN_IMAGE_SIDE = 20
_MAX_AXES = 31
_MAX_FLAT_SIZE = 2**28
ROLES = ("observation", "action")

Key = str | int
KeyPath = tuple[Key, ...]


class _UnknownSpaceError(InputError):
    """A space is of none of the kinds that can be described."""


class Leaf(msgspec.Struct, frozen=True, tag="leaf"):
    """A space that is one array.

    Its `kind` is "box" for a `Box`, "choice" for a `Discrete` or `MultiDiscrete`, and "binary" for
    a `MultiBinary`. The last two kinds are the discrete ones.

    `low` and `high` hold an inclusive bound for each element, or None where it is unbounded. They
    are empty for a `Box` of observations, whose bounds the policy does not use.
    """

    kind: Literal["box", "choice", "binary"]
    shape: tuple[Annotated[int, msgspec.Meta(ge=0)], ...]
    dtype: Annotated[str, msgspec.Meta(pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64))$")]
    low: tuple[int | float | None, ...] = ()
    high: tuple[int | float | None, ...] = ()
    is_image: bool = False
    is_grid: bool = False
    """A grid is an image whose values are codes or counts, and so are not scaled as pixels are."""
    divisor: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1
    """A policy's continuous action has this many times the bounds, and is then divided by it."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_one_number(self) -> bool:
        """Whether it is a `Box` of one value, which is not ambiguous in any shape."""
        return self.kind == "box" and self.size == 1

    @property
    def starts(self) -> list[int]:
        """The lowest value of each element of a discrete leaf."""
        return [int(low or 0) for low in self.low]

    @property
    def options(self) -> list[int]:
        """The number of values that each element of a discrete leaf can take."""
        return [int(high or 0) - low + 1 for low, high in zip(self.starts, self.high, strict=True)]

    @property
    def one_hot(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The element and the value that each column of the leaf's one-hot encoding stands for."""
        values = [
            np.arange(start, start + count)
            for start, count in zip(self.starts, self.options, strict=True)
        ]
        return np.repeat(np.arange(self.size), self.options), np.concatenate(values)


class Group(msgspec.Struct, frozen=True, tag="group"):
    """A `Dict` or a `Tuple` of spaces. The keys of a `Tuple` are its positions."""

    kind: Literal["dict", "tuple"]
    items: tuple[tuple[Key, "Leaf | Group"], ...]


Node = Leaf | Group


class Spaces(msgspec.Struct, frozen=True, omit_defaults=True):
    """An agent's spaces, and for a policy also how it uses them."""

    observation: Node
    action: Node
    state: Node | None = None
    """The environment's `state()`, which only the critic sees."""
    critic_keys: tuple[Key, ...] = ()
    """The keys of the observation that only the critic sees."""
    has_mask: bool = False
    """Whether the observation's `action_mask` says which actions are legal."""


def leaves(node: Node, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Leaf]]:
    """Yield each leaf with the keys that lead to it, in the order of the flat vector."""
    if isinstance(node, Leaf):
        yield path, node
    else:
        for key, child in node.items:
            yield from leaves(child, (*path, key))


def assemble(node: Node, parts: Iterator[Any]) -> Any:
    """Take one of `parts` for each leaf, and nest them in dicts and tuples like the space."""
    if isinstance(node, Leaf):
        return next(parts)
    nested = {key: assemble(child, parts) for key, child in node.items}
    return nested if node.kind == "dict" else tuple(nested.values())


def format_path(role: str, path: KeyPath) -> str:
    """Name a part of an observation or an action in a message, as in `observation['arm'][0]`."""
    return role + "".join(f"[{key!r}]" for key in path)


def image_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the order of an image's axes that puts height and width last.

    Every axis before those two counts as channels; a fourth axis is a stack of frames. An image
    is taken to be channels-last if its last axis is the shortest of its last three.
    """
    axes = tuple(range(len(shape)))
    if len(shape) > 2 and shape[-1] < shape[-2] and shape[-1] <= shape[-3]:
        return (*axes[:-3], axes[-1], *axes[-3:-1])
    return axes


def describe_spaces(
    observation_space: Any, action_space: Any, grids_are_images: bool = False
) -> Spaces:
    """Describe two Gymnasium spaces. A space without a fixed size is refused.

    With `grids_are_images`, an observation that holds no image has its grids marked as images.
    """
    observation = _describe_observation(observation_space)
    if grids_are_images and not any(leaf.is_image for _, leaf in leaves(observation)):
        observation = _with_grids_as_images(observation, observation_space)
    return Spaces(observation, _describe(action_space, "action"))


def describe_state(space: Any) -> Node:
    """Describe the space of an environment's `state()`."""
    return _describe(space, "state")


def _describe_observation(space: Any) -> Node:
    try:
        return _describe(space, "observation")
    except _UnknownSpaceError as error:
        children = getattr(space, "spaces", None)
        keys = children if isinstance(children, dict) else {}
        usable = [str(key) for key in keys if _has_fixed_size(space[key])]
        advice = "Or turn it into numbers with a wrapper: --wrappers MODULE:NAME."
        if usable:
            advice = f"Or leave it out: --obs-keys {printable(','.join(usable))}."
        raise InputError(f"{error} {advice}") from None


def _has_fixed_size(space: Any) -> bool:
    try:
        _describe(space, "observation")
    except InputError:
        return False
    return True


def _with_grids_as_images(node: Node, space: Any) -> Node:
    """A grid has a height and a width, and holds whole numbers that fit in a byte."""
    if isinstance(node, Group):
        items = tuple((key, _with_grids_as_images(child, space[key])) for key, child in node.items)
        return Group(node.kind, items)
    is_grid = (
        node.kind == "box"
        and not node.dtype.startswith("float")
        and len(node.shape) in (2, 3, 4)
        and node.size > 0
        and 0 <= space.low.min() <= space.high.max() <= 255
    )
    return msgspec.structs.replace(node, is_image=bool(is_grid), is_grid=bool(is_grid))


def _describe(space: Any, role: str, path: KeyPath = ()) -> Node:
    # This import is here so that a stored description can be used without loading Gymnasium.
    from gymnasium import spaces

    if len(path) > MAX_DEPTH:
        raise InputError(f"The {role} space is nested more than {MAX_DEPTH} levels deep.")
    if isinstance(space, spaces.Dict):
        return Group("dict", _describe_children(list(space.items()), role, path))
    if isinstance(space, spaces.Tuple):
        return Group("tuple", _describe_children(list(enumerate(space)), role, path))
    if isinstance(space, spaces.Box):
        if role != "action":
            return Leaf("box", space.shape, space.dtype.name, is_image=_is_image(space))
        low, high = _flat_bounds(space.low), _flat_bounds(space.high)
        return Leaf("box", space.shape, space.dtype.name, low, high)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        highest = np.asarray(space.start, np.int64) + np.asarray(counts, np.int64) - 1
        low, high = _flat_bounds(space.start), _flat_bounds(highest)
        return Leaf("choice", highest.shape, np.dtype(space.dtype).name, low, high)
    if isinstance(space, spaces.MultiBinary):
        shape = tuple(map(int, space.shape))
        return Leaf("binary", shape, "int8", (0,) * math.prod(shape), (1,) * math.prod(shape))
    raise _UnknownSpaceError(
        f"The space of {format_path(role, path)} is {type(space).__name__}, which has no fixed "
        "size or is unknown. From gymnasium.spaces, use Box, Discrete, MultiDiscrete, MultiBinary, "
        "or a Dict or Tuple of them."
    )


def _describe_children(
    children: list[tuple[Any, Any]], role: str, path: KeyPath
) -> tuple[tuple[Key, Node], ...]:
    for key, _ in children:
        if not isinstance(key, str | int):
            name = format_path(role, path)
            raise InputError(f"{name} has the key {key!r}; use text or integers.")
    return tuple((key, _describe(child, role, (*path, key))) for key, child in children)


def _is_image(box: Any) -> bool:
    """An image is a uint8 `Box` up to 255, at least `MIN_IMAGE_SIDE` pixels high and wide."""
    if box.dtype != np.uint8 or len(box.shape) not in (2, 3, 4) or not (box.high == 255).all():
        return False
    sides = [box.shape[axis] for axis in image_axes(box.shape)[-2:]]
    return bool(min(sides) >= MIN_IMAGE_SIDE and box.high.size)


def _flat_bounds(bounds: Any) -> tuple[int | float | None, ...]:
    """Convert bounds to Python numbers that JSON can hold, with None in place of infinity."""
    values = np.ravel(bounds)
    if values.dtype == bool:
        values = values.astype(int)
    return tuple(None if math.isinf(each) else each for each in values.tolist())


def check_stored(spaces: Spaces) -> None:
    """Raise `ValueError` if spaces that were read from a file cannot be any environment's.

    Call this before allocating arrays for the spaces, since a damaged file may claim any size.
    """
    for role in ROLES if spaces.state is None else (*ROLES, "state"):
        space = getattr(spaces, role)
        _check_keys(space, role)
        flat_size = 0
        for path, leaf in leaves(space):
            if len(path) > MAX_DEPTH or not _is_valid_leaf(leaf, role):
                name = format_path(role, path)
                raise ValueError(f"the shape and the bounds of {name} do not fit")
            flat_size += sum(leaf.options) if leaf.kind == "choice" else leaf.size
        if flat_size > _MAX_FLAT_SIZE:
            raise ValueError(f"the {role} takes more than {_MAX_FLAT_SIZE:,} numbers")


def _check_keys(node: Node, role: str) -> None:
    """The keys of a tuple must count up from 0, and those of a dict must be distinct."""
    if isinstance(node, Leaf):
        return
    keys = [key for key, _ in node.items]
    if node.kind == "tuple":
        are_valid = keys == list(range(len(keys)))
    else:
        are_valid = len(set(keys)) == len(keys)
    if not are_valid:
        raise ValueError(f"a {node.kind} in the {role} has the keys {short_repr(keys)}")
    for _, child in node.items:
        _check_keys(child, role)


def _is_valid_leaf(leaf: Leaf, role: str) -> bool:
    # An axis of length 0 would hide the length of the others, so it is left out of the product.
    nonempty_size = math.prod(length for length in leaf.shape if length)
    if len(leaf.shape) > _MAX_AXES or nonempty_size > _MAX_FLAT_SIZE:
        return False
    if leaf.kind == "box" and role != "action":
        return not leaf.is_image or (len(leaf.shape) in (2, 3, 4) and leaf.size > 0)
    if leaf.is_image or not len(leaf.low) == len(leaf.high) == leaf.size:
        return False
    if leaf.kind == "box":
        bounds = leaf.low + leaf.high
        return all(isinstance(bound, float | None) or abs(bound) < 2**64 for bound in bounds)
    # Discrete values are computed as int64. A scalar must also fit in its own dtype.
    is_integer_scalar = "int" in leaf.dtype and not leaf.shape
    limits = np.iinfo(leaf.dtype if is_integer_scalar else "int64")
    least, most = limits.min, min(limits.max, 2**63 - 1)
    return all(
        isinstance(low, int) and isinstance(high, int) and least <= low <= high <= most
        for low, high in zip(leaf.low, leaf.high, strict=True)
    )
