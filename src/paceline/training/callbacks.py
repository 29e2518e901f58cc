"""The user's callbacks, which `learn` calls after each iteration."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from paceline.base.errors import InputError, short_repr
from paceline.training.algorithm import Metrics

_Agent = TypeVar("_Agent")
Callback = Callable[[_Agent, dict[str, Any]], object]
"""Called with the agent and an iteration's metrics."""
OnIteration = Callable[[Metrics], bool]
"""It may add to an iteration's metrics, and returns False to stop training."""


def combine_callbacks(agent: object, callback: object) -> OnIteration:
    """Check the argument `callback`, and return one function that calls all that it holds."""
    callbacks: list[Any] = []
    if callback is not None:
        callbacks = list(callback) if isinstance(callback, list | tuple) else [callback]
    not_callable = [each for each in callbacks if not callable(each)]
    if not_callable:
        raise InputError(
            f"callback={short_repr(not_callable[0])} must be a function f(agent, metrics), "
            "or a list of them."
        )

    def on_iteration(metrics: Metrics) -> bool:
        answers = [each(agent, metrics) for each in callbacks]
        return not any(answer is False or answer is np.False_ for answer in answers)

    return on_iteration
