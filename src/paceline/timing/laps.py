"""Bin the raw clock readings of a hot loop, many at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paceline.timing.account import Phase
from paceline.timing.recorder import Recorder
from paceline.timing.stats import BINS_PER_OCTAVE, N_BINS, Stats


def add_durations(stats: Stats, durations: ArrayLike) -> None:
    """`stats.add` for each of `durations`."""
    seconds = np.asarray(durations, np.float64)
    if not seconds.size:
        return
    octaves = np.log2(np.maximum(seconds * 1e9, 1), dtype=np.float32)  # Vectorised, unlike float64.
    counts = np.bincount(np.minimum((octaves * BINS_PER_OCTAVE).astype(np.intp), N_BINS - 1))
    (used,) = counts.nonzero()
    bins = dict(zip(used.tolist(), counts[used].tolist(), strict=True))
    stats.merge(Stats(float(seconds.sum()), seconds.size, float(seconds.max()), bins))


def charge_readings(
    recorder: Recorder, readings: NDArray[np.float64], phases: Sequence[Phase]
) -> None:
    """Charge a loop's time. `readings[turn, slot]` is the clock when that slot's work ended.

    A slot's work is of `phases[slot]`. Slots that a turn skipped hold 0.
    """
    (taken,) = (readings.ravel() > 0).nonzero()
    if not taken.size:
        return
    ends = readings.take(taken)
    durations = np.empty_like(ends)
    durations[0] = ends[0] - recorder.charged_until
    np.subtract(ends[1:], ends[:-1], out=durations[1:])
    kinds = list(dict.fromkeys(phases))
    labels = np.frombuffer(bytes(map(kinds.index, phases)) * len(readings), np.uint8).take(taken)
    for label, phase in enumerate(kinds):
        add_durations(recorder.lane.phase(phase), durations.compress(labels == label))
    recorder.charged_until = float(ends[-1])
