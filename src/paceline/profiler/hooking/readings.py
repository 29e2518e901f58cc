"""The raw clock readings and stack samples of one thread."""

import sys
import threading
from collections.abc import Callable
from time import perf_counter
from types import FrameType
from typing import Any, Protocol

from paceline.timing.account import Lane
from paceline.timing.data.evidence import Phase

# The states of a thread. In a reset, a render or a wait, the state is the name of that phase.
GAP = "gap"
"""The thread is between two steps, and in no hooked call."""
UPDATE = "update"
VECTOR_STEP = "vector_step"
SINGLE_STEP = "env_step"
EVALUATION = "evaluation"
EVALUATION_STEP = "evaluation_step"
OFF = "off"
"""No profile is running, so hooks only pass their calls on."""

_MAX_LOOP_FUNCTIONS = 1000


class Tracer(Protocol):
    next_call: int
    """The number of the next call of `step` that it wants to trace."""

    def trace(self, step: Callable[[Any, Any], Any], env: Any, action: Any) -> Any: ...


class Listener(Protocol):
    """It is told of these events, in the thread that has them."""

    def on_setup_end(self) -> None: ...

    def on_early_evaluation_end(self) -> None: ...


class ThreadReadings:
    """What the hooks and the sampler have recorded of one thread.

    They append to the lists, and the thread's `LaneBuilder` empties them from another thread.

    Gap number i is the time between step call i and step call i + 1, less the resets, renders,
    waits and known updates inside it. While a gap lasts, its number is `step_calls`.
    """

    __slots__ = (
        "can_end_gap_quickly",
        "created_at",
        "durations",
        "early_evaluation_steps",
        "evaluation_steps",
        "extra_steps",
        "gaps",
        "gaps_with_reset",
        "interval_start",
        "is_rendering_for_human",
        "listener",
        "loop_code_ids",
        "observing_s",
        "open_update_s",
        "optimizer_times",
        "samples",
        "setup_ended_at",
        "spans",
        "state",
        "step_calls",
        "step_times",
        "tracer",
        "update_ends",
    )

    def __init__(self, listener: Listener | None, tracer: Tracer | None) -> None:
        """A thread that is not being profiled has no listener and no tracer."""
        self.state = OFF if tracer is None else GAP
        self.tracer: Any = tracer
        self.created_at = perf_counter()
        self.setup_ended_at: float | None = None
        self.interval_start = self.created_at
        """When the current step or gap began, moved later by whatever was timed inside it."""
        self.can_end_gap_quickly = False
        """Whether a hook may simply append the current gap to `gaps`, without calling `end_gap`."""

        self.step_calls = 0
        self.extra_steps = 0
        """Steps minus step calls: a vector's call makes several steps, and a failed call none."""
        self.evaluation_steps = 0
        """The steps of evaluations that were timed as a whole."""
        self.early_evaluation_steps = 0
        """The steps of evaluations before any other step. They are also among the calls."""
        self.step_times: list[float] = []
        self.observing_s = 0.0
        """The seconds in which a turn-based environment made observations, outside its steps."""
        self.gaps: list[float] = []
        self.gaps_with_reset: list[int] = []
        """The numbers of the gaps in which an environment was reset."""
        self.durations: list[tuple[Phase, float]] = []
        """The phase and the seconds of everything timed that is neither a step nor a gap."""

        self.open_update_s = 0.0
        """The seconds so far of an update that may not be over."""
        self.update_ends: dict[int, float] = {}
        """For the number of each gap that held an update, the time at which that update ended."""
        self.optimizer_times: list[float] = []
        """The seconds that led up to each optimiser step."""

        self.samples: list[Any] = []
        """The sampler's `Sample`s."""
        self.loop_code_ids: set[int] = set()
        """The ids of the code objects that were on the stack at a step: the program's main loop."""
        self.spans = Lane("spans")
        self.is_rendering_for_human = False
        self.listener: Any = listener

    def training_and_evaluation_steps(self) -> tuple[int, int]:
        """In a thread that has done nothing but evaluate, those steps count as its work."""
        steps = self.step_calls + self.extra_steps
        early = self.early_evaluation_steps if steps > self.early_evaluation_steps else 0
        return steps - early, self.evaluation_steps + early

    def end_gap(self, now: float) -> None:
        """End the current gap, with the set-up or the update in it, and note the step's callers.

        This is the slow path. Hooks take it for the first gap, for a gap with an update, and
        whenever the `LaneBuilder` asks for the callers again.
        """
        if self.setup_ended_at is None:
            self.end_setup(now)
        elif self.step_calls:
            self.gaps.append(now - self.interval_start)
        else:
            self.durations.append(("other", now - self.interval_start))
        self.end_update()
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and len(self.loop_code_ids) < _MAX_LOOP_FUNCTIONS:
            self.loop_code_ids.add(id(frame.f_code))
            frame = frame.f_back
        self.can_end_gap_quickly = True

    def end_setup(self, now: float) -> None:
        if self.setup_ended_at is None:
            self.durations.append(("setup", now - self.interval_start))
            self.setup_ended_at = now
            self.interval_start = now
            self.listener.on_setup_end()

    def count_gap_as_update(self, now: float) -> float:
        """Move the current gap's time so far to the open update, and return those seconds."""
        self.end_setup(now)
        seconds = now - self.interval_start
        self.interval_start = now
        self.open_update_s += seconds
        self.update_ends[self.step_calls] = now
        self.can_end_gap_quickly = False
        return seconds

    def end_update(self) -> None:
        if self.open_update_s:
            self.durations.append(("update", self.open_update_s))
            self.open_update_s = 0.0


class CurrentThread(threading.local):
    """Gives each thread its own `readings`, which are looked up at that thread's first use."""

    def __init__(self, readings_of_calling_thread: Callable[[], ThreadReadings]) -> None:
        self.readings = readings_of_calling_thread()

    def __reduce__(self) -> tuple[Any, ...]:
        """If a pickler copies a hook by value, with its globals, the copy records nothing."""
        return not_recording, ()


def not_recording() -> CurrentThread:
    """Return a `CurrentThread` in which every thread's state is `OFF`."""
    return CurrentThread(lambda: ThreadReadings(listener=None, tracer=None))
