"""A space as plain data, which a policy file can hold and which needs no environment."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError, brief

MAX_DEPTH = 16
MIN_IMAGE_SIDE = 20
_MAX_AXES, _MAX_NUMBERS = 31, 2**28

Key = str | int
KeyPath = tuple[Key, ...]


class Leaf(msgspec.Struct, frozen=True, tag="leaf"):
    """An array of numbers (`box`), of choices (`Discrete`, `MultiDiscrete`), or of bits.

    `low` and `high` are flat and inclusive, with None for no bound. Observed boxes have none.
    """

    kind: Literal["box", "choice", "binary"]
    shape: tuple[Annotated[int, msgspec.Meta(ge=0)], ...]
    dtype: Annotated[str, msgspec.Meta(pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64))$")]
    low: tuple[int | float | None, ...] = ()
    high: tuple[int | float | None, ...] = ()
    is_image: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def starts(self) -> list[int]:
        """The first option of each element, for choices and bits."""
        return [int(low or 0) for low in self.low]

    @property
    def options(self) -> list[int]:
        """How many options each element has, for choices and bits."""
        return [int(high or 0) - low + 1 for low, high in zip(self.starts, self.high, strict=True)]

    @property
    def one_hot(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each column of a one-hot choice: its element, and the option that it stands for."""
        options = [np.arange(a, a + n) for a, n in zip(self.starts, self.options, strict=True)]
        return np.repeat(np.arange(self.size), self.options), np.concatenate(options)


class Group(msgspec.Struct, frozen=True, tag="group"):
    """A `Dict`, or a `Tuple`, whose keys are its positions."""

    kind: Literal["dict", "tuple"]
    items: tuple[tuple[Key, "Leaf | Group"], ...]


Node = Leaf | Group


class Spaces(msgspec.Struct, frozen=True):
    observation: Node
    action: Node


def describe_spaces(observation_space: Any, action_space: Any) -> Spaces:
    return Spaces(_describe(observation_space, "observation"), _describe(action_space, "action"))


def _describe(space: Any, role: str, path: KeyPath = ()) -> Node:
    from gymnasium import spaces  # A stored layout is used without loading Gymnasium.

    if len(path) > MAX_DEPTH:
        raise InputError(f"The {role} space is nested more than {MAX_DEPTH} levels deep.")
    if isinstance(space, spaces.Dict | spaces.Tuple):
        is_dict = isinstance(space, spaces.Dict)
        pairs: list[tuple[Any, Any]] = list(
            space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        )
        for key, _ in pairs:
            if not isinstance(key, str | int):
                raise InputError(f"{locate(role, path)} has the key {key!r}; use text or integers.")
        items = tuple((key, _describe(each, role, (*path, key))) for key, each in pairs)
        return Group("dict" if is_dict else "tuple", items)
    if isinstance(space, spaces.Box):
        if role == "action":
            return Leaf("box", space.shape, space.dtype.name, _flat(space.low), _flat(space.high))
        return Leaf("box", space.shape, space.dtype.name, is_image=_is_image(space))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        last = np.asarray(space.start, np.int64) + np.asarray(counts, np.int64) - 1
        return Leaf(
            "choice", last.shape, np.dtype(space.dtype).name, _flat(space.start), _flat(last)
        )
    if isinstance(space, spaces.MultiBinary):
        shape = tuple(map(int, space.shape))
        return Leaf("binary", shape, "int8", (0,) * math.prod(shape), (1,) * math.prod(shape))
    raise InputError(
        f"The space of {locate(role, path)} is {type(space).__name__}, which has no fixed size or "
        "is unknown. From gymnasium.spaces, use Box, Discrete, MultiDiscrete, MultiBinary, or a "
        "Dict or Tuple of them."
    )


def _is_image(box: Any) -> bool:
    """Bytes up to 255, with a height and a width of 20 or more."""
    if box.dtype != np.uint8 or len(box.shape) not in (2, 3, 4) or not (box.high == 255).all():
        return False
    sides = [box.shape[axis] for axis in image_axes(box.shape)[-2:]]
    return bool(min(sides) >= MIN_IMAGE_SIDE and box.high.size)


