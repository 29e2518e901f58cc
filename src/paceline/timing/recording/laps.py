"""Add many durations to an account at once, so that a hot loop only has to read the clock."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paceline.timing.data.evidence import Phase
from paceline.timing.data.stats import BINS_PER_OCTAVE, N_BINS, Stats
from paceline.timing.recording.recorder import Recorder


def add_durations(stats: Stats, durations: ArrayLike) -> None:
    """Do the same as calling `stats.add` for each duration, with NumPy."""
    seconds = np.asarray(durations, np.float64)
    if not seconds.size:
        return
    # NumPy's log2 uses SIMD for float32, but not for float64.
    octaves = np.log2(np.maximum(seconds * 1e9, 1), dtype=np.float32)
    counts = np.bincount(np.minimum((octaves * BINS_PER_OCTAVE).astype(np.intp), N_BINS - 1))
    (used_bins,) = counts.nonzero()
    bins = dict(zip(used_bins.tolist(), counts[used_bins].tolist(), strict=True))
    stats.merge(Stats(float(seconds.sum()), seconds.size, float(seconds.max()), bins))


def charge_readings(
    recorder: Recorder, readings: NDArray[np.float64], phases: Sequence[Phase]
) -> None:
    """Charge the time of a loop to its phases, from the clock readings that the loop took.

    Args:
        recorder: The recorder to charge. The first duration starts at its last charge.
        readings: `readings[i, j]` is the time at which part `j` of iteration `i` ended, or 0 if
            the iteration skipped that part.
        phases: `phases[j]` is the phase of part `j`.
    """
    (indices,) = (readings.ravel() > 0).nonzero()
    if not indices.size:
        return
    ends = readings.take(indices)
    durations = np.empty_like(ends)
    durations[0] = ends[0] - recorder.charged_until
    np.subtract(ends[1:], ends[:-1], out=durations[1:])

    # Each duration is labelled with its phase's index. Repeating bytes is faster than `np.tile`.
    distinct_phases = list(dict.fromkeys(phases))
    row_labels = bytes(map(distinct_phases.index, phases))
    labels = np.frombuffer(row_labels * len(readings), np.uint8).take(indices)
    for label, phase in enumerate(distinct_phases):
        add_durations(recorder.lane.phase(phase), durations.compress(labels == label))
    recorder.charged_until = float(ends[-1])
