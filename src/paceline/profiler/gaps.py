"""Tell what a gap between two steps was, when no optimiser stepped in it.

An ordinary gap is the policy. A long one is an update if it looks like one: its code is named so,
it follows an episode, or such gaps come every so many steps.
"""

import statistics
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from paceline.profiler.stacks import Stack
from paceline.timing.evidence import Phase

_LONG_TIMES, _LONG_S, _VERY_LONG_S = 3, 250e-6, 0.05
_TURN_S = 0.015
"""Other programs' turns on the core are seldom longer."""
_REMEMBERED, _ENOUGH_FOR_A_MEDIAN = 16, 5


class Sample(NamedTuple):
    time: float
    state: str
    gap: int
    stack: Stack
    on_cpu_s: float
    off_cpu_s: float


@dataclass
class LongGap:
    number: int
    seconds: float
    """Beyond an ordinary gap's."""
    samples: list[Sample]
    phase: Phase | None


class GapSorter:
    def __init__(self, phase_of: Callable[[Stack], Phase]) -> None:
        self.sees_updates = False
        """Whether updates are known by hooks, so that none has to be guessed."""
        self.is_contended = False
        """Then a long gap may be no more than another program's turn."""
        self._phase_of = phase_of
        self._latest: deque[float] = deque(maxlen=4 * _ENOUGH_FOR_A_MEDIAN)
        self._recent: deque[LongGap] = deque()

    def sort(
        self, gaps: list[float], first: int, samples: dict[int, list[Sample]], resets: set[int]
    ) -> Iterator[LongGap]:
        """Cut the long ones among `gaps` down to ordinary ones, and take their `samples`.

        Yields long gaps as their phases become known, which for some is at a later call.
        """
        self._latest.extend(gaps[:: 1 + len(gaps) // (4 * _ENOUGH_FOR_A_MEDIAN + 1)])
        if len(self._latest) < _ENOUGH_FOR_A_MEDIAN:
            return
        ordinary = statistics.median_low(self._latest)
        limit = max(_LONG_TIMES * ordinary, _LONG_S)
        if max(gaps, default=0) <= limit:
            return
        for index in [index for index, seconds in enumerate(gaps) if seconds > limit]:
            number = first + index
            gap = LongGap(number, gaps[index] - ordinary, samples.pop(number, []), None)
            gaps[index] = ordinary
            gap.phase = self._evident_phase(gap, number in resets)
            yield from [gap] if gap.phase else self._in_rhythm(gap)
            self._recent.append(gap)
            if len(self._recent) > _REMEMBERED and (oldest := self._recent.popleft()).phase is None:
                oldest.phase = "policy"
                yield oldest

    def undecided(self) -> list[LongGap]:
        """These count as the policy's, unless later ones show a rhythm."""
        return [gap for gap in self._recent if gap.phase is None]

    def _evident_phase(self, gap: LongGap, has_reset: bool) -> Phase | None:
        if self.is_contended and gap.seconds < _TURN_S:
            return "policy"  # Turns end at the kernel's ticks, so most samples are in such gaps.
        phases = Counter(self._phase_of(each.stack) for each in gap.samples).most_common(1)
        if phases and phases[0][0] != "policy":
            return phases[0][0]
        if self.sees_updates:
            return "other" if gap.seconds > _VERY_LONG_S else "policy"
        if gap.seconds > _VERY_LONG_S or (has_reset and not self.is_contended):
            return "update"
        return None

    def _in_rhythm(self, gap: LongGap) -> Iterator[LongGap]:
        recent = {each.number: each for each in self._recent}
        for middle in reversed(self._recent):
            if earliest := recent.get(2 * middle.number - gap.number):
                for each in (earliest, middle, gap):
                    if each.phase is None:
                        each.phase = "update"
                        yield each
                return
