"""Arrays for the kernels."""

import math

import numpy as np

from paceline.ppo.network import Floats

_CACHE_LINE = 16  # Floats.


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE, np.float32)
    start = -(spare.ctypes.data // 4) % _CACHE_LINE
    return spare[start : start + size].reshape(shape)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
