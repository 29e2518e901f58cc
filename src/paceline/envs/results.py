"""Read what `step` and `reset` return, and say what is wrong when it cannot be read."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from paceline.base.errors import InputError, PacelineError, brief
from paceline.envs.layout import Node
from paceline.envs.writers import MALFORMED, Shape, explain

STEP = ("observation", "reward", "terminated", "truncated", "info")
RESET = ("observation", "info")


class MalformedResultError(InputError):
    """What is wrong with a result. The loop that steps the environment adds where it happened."""


@contextlib.contextmanager
def located(place: Callable[[], str]) -> Iterator[None]:
    """Add the environment and the step to any error from the block."""
    try:
        yield
    except MalformedResultError as error:
        raise InputError(f"{place()}: {error}.") from None
    except Exception as error:
        if problem := _failed_unpacking(error):
            raise InputError(f"{place()}: {problem}.") from None
        if not isinstance(error, PacelineError):
            error.add_note(f"In {place()}")
        raise


def _failed_unpacking(error: Exception) -> str | None:
    """A wrapper such as `TimeLimit` meets a result of the wrong length before paceline does."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module, method = frame.f_globals.get("__name__", ""), frame.f_code.co_name
    in_wrapper = module.startswith(
        ("gymnasium.wrappers", "gymnasium.core", "gymnasium.vector", "paceline")
    )
    if not (in_wrapper and isinstance(error, ValueError | TypeError) and "unpack" in str(error)):
        return None
    method, fields = ("reset", RESET) if "reset" in method else ("step", STEP)
    return (
        f"{method} must return {len(fields)} values: {', '.join(fields)}. A wrapper found {error}"
    )


def as_reward(reward: Any) -> float:
    """A reward may be an int, a NumPy scalar, an array of one number, or None for 0."""
    if reward is None:
        return 0.0
    if isinstance(reward, str):
        raise TypeError("a reward cannot be text")
    return float(reward if isinstance(reward, int | np.generic) else np.asarray(reward).item())


def where(name: str, index: int | None, step: int) -> str:
    """The start of an error message. `step` counts that environment's steps; 0 is its start."""
    environment = name if index is None else f"{name} (environment {index})"
    return f"{environment}, step {step:,}" if step else f"{environment}, first reset"


def wrong_count(result: Any, fields: tuple[str, ...]) -> str | None:
    if isinstance(result, tuple | list) and len(result) == len(fields):
        return None
    method = "step" if "reward" in fields else "reset"
    got = f"{len(result)} values" if isinstance(result, tuple) else brief(result)
    return f"{method} returned {got}, but {len(fields)} values were expected: {', '.join(fields)}"


def malformed(
    result: Any, fields: tuple[str, ...], node: Node, cause: Exception, batch: Shape = ()
) -> MalformedResultError:
    """The error for a result with those `fields`, whose reading raised `cause`."""
    problem = wrong_count(result, fields)
    if problem is None and not isinstance(cause, MalformedResultError):
        problems = (_explain_field(*each, node, batch) for each in zip(fields, result, strict=True))
        problem = next(filter(None, problems), None)
    return MalformedResultError(problem or cause)


def _explain_field(field: str, value: Any, node: Node, batch: Shape) -> str | None:
    if field == "observation":
        return explain(node, value, field, batch)
    if field == "info":
        return None if isinstance(value, Mapping) else f"info is {brief(value)}, but must be a dict"
    if batch:
        fits = getattr(value, "shape", None) == batch
        return None if fits else f"{field} is {brief(value)}, but must have shape {batch}"
    try:
        (as_reward if field == "reward" else bool)(value)
    except MALFORMED:
        return f"{field} is {brief(value)}, but one value was expected"
    return None
