"""Aggregate scores over environments, with stratified bootstrap confidence intervals.

The method is that of Agarwal et al. (2021), "Deep Reinforcement Learning at the Edge of the
Statistical Precipice", and of their library rliable. Unlike there, environments may have different
numbers of runs. Each environment has the same weight.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
ScoresByEnv = Sequence[Floats]
"""An array for each environment, of shape (runs,) or, in the bootstrap, (resamples, runs)."""

CONFIDENCE = 0.95
_RESAMPLES = 10_000
_MAX_VALUES_PER_BATCH = 1_000_000


class Estimate(NamedTuple):
    """A statistic, with the bounds of its confidence interval if it has one."""

    value: float
    low: float | None
    high: float | None


def mean(scores: ScoresByEnv) -> Floats:
    """Return the mean of the environments' mean scores."""
    return np.mean([runs.mean(axis=-1) for runs in scores], axis=0)  # type: ignore[no-any-return]


def median(scores: ScoresByEnv) -> Floats:
    """Return the median of the environments' mean scores."""
    return np.median([runs.mean(axis=-1) for runs in scores], axis=0)


def iqm(scores: ScoresByEnv) -> Floats:
    """Return the interquartile mean: the mean of all runs but the lowest and the highest quarter.

    With N runs in all and M environments, each of an environment's n runs has the weight N / (M n),
    which is 1 if all have as many runs. A weight of N // 4 is trimmed from each end of the sorted
    runs, so a run on the boundary may count in part.
    """
    values = np.concatenate(scores, axis=-1)
    total = values.shape[-1]
    counts = [runs.shape[-1] for runs in scores]
    weights = np.repeat(total / len(counts) / np.array(counts), counts)
    order = values.argsort(axis=-1)
    trimmed = total // 4
    cumulative_weights = weights[order].cumsum(axis=-1).clip(trimmed, total - trimmed)
    kept_weights = np.diff(cumulative_weights, axis=-1, prepend=trimmed)
    weighted = np.take_along_axis(values, order, axis=-1) * kept_weights
    return weighted.sum(axis=-1) / (total - 2 * trimmed)  # type: ignore[no-any-return]


def probability_of_improvement(x: ScoresByEnv, y: ScoresByEnv) -> Floats:
    """Return P(X > Y) + P(X = Y) / 2 for a run of each, averaged over the environments.

    On one environment this equals (1 + the mean of sign(X - Y) over all pairs of runs) / 2.
    """
    probabilities = []
    for x_runs, y_runs in zip(x, y, strict=True):
        differences = x_runs[..., :, None] - y_runs[..., None, :]
        probabilities.append((np.sign(differences).mean(axis=(-2, -1)) + 1) / 2)
    return np.mean(probabilities, axis=0)  # type: ignore[no-any-return]


def estimate(statistic: Callable[..., Floats], *groups: ScoresByEnv) -> Estimate:
    """Compute `statistic(*groups)` with a percentile bootstrap interval.

    Runs are resampled with replacement within each environment, from a fixed seed. There is no
    interval if any environment has a single run.
    """
    value = float(statistic(*groups))
    counts = [len(runs) for group in groups for runs in group]
    if min(counts) < 2:
        return Estimate(value, None, None)

    # Resamples are drawn in batches, to bound the memory. Two groups are compared pair by pair.
    values_per_resample = max(sum(counts), max(counts) ** len(groups))
    batch_size = min(_RESAMPLES, max(1, _MAX_VALUES_PER_BATCH // values_per_resample))
    rng = np.random.default_rng(0)

    def resample(group: ScoresByEnv) -> ScoresByEnv:
        return [rng.choice(runs, (batch_size, len(runs))) for runs in group]

    batches = [statistic(*map(resample, groups)) for _ in range(math.ceil(_RESAMPLES / batch_size))]
    low, high = np.quantile(np.concatenate(batches), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(value, float(low), float(high))
