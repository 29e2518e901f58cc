"""The value of the state that each step led to, which depends on how its episode ended."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.envs.spaces.observations import FlatObservation
from paceline.envs.stepping.transitions import RUNNING, Transitions

FinalValues = Callable[[FlatObservation, list[int], list[int]], NDArray[Any]]
"""Gives the values of final observations. It also gets the row and the environment of each."""


def next_values(
    values: NDArray[Any], transitions: Transitions, final_values: FinalValues
) -> NDArray[np.float64]:
    """Return V(s[t + 1]) as [T, N], from the [T + 1, N] `values` of the stored observations.

    It is 0 after a termination or a lost life. After a time limit, the next stored observation
    begins a new episode, so the value is that of the old episode's final observation. See Pardo et
    al. (2018), "Time limits in reinforcement learning".
    """
    result = np.where(transitions.outcomes == RUNNING, values[1:], 0).astype(np.float64)
    if finals := transitions.final_observations:
        rows = [final.row for final in finals]
        envs = [final.env for final in finals]
        observed = FlatObservation(
            np.array([final.observation.vectors for final in finals]),
            np.array([final.observation.pixels for final in finals]),
        )
        result[rows, envs] = final_values(observed, rows, envs)
    return result
