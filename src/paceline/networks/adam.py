"""Adam's state in the form that every back end reads and writes."""

from typing import NamedTuple, TypeVar

from paceline.networks.spec import Shapes, Weights

_T = TypeVar("_T")
# A checkpoint stores a weight's two moments under its name, with these prefixes.
_FIRST, _SECOND = "adam.m.", "adam.v."


class AdamState(NamedTuple):
    """The two running moments of each weight's gradient, by the weight's name."""

    first_moments: Weights
    second_moments: Weights
    steps: int

    def to_arrays(self) -> Weights:
        return _prefixed(_FIRST, self.first_moments) | _prefixed(_SECOND, self.second_moments)

    @classmethod
    def from_arrays(cls, arrays: Weights, steps: int) -> "AdamState":
        return cls(_under(_FIRST, arrays), _under(_SECOND, arrays), steps)

    @staticmethod
    def array_shapes(weight_shapes: Shapes) -> Shapes:
        """The shapes of the result of `to_arrays`, for weights of these shapes."""
        return _prefixed(_FIRST, weight_shapes) | _prefixed(_SECOND, weight_shapes)


def _prefixed(prefix: str, items: dict[str, _T]) -> dict[str, _T]:
    return {prefix + name: item for name, item in items.items()}


def _under(prefix: str, arrays: Weights) -> Weights:
    names = [name for name in arrays if name.startswith(prefix)]
    return {name.removeprefix(prefix): arrays[name] for name in names}
