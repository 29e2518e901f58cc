"""float32 `exp` and `log` without calls to the C library, so that loops over them vectorise."""

import math

from numpy import float32, int32

from paceline.ppo.fused.activations import HALF, ONE, ZERO, clamp
from paceline.ppo.jit import helper

# Below e^-60, `exp` gives 0: such values would turn into slow denormals a few products later.
_FLOOR, _CEILING = float32(-60), float32(88)
_LOG_2, _LOG2_E, _ROOT_2 = map(float32, (math.log(2), 1 / math.log(2), math.sqrt(2)))
_E2, _E3, _E4, _E5, _E6, _E7 = (float32(1 / math.factorial(n)) for n in range(2, 8))
_L1, _L3, _L5, _L7, _L9 = (float32(2 / n) for n in range(1, 10, 2))


@helper
def exp(x: float32) -> float32:
    """Split off a power of two, and sum the Taylor series of the rest."""
    within = clamp(x, _FLOOR, _CEILING)
    # The bias of 127 is the exponent field's own, and makes truncation round to the nearest.
    field = int32((within if within == within else ZERO) * _LOG2_E + float32(127.5))
    r = within - (float32(field) - float32(127)) * _LOG_2
    series = ((((((_E7 * r + _E6) * r + _E5) * r + _E4) * r + _E3) * r + _E2) * r + ONE) * r + ONE
    return ZERO if x < _FLOOR else series * int32(field << 23).view(float32)


@helper
def log(x: float32) -> float32:
    """For a positive finite `x`: split off a power of two, and take 2 artanh((m-1)/(m+1))."""
    bits = float32(x).view(int32)
    power = float32(int32((bits >> 23) - 127))
    mantissa = int32((bits & 0x7FFFFF) | 0x3F800000).view(float32)
    if mantissa > _ROOT_2:
        mantissa, power = mantissa * HALF, power + ONE
    s = (mantissa - ONE) / (mantissa + ONE)
    u = s * s
    return power * _LOG_2 + s * ((((_L9 * u + _L7) * u + _L5) * u + _L3) * u + _L1)
