"""Running sums along time. Arrays have the shape [T, N], for T steps of N environments."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.kernels.jit import kernel

Doubles = NDArray[np.float64]


@kernel("void(f8[:, ::1], f8[:, ::1], f8[::1])")
def scan(terms: Any, decays: Any, carry: Any) -> None:
    """For each t in turn, and in place: terms[t] += carry, then carry = terms[t] * decays[t]."""
    for t in range(terms.shape[0]):
        for env in range(terms.shape[1]):
            terms[t, env] += carry[env]
            carry[env] = terms[t, env] * decays[t, env]


def running_sums(
    terms: NDArray[Any], ends: NDArray[np.bool_], gamma: float, carry: Doubles
) -> Doubles:
    """Return sums[t] = terms[t] + gamma * sums[t - 1], starting again after each step in `ends`.

    `carry`, of shape [N], takes the place of gamma * sums[-1]. It is updated for the next call.
    """
    sums = np.array(terms, np.float64, order="C")
    scan(sums, np.where(ends, 0.0, float(gamma)), carry)
    return sums
