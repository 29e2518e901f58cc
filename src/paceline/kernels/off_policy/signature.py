"""The signature that every algorithm's update kernel has, so that one learner can call them all."""

from collections.abc import Callable
from typing import Any

from numba import types

from paceline.kernels.jit import Kernel, kernel
from paceline.kernels.off_policy.network import NETWORK, ROUTINES
from paceline.kernels.off_policy.replay import REPLAY

LEARNING_RATE, FIRST_OWN_HYPERPARAMETER = range(2)
"""Indices of the hyperparameters."""
WEIGHT_CHECK, FIRST_OWN_LOSS = range(2)
"""Indices of the losses. The first sums what `network.step` returns."""
LOSS_COLUMNS = 16
"""It is large enough to keep the two parts' losses in different cache lines."""


def update_kernel(n_networks: int) -> Callable[[Callable[..., Any]], Kernel]:
    """Mark `train(networks, replay, work, hyperparameters, losses, key, signals, thread, paired)`.

    It runs the updates that `team.next_update` gives it, and returns the sum of `losses`.

        networks         a tuple of `Network`, with the actor first
        work             see `critics.Work`
        hyperparameters  float64
        losses           float64 [2, LOSS_COLUMNS]: each part adds to its own row
        key              the key of the run's random numbers
    """
    signature = types.float64(
        types.UniTuple(NETWORK, n_networks),
        REPLAY,
        types.float32[:, :, :, ::1],
        types.float64[::1],
        types.float64[:, ::1],
        types.int64,
        types.int64[::1],
        types.int64,
        types.boolean,
    )
    return kernel(signature, nogil=True, routines=ROUTINES)
