"""Summaries of durations that stay the same size however many are added."""

import bisect
import math
from typing import Annotated, Any

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e15)]

# Bin b of a histogram counts the durations from 2**(b / 16) to 2**((b + 1) / 16) ns, so each of
# them is within 2.2% of the bin's middle. The last bin starts at three days.
BINS_PER_OCTAVE = 16
N_BINS = 48 * BINS_PER_OCTAVE
_Bin = Annotated[int, msgspec.Meta(ge=0, lt=N_BINS)]
_MAX_SERIES_POINTS = 512


class Stats(msgspec.Struct):
    """The total, count, maximum and histogram of some durations."""

    total_s: Seconds = 0.0
    count: Count = 0
    max_s: Seconds = 0.0
    bins: dict[_Bin, Count] = {}

    def add(self, seconds: float) -> None:
        self.total_s += seconds
        self.count += 1
        if seconds > self.max_s:
            self.max_s = seconds
        index = _bin_of(seconds)
        self.bins[index] = self.bins.get(index, 0) + 1

    def extend(self, durations: list[float]) -> None:
        """Add many durations, at a fifth of the cost of calling `add` for each."""
        ordered = sorted(durations)
        start = 0
        while start < len(ordered):
            index = _bin_of(ordered[start])
            end = bisect.bisect_left(ordered, _seconds_at(index + 1), start + 1)
            self.bins[index] = self.bins.get(index, 0) + end - start
            start = end
        self.total_s += sum(ordered)
        self.count += len(ordered)
        if ordered:
            self.max_s = max(self.max_s, ordered[-1])

    def histogram(self) -> list[tuple[float, int]]:
        """Return the middle of each bin in seconds, and its count. The shortest comes first."""
        return [
            (min(self.max_s, _seconds_at(index + 0.5)), self.bins[index])
            for index in sorted(self.bins)
        ]

    def merge(self, other: "Stats") -> None:
        self.total_s += other.total_s
        self.count += other.count
        self.max_s = max(self.max_s, other.max_s)
        for index, count in list(other.bins.items()):
            self.bins[index] = self.bins.get(index, 0) + count

    @property
    def mean_s(self) -> float | None:
        return self.total_s / self.count if self.count else None

    def percentile(self, percent: float) -> float | None:
        """The duration that `percent` of the durations do not exceed, or None if it is unknown."""
        if self.count <= 1:
            return self.mean_s
        remaining = self.count * percent / 100
        for seconds, count in self.histogram():
            remaining -= count
            if remaining <= 0:
                return seconds
        return self.max_s if self.bins else None

    def summary(self) -> dict[str, Any]:
        return {
            "total_s": self.total_s,
            "count": self.count,
            "mean_s": self.mean_s,
            "p50_s": self.percentile(50),
            "p90_s": self.percentile(90),
            "p99_s": self.percentile(99),
            "max_s": self.max_s if self.bins else None,
        }


def _bin_of(seconds: float) -> int:
    index = int(math.log2(seconds * 1e9) * BINS_PER_OCTAVE) if seconds > 1e-9 else 0
    return index if index < N_BINS else N_BINS - 1


def _seconds_at(position: float) -> float:
    """The duration at a position in the histogram, where bin b reaches from b to b + 1."""
    return 1e-9 * math.exp2(position / BINS_PER_OCTAVE)


class Series(msgspec.Struct):
    """A downsampled sequence of durations. Each point is the mean of `stride` consecutive ones.

    When there are too many points, neighbours are averaged in pairs and `stride` doubles.
    """

    stride: Annotated[int, msgspec.Meta(ge=1)] = 1
    means_s: list[Seconds] = []
    pending_s: Seconds = 0.0
    """The sum of the latest durations, which are too few to make a point yet."""
    pending: Count = 0
    """The number of durations in `pending_s`."""

    def extend(self, durations: list[float]) -> None:
        start = 0
        while start < len(durations):
            part = durations[start : start + max(1, self.stride - self.pending)]
            start += len(part)
            self.pending_s += sum(part)
            self.pending += len(part)
            if self.pending >= self.stride:
                self._append_point()

    def _append_point(self) -> None:
        self.means_s.append(self.pending_s / self.pending)
        self.pending_s = 0.0
        self.pending = 0
        if len(self.means_s) >= _MAX_SERIES_POINTS:
            pairs = zip(self.means_s[::2], self.means_s[1::2], strict=False)
            self.means_s = [(first + second) / 2 for first, second in pairs]
            self.stride *= 2
