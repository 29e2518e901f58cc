"""Read from `info` what training reports: the `log_info` keys, and whether episodes succeeded."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import short_repr
from paceline.envs.errors import MalformedResultError
from paceline.envs.results import as_reward

SUCCESS_KEY = "is_success"
UNREPORTED, FAILED, SUCCEEDED = range(3)
"""The codes for what an episode's last `info` says about its success."""


class InfoSums:
    """The total and the count of some numbers in one environment's `info`, over a rollout.

    Each environment has its own sums. That keeps the order of the additions, and so their
    rounding, the same however the environments are spread over workers.
    """

    def __init__(self, keys: Sequence[str]) -> None:
        self.totals = dict.fromkeys(keys, 0.0)
        self.counts = dict.fromkeys(keys, 0)

    def add(self, info: Mapping[str, Any]) -> None:
        """Add one step's numbers. A value that is missing, None or NaN is not counted."""
        for key in self.totals:
            value = info.get(key)
            if value is None and "." in key:
                value = _nested_value(info, key)
            if value is not None:
                number = value if type(value) is float else _as_number(key, value)
                if not math.isnan(number):
                    self.totals[key] += number
                    self.counts[key] += 1

    def wrap_step(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Wrap an environment's `step` method, so that each `info` it returns is added here."""

        def step_and_add(action: Any) -> Any:
            result = step(action)
            # A malformed result is passed on, and the caller says what is wrong with it.
            if isinstance(result, tuple | list) and len(result) == 5 and hasattr(result[4], "get"):
                self.add(result[4])
            return result

        return step_and_add


class VectorInfoSums:
    """Adds to the `InfoSums` of a whole vector at once, where its `info` has arrays of numbers."""

    def __init__(self, sums: Sequence[InfoSums]) -> None:
        self.keys = list(sums[0].totals)
        self._sums = sums
        self._totals = {key: np.zeros(len(sums)) for key in self.keys}
        self._counts = {key: np.zeros(len(sums), np.int64) for key in self.keys}

    def add_arrays(self, info: Mapping[str, Any], wanted: NDArray[np.bool_]) -> list[str]:
        """Add the values of the `wanted` environments. Return the keys that need `add_one`."""
        other_keys = []
        for key in self.keys:
            values: Any = info.get(key)
            is_array = isinstance(values, np.ndarray) and values.shape == wanted.shape
            if is_array and values.dtype.kind in "biuf":
                counted = wanted & np.asarray(info.get(f"_{key}", True), bool) & ~np.isnan(values)
                self._totals[key] += np.where(counted, values, 0)
                self._counts[key] += counted
            elif values is not None or "." in key:
                other_keys.append(key)
        return other_keys

    def add_one(self, env: int, info: Mapping[str, Any]) -> None:
        self._sums[env].add(info)

    def hand_over(self) -> None:
        """Move what `add_arrays` has summed into each environment's `InfoSums`."""
        for key in self.keys:
            columns = (self._sums, self._totals[key].tolist(), self._counts[key].tolist())
            for sums, total, count in zip(*columns, strict=True):
                sums.totals[key] += total
                sums.counts[key] += count


def _nested_value(info: Mapping[str, Any], key: str, index: int | None = None) -> Any:
    """Look `a.b` up as that key, or else as `info["a"]["b"]`. Return None if it is absent.

    With `index`, `info` is a vector environment's, and the value is that environment's.
    """
    ends = [position for position, character in enumerate(key) if character == "."]
    for end in (len(key), *reversed(ends)):
        name, rest = key[:end], key[end + 1 :]
        # In Gymnasium's layout, `_name` says which environments have a value for `name`.
        has_flags = index is not None and f"_{name}" in info
        if name not in info or (has_flags and not info[f"_{name}"][index]):
            continue
        value, inner_index = info[name], index
        if index is not None and not isinstance(value, Mapping) and np.ndim(value):
            value, inner_index = value[index], None
        if end == len(key):
            return value
        if isinstance(value, Mapping):
            found = _nested_value(value, rest, inner_index)
            if found is not None:
                return found
    return None


def _as_number(key: str, value: Any) -> float:
    try:
        return as_reward(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        problem = f"info[{key!r}] is {short_repr(value)}, but log_info needs one number"
        raise MalformedResultError(problem) from None


def means(sums: Sequence[InfoSums]) -> dict[str, float | None]:
    """Return each key's mean over the steps that had a number for it, or None if none had."""
    if not sums:
        return {}
    by_key: dict[str, float | None] = {}
    for key in sums[0].counts:
        count = sum(each.counts[key] for each in sums)
        total = sum(each.totals[key] for each in sums)
        by_key[key] = total / count if count else None
    return by_key


def read_success(info: Any) -> int:
    """Return the code for `info["is_success"]`.

    Anything but a single truth value counts as unreported. It is no error, because the user did
    not ask for this key to be read.
    """
    flag = info.get(SUCCESS_KEY) if isinstance(info, Mapping) else None
    if not isinstance(flag, int | float | np.generic) and getattr(flag, "size", None) != 1:
        return UNREPORTED
    return SUCCEEDED if flag else FAILED


def info_of_one_env(
    info: Mapping[str, Any], index: int, keys: Sequence[str], was_reset: bool
) -> Any:
    """Pick one environment's values of `keys` from a vector environment's `info`.

    `was_reset` says that the environment was reset within the step. The values of its last step
    are then under "final_info".
    """
    source = info.get("final_info", info) if was_reset else info
    if not isinstance(source, Mapping):  # It is a sequence with a dict or None for each.
        return source[index] or {}
    return {key: _nested_value(source, key, index) for key in keys}
