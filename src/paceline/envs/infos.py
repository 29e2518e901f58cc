"""What the trainer takes from `info`: the user's own numbers, and whether an episode succeeded."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from paceline.base.errors import brief
from paceline.envs.results import MalformedResultError, as_reward

SUCCESS_KEY = "is_success"
UNTOLD, FAILED, SUCCEEDED = range(3)


class Sums:
    """One environment's sums over a rollout. They are kept apart, so that workers change no bit."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.totals, self.counts = dict.fromkeys(keys, 0.0), dict.fromkeys(keys, 0)

    def add(self, info: Mapping[str, Any]) -> None:
        for key in self.totals:
            if (value := info.get(key)) is not None:
                number = value if type(value) is float else _number(key, value)
                if not math.isnan(number):
                    self.totals[key] += number
                    self.counts[key] += 1

    def hearing(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """An environment's `step` that also adds its `info`."""

        def heard(action: Any) -> Any:
            result = step(action)
            # The caller says what is wrong with any other result.
            if isinstance(result, tuple | list) and len(result) == 5 and hasattr(result[4], "get"):
                self.add(result[4])
            return result

        return heard


def _number(key: str, value: Any) -> float:
    try:
        return as_reward(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        problem = f"info[{key!r}] is {brief(value)}, but log_info needs one number"
        raise MalformedResultError(problem) from None


def means(sums: Sequence[Sums]) -> dict[str, float | None]:
    """Over the steps that had a number there. None if none did."""
    counts = {
        key: sum(each.counts[key] for each in sums) for key in (sums[0].counts if sums else ())
    }
    return {
        key: sum(each.totals[key] for each in sums) / count if count else None
        for key, count in counts.items()
    }


def success_in(info: Any) -> int:
    """A flag that is not one truth value says nothing: the user did not ask for it to be read."""
    flag = info.get(SUCCESS_KEY) if isinstance(info, Mapping) else None
    if not isinstance(flag, int | float | np.generic) and getattr(flag, "size", None) != 1:
        return UNTOLD
    return SUCCEEDED if flag else FAILED


def one_of_many(info: Mapping[str, Any], index: int, keys: Sequence[str], is_final: bool) -> Any:
    """One environment's part of a vector's `info`. `is_final`: it was reset within the step."""
    source = info.get("final_info", info) if is_final else info
    if not isinstance(source, Mapping):
        return source[index] or {}
    present = [k for k in keys if k in source and (f"_{k}" not in source or source[f"_{k}"][index])]
    return {key: source[key][index] if np.ndim(source[key]) else source[key] for key in present}
