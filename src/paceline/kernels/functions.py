"""`exp`, `log` and the activation functions, for all the lanes of a `Row` at once (see `simd`).

The C library's versions take one number at a time, so these are polynomial approximations.
"""

import math

from paceline.kernels.jit import helper
from paceline.kernels.simd import Row, Rows, floor_and_power_of_two, split_exponent, where

TANH, RELU, SILU, ELU, GELU = range(5)
ACTIVATIONS = {"tanh": TANH, "relu": RELU, "silu": SILU, "elu": ELU, "gelu": GELU}

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)

_LOG_2 = math.log(2)
_ROOT_2 = math.sqrt(2)


@helper
def clamp(x: Row, low: float, high: float) -> Row:
    """Limit `x` to the range from `low` to `high`. A NaN stays NaN."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


@helper
def exp(x: Row) -> Row:
    """Compute exp(x) = 2ⁿ exp(r), with n = round(x / log 2) and the remainder r = x - n log 2.

    Since |r| ≤ log(2) / 2, the Taylor series of exp(r) up to r⁷ is enough. The result is 0 for
    x < -60, because such small values would become slow denormal numbers a few products later.
    """
    clamped = clamp(x, -60.0, 88.0)
    without_nan = where(x == x, clamped, 0.0)  # A NaN still reaches the result, through r.
    # float32 stores the exponent n as n + 127. Adding a further 0.5 makes the floor round.
    biased_exponent, power = floor_and_power_of_two(without_nan * (1 / _LOG_2) + 127.5)
    r = clamped - (biased_exponent - 127.0) * _LOG_2
    series = (((r * (1 / 5040) + 1 / 720) * r + 1 / 120) * r + 1 / 24) * r + 1 / 6
    return where(x < -60.0, 0.0, (((series * r + 0.5) * r + 1.0) * r + 1.0) * power)


@helper
def log(x: Row) -> Row:
    """Compute log(x) = n log 2 + log m for a positive x = m 2ⁿ, with m between 1/√2 and √2.

    With s = (m - 1) / (m + 1), log m = 2 artanh(s) = 2 (s + s³/3 + s⁵/5 + ...), summed up to s⁹.
    """
    mantissa, exponent = split_exponent(x)
    exponent = where(mantissa > _ROOT_2, exponent + 1.0, exponent)
    mantissa = where(mantissa > _ROOT_2, mantissa * 0.5, mantissa)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    u = s * s
    return exponent * _LOG_2 + s * ((((u * (2 / 9) + 2 / 7) * u + 2 / 5) * u + 2 / 3) * u + 2.0)


@helper
def _tanh(x: Row) -> Row:
    """Approximate tanh by a minimax rational function on [-9, 9], to within 4e-7 in float32."""
    x = clamp(x, -9.0, 9.0)
    u = x * x
    numerator = (((u * 1.3419828e-8 + 2.0661268e-5) * u + 3.4989964e-3) * u + 0.1338398) * u + 1.0
    denominator = (((u * 7.804732e-7 + 3.2910387e-4) * u + 2.5890207e-2) * u + 0.467173) * u + 1.0
    return x * numerator / denominator


@helper
def tanh_and_slope(x: Row) -> tuple[Row, Row]:
    """Compute tanh(x) and 1 - tanh²(x), which is accurate even where it is tiny.

    With e = exp(-2 |x|), they are ±(1 - e) / (1 + e) and 4 e / (1 + e)².
    """
    e = exp(where(x < 0.0, 2.0, -2.0) * x)
    reciprocal = 1.0 / (1.0 + e)
    return where(x < 0.0, e - 1.0, 1.0 - e) * reciprocal, 4.0 * e * reciprocal * reciprocal


@helper
def _normal_cdf_and_density(x: Row) -> tuple[Row, Row]:
    """Compute the standard normal distribution's Φ(x), to within 1e-7, and its density φ(x).

    The tail beyond |x| is φ(x) times a polynomial in t = 1 / (1 + p |x|). This is formula 26.2.17
    of Abramowitz and Stegun (1964), "Handbook of mathematical functions".
    """
    density = exp(-0.5 * x * x - HALF_LOG_TWO_PI)
    t = 1.0 / (1.0 + where(x < 0.0, -0.2316419, 0.2316419) * x)
    series = (
        ((t * 1.330274429 - 1.821255978) * t + 1.781477937) * t - 0.356563782
    ) * t + 0.31938153
    tail = density * t * series
    return where(x < 0.0, tail, 1.0 - tail), density


@helper
def activate(activation: int, values: Rows, slopes: Rows, count: int) -> None:
    """Replace each x in `count` rows of `values` by y = f(x), and write f'(x) to `slopes`.

        TANH    y = tanh(x)      f'(x) = 1 - y²
        RELU    y = max(x, 0)    f'(x) = 1 if x > 0, and otherwise 0
        SILU    y = x σ(x)       f'(x) = σ(x) + x σ(x) (1 - σ(x)) = y + σ(x) (1 - y)
        ELU     y = x if x > 0, and otherwise exp(x) - 1, where f'(x) = exp(x)
        GELU    y = x Φ(x)       f'(x) = Φ(x) + x φ(x)

    The sigmoid is computed as σ(x) = (1 + tanh(x / 2)) / 2. For SiLU, see Elfwing et al. (2018),
    "Sigmoid-weighted linear units for neural network function approximation in reinforcement
    learning". For ELU, see Clevert et al. (2016), "Fast and accurate deep network learning by
    exponential linear units", and for GELU, Hendrycks and Gimpel (2016), "Gaussian error linear
    units".
    """
    if activation == TANH:
        for row in range(count):
            y = _tanh(values[row])
            slope = 1.0 - y * y
            values[row], slopes[row] = y, slope
    elif activation == RELU:
        for row in range(count):
            x = values[row]
            y = where(x < 0.0, 0.0, x)
            slope = where(x > 0.0, 1.0, 0.0)
            values[row], slopes[row] = y, slope
    elif activation == ELU:
        for row in range(count):
            x = values[row]
            slope = exp(where(x > 0.0, 0.0, x))
            values[row], slopes[row] = where(x > 0.0, x, slope - 1.0), slope
    elif activation == GELU:
        for row in range(count):
            x = values[row]
            cdf, density = _normal_cdf_and_density(x)
            values[row], slopes[row] = x * cdf, cdf + x * density
    else:
        for row in range(count):
            x = values[row]
            # Far below 0, x would magnify the small error of `_tanh`, so σ(x) is set to 0 there.
            sigmoid = where(x < -18.0, 0.0, 0.5 + 0.5 * _tanh(0.5 * x))
            y = x * sigmoid
            slope = y + sigmoid * (1.0 - y)
            values[row], slopes[row] = y, slope
