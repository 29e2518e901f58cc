"""`exp`, `log` and the activations, on rows. The C library's take one number at a time."""

import math

from paceline.ppo.fused.simd import Row, Rows, power_of_two_below, split_exponent, where
from paceline.ppo.jit import helper

TANH, RELU, SILU = range(3)
ACTIVATIONS = {"tanh": TANH, "relu": RELU, "silu": SILU}

_LOG_2, _ROOT_2 = math.log(2), math.sqrt(2)


@helper
def clamp(x: Row, low: float, high: float) -> Row:
    """NaN passes through."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


@helper
def exp(x: Row) -> Row:
    """Split off a power of two, and sum the Taylor series of the rest.

    Below e^-60 this gives 0, since such values turn into slow denormals a few products later.
    """
    within = clamp(x, -60.0, 88.0)
    field, power = power_of_two_below(where(x == x, within, 0.0) * (1 / _LOG_2) + 127.5)
    r = within - (field - 127.0) * _LOG_2
    series = (((r * (1 / 5040) + 1 / 720) * r + 1 / 120) * r + 1 / 24) * r + 1 / 6
    return where(x < -60.0, 0.0, (((series * r + 0.5) * r + 1.0) * r + 1.0) * power)


@helper
def log(x: Row) -> Row:
    """For positive lanes: split off a power of two, and sum the series of 2 artanh((m-1)/(m+1))."""
    mantissa, exponent = split_exponent(x)
    exponent = where(mantissa > _ROOT_2, exponent + 1.0, exponent)
    mantissa = where(mantissa > _ROOT_2, mantissa * 0.5, mantissa)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    u = s * s
    return exponent * _LOG_2 + s * ((((u * (2 / 9) + 2 / 7) * u + 2 / 5) * u + 2 / 3) * u + 2.0)


@helper
def _tanh(x: Row) -> Row:
    """A minimax rational fit on [-9, 9], within 4e-7 when evaluated in float32."""
    x = clamp(x, -9.0, 9.0)
    u = x * x
    above = (((u * 1.3419828e-8 + 2.0661268e-5) * u + 3.4989964e-3) * u + 0.1338398) * u + 1.0
    below = (((u * 7.804732e-7 + 3.2910387e-4) * u + 2.5890207e-2) * u + 0.467173) * u + 1.0
    return x * above / below


@helper
def activate(code: int, values: Rows, slopes: Rows, count: int) -> None:
    """Apply the activation to `count` rows in place, and write its derivative to `slopes`."""
    if code == TANH:
        for row in range(count):
            y = _tanh(values[row])
            values[row], slopes[row] = y, 1.0 - y * y
    elif code == RELU:
        for row in range(count):
            x = values[row]
            values[row], slopes[row] = where(x < 0.0, 0.0, x), where(x > 0.0, 1.0, 0.0)
    else:
        for row in range(count):
            x = values[row]
            sigmoid = where(x < -18.0, 0.0, 0.5 + 0.5 * _tanh(0.5 * x))
            y = x * sigmoid
            values[row], slopes[row] = y, y + sigmoid * (1.0 - y)
