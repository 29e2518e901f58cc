"""Activation functions and their slopes, in forms that vectorise."""

from numpy import float32

from paceline.ppo.fused.simd import Pointer
from paceline.ppo.jit import helper

TANH, RELU, SILU = range(3)
CODES = {"tanh": TANH, "relu": RELU, "silu": SILU}

# tanh(x) = x P(x²) / Q(x²) on [-9, 9], a minimax fit; within 4e-7 when evaluated in float32.
_LIMIT = float32(9)
_P1, _P2, _P3, _P4 = map(float32, (0.1338398, 3.4989964e-3, 2.0661268e-5, 1.3419828e-8))
_Q1, _Q2, _Q3, _Q4 = map(float32, (0.467173, 2.5890207e-2, 3.2910387e-4, 7.804732e-7))
ZERO, HALF, ONE = map(float32, (0, 0.5, 1))


@helper
def clamp(x: float32, low: float32, high: float32) -> float32:
    """Like `min(max(x, low), high)`, but NaN passes through."""
    x = low if x < low else x
    return high if x > high else x


@helper
def _tanh(x: float32) -> float32:
    x = clamp(x, -_LIMIT, _LIMIT)
    u = x * x
    above = (((_P4 * u + _P3) * u + _P2) * u + _P1) * u + ONE
    below = (((_Q4 * u + _Q3) * u + _Q2) * u + _Q1) * u + ONE
    return x * above / below


@helper
def activate(code: int, values: Pointer, slopes: Pointer, count: int) -> None:
    """Apply the activation to `values` in place, and write its derivative to `slopes`."""
    if code == TANH:
        for i in range(count):
            y = _tanh(values[i])
            values[i] = y
            slopes[i] = ONE - y * y
    elif code == RELU:
        for i in range(count):
            x = values[i]
            values[i] = ZERO if x < ZERO else x
            slopes[i] = ONE if x > ZERO else ZERO
    else:
        for i in range(count):
            x = values[i]
            sigmoid = ZERO if x < -_LIMIT - _LIMIT else HALF + HALF * _tanh(HALF * x)
            y = x * sigmoid
            values[i] = y
            slopes[i] = y + sigmoid * (ONE - y)
