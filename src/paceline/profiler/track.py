"""One thread's raw readings. The thread appends to the lists, and its ledger drains them."""

import sys
import threading
from collections.abc import Callable
from time import perf_counter
from types import FrameType
from typing import Any

from paceline.timing.account import Lane
from paceline.timing.evidence import Phase

# What a thread is in. A reset, a frame and a wait go by the names of their phases.
GAP, UPDATE, VECTOR, STEP, OFF = "gap", "update", "vector", "env_step", "off"
BETWEEN_STEPS = frozenset({GAP, UPDATE})
_MAX_LOOP_FUNCTIONS = 1000


class Track:
    """Gap number i is the time between step i and step i + 1, less what was timed inside it."""

    __slots__ = (
        *("state", "since", "is_plain", "calls", "extra_steps", "gaps", "step_times", "durations"),
        *("born_at", "started_at", "updating_s", "update_ends", "optimizer_times", "reset_gaps"),
        *("samples", "loop", "spans", "is_rendering_for_human", "_on_start"),
    )

    def __init__(self, on_start: Callable[[], None], state: str = GAP) -> None:
        self.state = state
        self.born_at = self.since = perf_counter()
        """When the present step or gap began, moved on by all that was timed inside it."""
        self.is_plain = False
        """Whether the present gap can end with no more than an append."""
        self.calls = self.extra_steps = 0
        """Their sum is the steps: a call of a vector environment makes several."""
        self.gaps: list[float] = []
        self.step_times: list[float] = []
        self.durations: list[tuple[Phase, float]] = []
        self.started_at: float | None = None
        """When set-up ended."""
        self.updating_s = 0.0
        self.update_ends: dict[int, float] = {}
        """For a gap that held an update, when that ended."""
        self.optimizer_times: list[float] = []
        self.reset_gaps: list[int] = []
        self.samples: list[Any] = []
        self.loop: set[int] = set()
        """The ids of the code that was on the stack when a step was taken."""
        self.spans = Lane("spans")
        self.is_rendering_for_human = False
        self._on_start = on_start

    def end_gap(self, now: float) -> None:
        """The long way, for the first gap, one with an update, and now and then another."""
        if self.started_at is None:
            self.end_setup(now)
        elif self.calls:
            self.gaps.append(now - self.since)
        else:
            self.durations.append(("other", now - self.since))
        self.end_update()
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and len(self.loop) < _MAX_LOOP_FUNCTIONS:
            self.loop.add(id(frame.f_code))
            frame = frame.f_back
        self.is_plain = True

    def end_setup(self, now: float) -> None:
        if self.started_at is None:
            self.durations.append(("setup", now - self.since))
            self.started_at = self.since = now
            self._on_start()

    def has_updated(self, now: float) -> float:
        """Take the gap so far to be an update. Returns the seconds that this adds."""
        self.end_setup(now)
        seconds, self.since = now - self.since, now
        self.updating_s += seconds
        self.update_ends[self.calls], self.is_plain = now, False
        return seconds

    def end_update(self) -> None:
        if self.updating_s:
            self.durations.append(("update", self.updating_s))
            self.updating_s = 0.0


class Here(threading.local):
    """Each thread's own track, made at its first use."""

    def __init__(self, track_of_this_thread: Callable[[], Track]) -> None:
        self.track = track_of_this_thread()

    def __reduce__(self) -> tuple[Any, ...]:
        """For a pickler that copies a hook by value: the copy only passes calls on."""
        return nowhere, ()


def nowhere() -> Here:
    return Here(lambda: Track(lambda: None, OFF))
