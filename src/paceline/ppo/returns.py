"""Sums along time: advantages, and running returns. Arrays are [T, N], and time runs down."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.envs.observations import Observed
from paceline.envs.transitions import RUNNING, Transitions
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
    terms: NDArray[Any], ends: NDArray[np.bool_], gamma: float, carry: Doubles
) -> Doubles:
    """Each step's discounted sum of `terms` since the last of `ends`.

    `carry` [N] holds what the episodes in flight bring along, and is updated for the next call.
    """
    sums = np.array(terms, np.float64, order="C")
    scan(sums, np.where(ends, 0.0, float(gamma)), carry)
    return sums


def next_values(
    values: NDArray[Any],
    transitions: Transitions,
    final_values: Callable[[Observed, list[int], list[int]], NDArray[Any]],
) -> Doubles:
    """The value of the state that each step led to, from the [T + 1, N] `values`.

    That is 0 after a termination or a lost life. After a time limit it is the value of the
    episode's true last observation, which `final_values(observed, rows, envs)` gives.
    """
    following = np.where(transitions.outcomes == RUNNING, values[1:], 0).astype(np.float64)
    if transitions.cut_off:
        rows, envs, finals = map(list, zip(*transitions.cut_off, strict=True))
        observed = Observed._make(map(np.array, zip(*finals, strict=True)))
        following[rows, envs] = final_values(observed, rows, envs)
    return following


def advantages(
    rewards: Doubles,
    values: NDArray[Any],
    next_values: NDArray[Any],
    ends: NDArray[np.bool_],
    gamma: float,
    gae_lambda: float,
) -> Doubles:
    """Generalised advantage estimates, none of which looks past a step in `ends`."""
    backwards: Doubles = (rewards + gamma * next_values - values)[::-1].copy()
    # Going back from step t, its estimate counts only if step t - 1 was no end.
    keeps = np.where(np.roll(ends, 1, axis=0)[::-1], 0.0, float(gamma) * float(gae_lambda))
    scan(backwards, np.ascontiguousarray(keeps), np.zeros(rewards.shape[1]))
    return backwards[::-1]
