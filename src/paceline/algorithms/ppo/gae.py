"""Generalised advantage estimation (GAE)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.kernels.scan import Doubles, scan


def advantages(
    rewards: Doubles,
    values: NDArray[Any],
    next_values: NDArray[Any],
    ends: NDArray[np.bool_],
    gamma: float,
    gae_lambda: float,
) -> Doubles:
    """Return each step's advantage. All arrays are [T, N], for T steps of N environments.

        δ[t] = rewards[t] + γ next_values[t] - values[t]
        A[t] = δ[t]                  if ends[t], or if t is the last step
        A[t] = δ[t] + γ λ A[t + 1]   otherwise

    `next_values` is 0 after a termination, so `ends` only stops the sum, and a step that met a time
    limit still bootstraps. See equation 16 of Schulman et al. (2016), "High-dimensional continuous
    control using generalized advantage estimation".
    """
    reversed_deltas: Doubles = (rewards + gamma * next_values - values)[::-1].copy()
    # Going backwards, A[t] is carried on to step t - 1, unless that step was an end.
    follows_an_end = np.roll(ends, 1, axis=0)
    decays = np.where(follows_an_end[::-1], 0.0, float(gamma) * float(gae_lambda))
    scan(reversed_deltas, np.ascontiguousarray(decays), np.zeros(rewards.shape[1]))
    return reversed_deltas[::-1]
