"""Adam's state in the form that every back end reads and writes."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from paceline.networks.spec import Floats, Shapes, Weights

# A checkpoint stores a weight's two moments under its name, with these prefixes.
_FIRST, _SECOND = "adam.m.", "adam.v."


class AdamState(NamedTuple):
    """The two running moments of each weight's gradient, by the weight's name."""

    first_moments: Weights
    second_moments: Weights
    steps: int

    def to_arrays(self) -> Weights:
        return _StoredMoments(self)

    @classmethod
    def from_arrays(cls, arrays: Weights, steps: int) -> "AdamState":
        return cls(_under(_FIRST, arrays), _under(_SECOND, arrays), steps)

    @staticmethod
    def array_shapes(weight_shapes: Shapes) -> Shapes:
        """The shapes of the result of `to_arrays`, for weights of these shapes."""
        return _prefixed(_FIRST, weight_shapes) | _prefixed(_SECOND, weight_shapes)


class _StoredMoments(Mapping[str, Floats]):
    """The moments under their stored names. It is a view, since they may still be on a GPU."""

    def __init__(self, state: AdamState) -> None:
        self._moments = {_FIRST: state.first_moments, _SECOND: state.second_moments}

    def __getitem__(self, key: str) -> Floats:
        return self._moments[key[: len(_FIRST)]][key[len(_FIRST) :]]

    def __iter__(self) -> Iterator[str]:
        return (prefix + name for prefix, moments in self._moments.items() for name in moments)

    def __len__(self) -> int:
        return sum(map(len, self._moments.values()))


def _prefixed(prefix: str, shapes: Shapes) -> Shapes:
    return {prefix + name: shape for name, shape in shapes.items()}


def _under(prefix: str, arrays: Weights) -> Weights:
    names = [name for name in arrays if name.startswith(prefix)]
    return {name.removeprefix(prefix): arrays[name] for name in names}
