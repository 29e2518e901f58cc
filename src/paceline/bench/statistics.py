"""Aggregates over environments, with stratified bootstrap intervals (Agarwal et al., 2021).

Scores are a list with an array for each environment, whose last axis is its runs. Environments may
have different numbers of runs, and each weighs the same.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Scores = Sequence[Floats]
RESAMPLES, CONFIDENCE = 10_000, 0.95
_VALUES_AT_ONCE = 1_000_000


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None


def mean(scores: Scores) -> Floats:
    return np.mean([each.mean(axis=-1) for each in scores], axis=0)  # type: ignore[no-any-return]


def median(scores: Scores) -> Floats:
    """Of the environments' means."""
    return np.median([each.mean(axis=-1) for each in scores], axis=0)


def iqm(scores: Scores) -> Floats:
    """The mean of all runs without the lowest and the highest quarter, rounded down."""
    values = np.concatenate(scores, axis=-1)
    total = values.shape[-1]
    counts = [each.shape[-1] for each in scores]
    weights = np.repeat(total / len(counts) / np.array(counts), counts)  # 1, if counts are equal.
    order = values.argsort(axis=-1)
    cut = total // 4
    kept = np.diff(weights[order].cumsum(axis=-1).clip(cut, total - cut), axis=-1, prepend=cut)
    ordered = np.take_along_axis(values, order, axis=-1)
    return (ordered * kept).sum(axis=-1) / (total - 2 * cut)  # type: ignore[no-any-return]


def improvement(ours: Scores, theirs: Scores) -> Floats:
    """The chance that a run of ours beats one of theirs, on the same environment. A tie is half."""
    gaps = (a[..., :, None] - b[..., None, :] for a, b in zip(ours, theirs, strict=True))
    chances = [(np.sign(each).mean(axis=(-2, -1)) + 1) / 2 for each in gaps]
    return np.mean(chances, axis=0)  # type: ignore[no-any-return]


def estimate(statistic: Callable[..., Floats], *groups: Scores) -> Estimate:
    """Runs are resampled within each environment. A single run in one leaves no interval."""
    value = float(statistic(*groups))
    counts = [len(each) for group in groups for each in group]
    if min(counts) < 2:
        return Estimate(value, None, None)
    rng = np.random.default_rng(0)
    size = min(RESAMPLES, max(1, _VALUES_AT_ONCE // max(sum(counts), max(counts) ** len(groups))))
    batches = [
        statistic(*([rng.choice(each, (size, len(each))) for each in group] for group in groups))
        for _ in range(-(-RESAMPLES // size))
    ]
    low, high = np.quantile(np.concatenate(batches), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(value, float(low), float(high))
