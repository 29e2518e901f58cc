"""Random numbers as a function of a key and a counter.

There is no state, so any thread or worker can draw any number, and gets the same one. The function
is SplitMix64, from Steele et al. (2014), "Fast splittable pseudorandom number generators".
"""

import math
from typing import Any

from numpy import float32, int32, int64, uint64

from paceline.kernels.functions import log
from paceline.kernels.jit import helper, kernel
from paceline.kernels.simd import PANEL, Pointer, rows_at, square_root

_GOLDEN_RATIO = uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = uint64(0x94D049BB133111EB)


@helper
def random_integer(key: int, counter: int) -> int:
    """Return 63 random bits, which can also serve as the key of a further stream."""
    z = uint64(key) + (uint64(counter) + uint64(1)) * _GOLDEN_RATIO
    z = (z ^ (z >> uint64(30))) * _FIRST_MULTIPLIER
    z = (z ^ (z >> uint64(27))) * _SECOND_MULTIPLIER
    return int64((z ^ (z >> uint64(31))) >> uint64(1))  # type: ignore[return-value]


@helper
def uniform(key: int, counter: int) -> float32:
    """Return a number that is above 0 and below 1."""
    return (float32(int32(random_integer(key, counter) >> 40)) + float32(0.5)) * float32(2.0**-23)


@helper
def normal(key: int, counter: int) -> float:
    """Return a standard normal number, by the Box-Muller transform of two uniform ones:

    z = sqrt(-2 log u) sin(π (v - 1/2))
    """
    radius = math.sqrt(-2 * math.log(uniform(key, 2 * counter)))
    return radius * math.sin(math.pi * (uniform(key, 2 * counter + 1) - 0.5))


@helper
def fill_normal(row: Pointer, key: int, first_counter: int) -> None:
    """Write `normal(key, first_counter + lane)` to each lane of a row, with vector arithmetic."""
    rows = rows_at(row, 0)
    for lane in range(PANEL):
        row[lane] = uniform(key, 2 * (first_counter + lane))
    radius = square_root(-2.0 * log(rows[0]))
    for lane in range(PANEL):
        row[lane] = uniform(key, 2 * (first_counter + lane) + 1)
    angle = (rows[0] - 0.5) * math.pi
    u = angle * angle  # The sine's Taylor series follows, up to the 11th power.
    series = ((u * (-1 / 39916800) + 1 / 362880) * u - 1 / 5040) * u + 1 / 120
    rows[0] = radius * angle * ((series * u - 1 / 6) * u + 1.0)


@kernel("void(f4[:, :, ::1], i8, i8, i8, i8)")
def fill_action_noise(noise: Any, n_choices: int, key: int, first_env: int, first_row: int) -> None:
    """Fill [T, N, K + D] `noise`: uniform for K choices, and standard normal for D dimensions.

    Each environment has a stream of its own, so a number depends only on the key, the index of its
    environment within the run, its row and its column.
    """
    n_rows, n_envs, size = noise.shape
    for row in range(n_rows):
        counter = (first_row + row) * size
        for env in range(n_envs):
            stream = random_integer(key, first_env + env)
            for column in range(n_choices):
                noise[row, env, column] = uniform(stream, 2 * (counter + column))
            for column in range(n_choices, size):
                noise[row, env, column] = normal(stream, counter + column)
