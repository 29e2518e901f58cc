"""Read what `step` and `reset` return, and say what is wrong when it cannot be read.

The loops that step environments do not validate results. They try to store each one, and call
`malformed_result` only when that fails, so a correct environment pays nothing for the diagnosis.
"""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from paceline.base.errors import InputError, PacelineError, short_repr
from paceline.envs.errors import CONVERSION_ERRORS, MalformedResultError
from paceline.envs.spaces.layout import Node
from paceline.envs.spaces.writers import Shape, explain_mismatch

STEP_FIELDS = ("observation", "reward", "terminated", "truncated", "info")
RESET_FIELDS = ("observation", "info")

_WRAPPER_MODULES = ("gymnasium.wrappers", "gymnasium.core", "gymnasium.vector", "paceline")


def as_reward(reward: Any) -> float:
    """Convert a reward to a float. It may be a number, an array of one number, or None for 0."""
    if reward is None:
        return 0.0
    if isinstance(reward, str):
        raise TypeError("a reward cannot be text")
    return float(reward if isinstance(reward, int | np.generic) else np.asarray(reward).item())


def describe_location(label: str, env_index: int | None, step: int) -> str:
    """Name an environment and one of its steps, as the start of an error message.

    `step` counts that environment's own steps from 1. Step 0 is its first reset.
    """
    environment = label if env_index is None else f"{label} (environment {env_index})"
    return f"{environment}, step {step:,}" if step else f"{environment}, first reset"


@contextlib.contextmanager
def add_location_to_errors(location: Callable[[], str]) -> Iterator[None]:
    """Name the environment and the step in any error from the block.

    `location` is called only after an error. An exception from the user's own code keeps its type
    and its traceback, and gets the location as a note.
    """
    try:
        yield
    except MalformedResultError as error:
        raise InputError(f"{location()}: {error}.") from None
    except Exception as error:
        if problem := _explain_failed_unpacking(error):
            raise InputError(f"{location()}: {problem}.") from None
        if not isinstance(error, PacelineError):
            error.add_note(f"In {location()}")
        raise


def _explain_failed_unpacking(error: Exception) -> str | None:
    """Explain an error that a wrapper raised while it unpacked a result, or return None.

    A wrapper such as `TimeLimit` sees a result of the wrong length before paceline's loop does.
    """
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_in_wrapper = frame.f_globals.get("__name__", "").startswith(_WRAPPER_MODULES)
    is_unpacking = isinstance(error, ValueError | TypeError) and "unpack" in str(error)
    if not (is_in_wrapper and is_unpacking):
        return None
    method = "reset" if "reset" in frame.f_code.co_name else "step"
    fields = RESET_FIELDS if method == "reset" else STEP_FIELDS
    return (
        f"{method} must return {len(fields)} values: {', '.join(fields)}. A wrapper found {error}"
    )


def explain_wrong_length(result: Any, fields: tuple[str, ...]) -> str | None:
    """Say that `result` does not have one value for each of `fields`. Return None if it does."""
    if isinstance(result, tuple | list) and len(result) == len(fields):
        return None
    method = "step" if "reward" in fields else "reset"
    got = f"{len(result)} values" if isinstance(result, tuple) else short_repr(result)
    return f"{method} returned {got}, but {len(fields)} values were expected: {', '.join(fields)}"


def malformed_result(
    result: Any,
    fields: tuple[str, ...],
    observation_space: Node,
    cause: Exception,
    batch_shape: Shape = (),
) -> MalformedResultError:
    """Make the error for a `result` that should hold `fields`, and whose reading raised `cause`.

    `batch_shape` is (n_envs,) for the result of a vector environment.
    """
    if problem := explain_wrong_length(result, fields):
        return MalformedResultError(problem)
    if not isinstance(cause, MalformedResultError):
        for field, value in zip(fields, result, strict=True):
            if problem := _explain_field(field, value, observation_space, batch_shape):
                return MalformedResultError(problem)
    return MalformedResultError(cause)


def _explain_field(
    field: str, value: Any, observation_space: Node, batch_shape: Shape
) -> str | None:
    """Say what is wrong with one value of a result. Return None if nothing is."""
    if field == "observation":
        return explain_mismatch(observation_space, value, field, batch_shape)
    if field == "info":
        # A vector's is checked as it is read.
        fits = isinstance(value, Mapping) or bool(batch_shape)
        return None if fits else f"info is {short_repr(value)}, but must be a dict"
    if batch_shape:
        fits = getattr(value, "shape", None) == batch_shape
        return (
            None if fits else f"{field} is {short_repr(value)}, but must have shape {batch_shape}"
        )
    convert = as_reward if field == "reward" else bool
    try:
        convert(value)
    except CONVERSION_ERRORS:
        problem = f"{field} is {short_repr(value)}, but one value was expected"
        if field == "reward" and isinstance(value, np.ndarray | list | tuple | Mapping):
            problem += (
                ". Combine its parts with a wrapper, as in --wrappers "
                "'mo_gymnasium.wrappers:LinearReward: {weight: [1, 0.5]}'"
            )
        return problem
    return None
