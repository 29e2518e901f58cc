"""A 95% interval for the ratio of paired times."""

import math
import statistics
from collections.abc import Sequence

# Two commands differ by about this much for reasons that no repetition averages out, such as where
# their memory happens to lie (Mytkowicz et al., 2009).
_BIAS = 0.01
_TRIMMED_FROM, _TRIMMED_ONE_IN = 7, 5


def ratio_interval(a: Sequence[float], b: Sequence[float]) -> tuple[float, float, float]:
    """The ratio of b over a, and its low and high ends, from two or more pairs.

    This is Tukey and McLaughlin's interval for the trimmed mean of the logarithms, so that one cold
    start or one hiccup neither hides a difference nor makes one.
    """
    logs = sorted(math.log(second / first) for first, second in zip(a, b, strict=True))
    cut = len(logs) // _TRIMMED_ONE_IN if len(logs) >= _TRIMMED_FROM else 0
    kept = logs[cut : len(logs) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    squares = statistics.variance(winsorized) * (len(logs) - 1)
    error = math.sqrt(squares / len(kept) / (len(kept) - 1))
    middle, margin = statistics.fmean(kept), t_95(len(kept) - 1) * error + _BIAS
    return math.exp(middle), math.exp(middle - margin), math.exp(min(middle + margin, 700))


def t_95(degrees: int) -> float:
    """The t within which Student's distribution holds 95%."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _mass_within(angle, degrees) < 0.95 else (low, angle)
    return math.sqrt(degrees) * math.tan(low)


def _mass_within(angle: float, degrees: int) -> float:
    """Of t = sqrt(degrees) * tan(angle). Abramowitz and Stegun, 26.7.3 and 26.7.4."""
    is_odd, total = degrees % 2, 0.0
    term = math.cos(angle) if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    series = math.sin(angle) * total
    return 2 / math.pi * (angle + series) if is_odd else series
