"""Decide the phase of a gap between two steps, where no hook saw what happened in it.

An ordinary gap is the policy choosing an action. A much longer one is an update if it looks like
one: its code is named like one, it follows an episode, or such gaps come at a regular period.
"""

import statistics
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from paceline.profiler.sampling.stacks import Sample, Stack
from paceline.timing.data.evidence import Phase

# A gap is long if it exceeds both this multiple of the median gap, and this many seconds.
_LONG_FACTOR = 3
_MIN_LONG_S = 250e-6
_VERY_LONG_S = 0.05
_TIME_SLICE_S = 0.015
"""The scheduler seldom gives another program the core for longer than this."""

_MEDIAN_WINDOW = 20
_MIN_GAPS_FOR_MEDIAN = 5
_REMEMBERED_LONG_GAPS = 16


@dataclass
class LongGap:
    number: int
    excess_s: float
    """How much longer it was than an ordinary gap."""
    samples: list[Sample]
    phase: Phase | None = None
    """The phase of the excess, or None while that is undecided."""


class GapClassifier:
    def __init__(self, phase_of_stack: Callable[[Stack], Phase]) -> None:
        self.hooks_see_updates = False
        """Whether hooks have reported an update in this thread, so that none has to be guessed."""
        self.is_contended = False
        """Whether the thread often waits for a core. A long gap may then be only such a wait."""
        self._phase_of_stack = phase_of_stack
        self._median_window: deque[float] = deque(maxlen=_MEDIAN_WINDOW)
        self._recent_long_gaps: deque[LongGap] = deque()

    def extract_long_gaps(
        self,
        gaps: list[float],
        first_number: int,
        samples_by_gap: dict[int, list[Sample]],
        gaps_with_reset: set[int],
    ) -> Iterator[LongGap]:
        """Yield each long gap once its phase is decided, which for some is in a later call.

        This changes its arguments: each long gap in `gaps` is cut down to an ordinary one, and its
        samples are removed from `samples_by_gap`.
        """
        stride = 1 + len(gaps) // (_MEDIAN_WINDOW + 1)
        self._median_window.extend(gaps[::stride])
        if len(self._median_window) < _MIN_GAPS_FOR_MEDIAN:
            return
        ordinary_s = statistics.median_low(self._median_window)
        limit_s = max(_LONG_FACTOR * ordinary_s, _MIN_LONG_S)
        if max(gaps, default=0) <= limit_s:
            return
        long_indices = [index for index, seconds in enumerate(gaps) if seconds > limit_s]
        for index in long_indices:
            number = first_number + index
            gap = LongGap(number, gaps[index] - ordinary_s, samples_by_gap.pop(number, []))
            gaps[index] = ordinary_s
            gap.phase = self._evident_phase(gap, has_reset=number in gaps_with_reset)
            if gap.phase is None:
                yield from self._periodic_updates(gap)
            else:
                yield gap
            self._recent_long_gaps.append(gap)
            if len(self._recent_long_gaps) > _REMEMBERED_LONG_GAPS:
                oldest = self._recent_long_gaps.popleft()
                if oldest.phase is None:
                    oldest.phase = "policy"
                    yield oldest

    def undecided(self) -> list[LongGap]:
        """Return the long gaps that count as the policy's, unless later ones reveal a period."""
        return [gap for gap in self._recent_long_gaps if gap.phase is None]

    def _evident_phase(self, gap: LongGap, has_reset: bool) -> Phase | None:
        """Return the phase of a long gap, if it can be decided without looking at other gaps."""
        if self.is_contended and gap.excess_s < _TIME_SLICE_S:
            # Its samples prove nothing. The kernel switches programs and fires timers at the same
            # ticks, so most samples fall in the gaps that another program interrupted.
            return "policy"
        if gap.samples:
            votes = Counter(self._phase_of_stack(sample.stack) for sample in gap.samples)
            [(commonest, _)] = votes.most_common(1)
            if commonest != "policy":
                return commonest
        if self.hooks_see_updates:
            return "other" if gap.excess_s > _VERY_LONG_S else "policy"
        if gap.excess_s > _VERY_LONG_S or (has_reset and not self.is_contended):
            return "update"
        return None

    def _periodic_updates(self, newest: LongGap) -> Iterator[LongGap]:
        """If `newest` is the third of evenly spaced long gaps, label the undecided as updates."""
        recent_by_number = {gap.number: gap for gap in self._recent_long_gaps}
        for middle in reversed(self._recent_long_gaps):
            period = newest.number - middle.number
            earliest = recent_by_number.get(middle.number - period)
            if earliest is not None:
                for gap in (earliest, middle, newest):
                    if gap.phase is None:
                        gap.phase = "update"
                        yield gap
                return
