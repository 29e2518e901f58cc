"""A 95% confidence interval for the ratio of paired times."""

import math
import statistics
from collections.abc import Sequence

# Two commands differ by about this much for reasons that no repetition averages out, such as where
# their memory happens to lie (Mytkowicz et al., 2009).
_BIAS = 0.01
_MIN_PAIRS_FOR_TRIMMING = 7
_MAX_EXPONENT = 700
"""`math.exp` overflows a little above this."""


def ratio_interval(a: Sequence[float], b: Sequence[float]) -> tuple[float, float, float]:
    """Return the ratio of b to a, and the low and high ends of its interval, from 2 or more pairs.

    This is Tukey and McLaughlin's interval for a trimmed mean, applied to the logarithms of the
    pairs' ratios. The highest and the lowest fifth are trimmed, so that one cold start or one
    disturbance neither hides a difference nor makes one.
    """
    logs = sorted(math.log(b_s / a_s) for a_s, b_s in zip(a, b, strict=True))
    trimmed = len(logs) // 5 if len(logs) >= _MIN_PAIRS_FOR_TRIMMING else 0
    kept = logs[trimmed : len(logs) - trimmed]
    winsorized = [kept[0]] * trimmed + kept + [kept[-1]] * trimmed
    sum_of_squares = statistics.variance(winsorized) * (len(logs) - 1)
    standard_error = math.sqrt(sum_of_squares / len(kept) / (len(kept) - 1))
    mean = statistics.fmean(kept)
    margin = students_t_95(len(kept) - 1) * standard_error + _BIAS
    return math.exp(mean), math.exp(mean - margin), math.exp(min(mean + margin, _MAX_EXPONENT))


def students_t_95(degrees_of_freedom: int) -> float:
    """Return the t for which P(|T| < t) = 0.95 under Student's distribution, by bisection."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        if _probability_within(angle, degrees_of_freedom) < 0.95:
            low = angle
        else:
            high = angle
    return math.sqrt(degrees_of_freedom) * math.tan(low)


def _probability_within(angle: float, degrees_of_freedom: int) -> float:
    """Return P(|T| < t) for t = sqrt(degrees_of_freedom) * tan(angle).

    This is a finite series in the powers of cos(angle): Abramowitz and Stegun, 26.7.3 and 26.7.4.
    """
    is_odd = degrees_of_freedom % 2 == 1
    first_power = 1 if is_odd else 0
    term = math.cos(angle) if is_odd else 1.0
    total = 0.0
    for power in range(first_power, degrees_of_freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    series = math.sin(angle) * total
    return 2 / math.pi * (angle + series) if is_odd else series
