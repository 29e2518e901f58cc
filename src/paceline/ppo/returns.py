"""Sums along time: advantages, and running returns. Arrays are [T, N], and time runs down."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.envs.transitions import RUNNING
from paceline.ppo.jit import kernel

Doubles = NDArray[np.float64]


@kernel("void(f8[:, ::1], f8[:, ::1], f8[::1])")
def scan(terms: Any, keeps: Any, carry: Any) -> None:
    """In place: terms[t] += carry, and then carry = terms[t] * keeps[t]."""
    for t in range(terms.shape[0]):
        for env in range(terms.shape[1]):
            terms[t, env] += carry[env]
            carry[env] = terms[t, env] * keeps[t, env]


def running_sums(
    terms: NDArray[Any], outcomes: NDArray[np.uint8], gamma: float, carry: Doubles
) -> Doubles:
    """Each step's discounted sum of `terms` since its episode began.

    `carry` [N] holds what the episodes in flight bring along, and is updated for the next call.
    """
    sums = np.array(terms, np.float64, order="C")
    scan(sums, np.where(outcomes == RUNNING, float(gamma), 0.0), carry)
    return sums


def advantages(
    rewards: Doubles,
    values: NDArray[Any],
    next_values: NDArray[Any],
    outcomes: NDArray[np.uint8],
    gamma: float,
    gae_lambda: float,
) -> Doubles:
    """Generalised advantage estimates.

    `next_values` is the value of the state that each step led to: 0 after a termination, and that
    of the episode's true last observation after a time limit.
    """
    backwards: Doubles = (rewards + gamma * next_values - values)[::-1].copy()
    # Going back from step t, its estimate counts only if step t - 1 left the episode running.
    keeps = np.where(np.roll(outcomes, 1, axis=0)[::-1] == RUNNING, gamma * gae_lambda, 0.0)
    scan(backwards, np.ascontiguousarray(keeps), np.zeros(rewards.shape[1]))
    return backwards[::-1]