def image_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The order of axes that ends with height and width. All before them count as channels.

    Channels are last if that axis is the shortest of the last three. A fourth axis is a stack.
    """
    axes = tuple(range(len(shape)))
    if len(shape) > 2 and shape[-1] < shape[-2] and shape[-1] <= shape[-3]:
        return (*axes[:-3], axes[-1], *axes[-3:-1])
    return axes


def _flat(bounds: Any) -> tuple[int | float | None, ...]:
    values = np.ravel(bounds)
    listed = (values.astype(int) if values.dtype == bool else values).tolist()
    return tuple(None if math.isinf(each) else each for each in listed)


def check_stored(spaces: Spaces) -> None:
    """Raise `ValueError` for what no environment has, before any array is sized by it."""
    for role in ("observation", "action"):
        numbers = 0
        _check_keys(getattr(spaces, role), role)
        for path, leaf in leaves(getattr(spaces, role)):
            if len(path) > MAX_DEPTH or not _is_sound(leaf, role):
                raise ValueError(f"the shape and the bounds of {locate(role, path)} do not fit")
            numbers += sum(leaf.options) if leaf.kind == "choice" else leaf.size
        if numbers > _MAX_NUMBERS:
            raise ValueError(f"an {role} takes more than {_MAX_NUMBERS:,} numbers")


def _check_keys(node: Node, role: str) -> None:
    if isinstance(node, Group):
        keys = [key for key, _ in node.items]
        if keys != list(range(len(keys)) if node.kind == "tuple" else dict.fromkeys(keys)):
            raise ValueError(f"a {node.kind} in the {role} has the keys {brief(keys)}")
        for _, child in node.items:
            _check_keys(child, role)


def _is_sound(leaf: Leaf, role: str) -> bool:
    if len(leaf.shape) > _MAX_AXES or math.prod(filter(None, leaf.shape)) > _MAX_NUMBERS:
        return False
    if leaf.kind == "box" and role == "observation":
        return not leaf.is_image or (len(leaf.shape) in (2, 3, 4) and leaf.size > 0)
    if leaf.is_image or not len(leaf.low) == len(leaf.high) == leaf.size:
        return False
    if leaf.kind == "box":
        return all(isinstance(n, float | None) or abs(n) < 2**64 for n in leaf.low + leaf.high)
    held = np.iinfo(leaf.dtype if "int" in leaf.dtype and not leaf.shape else "int64")
    least, most = held.min, min(held.max, 2**63 - 1)
    return all(
        isinstance(low, int) and isinstance(high, int) and least <= low <= high <= most
        for low, high in zip(leaf.low, leaf.high, strict=True)
    )


def leaves(node: Node, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Leaf]]:
    """Each leaf with the keys that lead to it, in the order of the flat vector."""
    if isinstance(node, Leaf):
        yield path, node
    else:
        for key, child in node.items:
            yield from leaves(child, (*path, key))


def assemble(node: Node, parts: Iterator[Any]) -> Any:
    """Nest one part for each leaf in the space's own dicts and tuples."""
    if isinstance(node, Leaf):
        return next(parts)
    nested = {key: assemble(child, parts) for key, child in node.items}
    return nested if node.kind == "dict" else tuple(nested.values())


def locate(role: str, path: KeyPath) -> str:
    return role + "".join(f"[{key!r}]" for key in path)


def differences(saved: Spaces, found: Spaces) -> list[str]:
    """Where an environment does not fit a policy. Key order and number types do not matter."""
    lines = []
    for role in ("observation", "action"):
        before, now = (dict(leaves(getattr(spaces, role))) for spaces in (saved, found))
        for path in {**before, **now}:
            was, has = (_show(each.get(path)) for each in (before, now))
            if _essence(before.get(path)) != _essence(now.get(path)):
                lines.append(f"{locate(role, path)} was {was} and is now {has}")
    return lines


def _essence(leaf: Leaf | None) -> object:
    if leaf is None:
        return None
    bounds = [None if each is None else float(f"{each:.6g}") for each in leaf.low + leaf.high]
    return leaf.kind, leaf.shape, leaf.is_image, bounds


def _show(leaf: Leaf | None) -> str:
    if leaf is None:
        return "absent"
    name = {"box": "Box", "choice": "MultiDiscrete", "binary": "MultiBinary"}[leaf.kind]
    if leaf.kind == "choice" and not leaf.shape:
        start = f", start={leaf.starts[0]}" if leaf.starts[0] else ""
        return f"Discrete({leaf.options[0]}{start})"
    name = "an image " if leaf.is_image else name
    low, high = (brief(each[0] if len(set(each)) == 1 else each) for each in (leaf.low, leaf.high))
    return f"{name}{leaf.shape}" + (f" from {low} to {high}" if leaf.low else "")
