"""Arrays that are aligned and padded as the kernels need them."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_BYTES_PER_FLOAT = 4
_FLOATS_PER_CACHE_LINE = 16


def aligned_zeros(*shape: int) -> Floats:
    """Return zeros that start on a cache line, so that no vector load straddles two lines."""
    size = math.prod(shape)
    padded = np.zeros(size + _FLOATS_PER_CACHE_LINE, np.float32)
    address_in_floats = padded.ctypes.data // _BYTES_PER_FLOAT
    start = round_up(address_in_floats, _FLOATS_PER_CACHE_LINE) - address_in_floats
    return padded[start : start + size].reshape(shape)


def round_up(number: int, multiple: int) -> int:
    return (number + multiple - 1) // multiple * multiple
