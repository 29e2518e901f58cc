"""Time each of the user's lines directly, in a few steps that are chosen at random.

Python handles a signal only after a call or a loop's jump. So a sample that falls due in a line of
operators, such as `grid = a * b + c`, is taken in some later line. Tracing shows where such samples
belong. It also sees what a line works on, and which lines cause page faults.
"""

import random
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter, thread_time
from types import FrameType
from typing import Any

from paceline.profiler.hooking.readings import SINGLE_STEP, VECTOR_STEP
from paceline.profiler.sampling.code_kinds import kind_of
from paceline.profiler.sampling.operands import LineOperands
from paceline.profiler.sampling.stacks import Stack, read_stack
from paceline.timing import system
from paceline.timing.data.evidence import Operands

FIRST_TRACED_CALL = 5
"""The first steps are left alone, since they may compile or load something."""
_NEVER = 2**62
_MAX_EVENTS_IN_A_STEP = 300_000
_MAX_LINES = 5000
_TOO_BUSY = "a step runs too many lines"

# The share of the wall time that tracing may cost falls from the first figure to the second.
_FIRST_OVERHEAD_SHARE = 0.03
_LAST_OVERHEAD_SHARE = 0.002
_STEPS_TO_HALVE_OVERHEAD = 20
_OVERHEAD_PER_EVENT_S = 1.5e-6
_OVERHEAD_PER_STEP_S = 250e-6
"""Between two traced steps, the tracer's own code leaves the CPU's caches."""

_CONTEXT_SWITCH_S = 200e-6
"""Reading the system's counters takes this long only if the thread loses its core meanwhile."""
_LONG_INTERVAL_S = 50e-6
"""After an interval this long, the system is asked about time off the CPU and page faults."""
_MAX_TIMES_THE_MEAN = 3
"""An interrupt or a stalled host makes a line look many times slower in one step."""
_MAX_TINY_OPERATION_S = 25e-6
"""A line whose operations take longer than this on average works on more than its names show."""
_OPERATION = re.compile(r"[-+*/@(\[]")


@dataclass(slots=True)
class LineTimes:
    """One line's totals. Each traced step is weighted by the number of steps that it stands for."""

    stack: Stack
    """The stack at which the line was first seen."""
    values: LineOperands
    own_s: float = 0.0
    """Its time on a CPU, apart from that in the Python functions which it calls."""
    clipped_s: float = 0.0
    """The same, with each step's time clipped to a few times the mean of the steps before it."""
    clipped_squares: float = 0.0
    """The sum of the squares of each step's part of `clipped_s`."""
    step_weights: float = 0.0
    """The total weight of the steps in which it ran."""
    intervals: float = 0.0
    """The number of intervals that make up `own_s`. Each includes some time of the tracer's."""
    page_faults: float = 0.0
    n_steps: int = 0
    n_quick_steps: int = 0
    """The traced steps in which it was as quick as operations on tiny values are."""
    own_s_in_this_step: float = 0.0
    library_s_in_this_step: float = 0.0
    runs_in_this_step: int = 0

    def end_step(self, weight: float) -> None:
        seconds = self.own_s_in_this_step
        n_operations = len(_OPERATION.findall(self.stack.places[0].source)) * self.runs_in_this_step
        self.n_steps += 1
        if seconds + self.library_s_in_this_step <= _MAX_TINY_OPERATION_S * n_operations:
            self.n_quick_steps += 1
        self.own_s += weight * seconds
        if self.clipped_s:
            seconds = min(seconds, _MAX_TIMES_THE_MEAN * self.clipped_s / self.step_weights)
        self.clipped_s += weight * seconds
        self.clipped_squares += (weight * seconds) ** 2
        self.step_weights += weight
        self.own_s_in_this_step = self.library_s_in_this_step = 0.0
        self.runs_in_this_step = 0

    @property
    def operands(self) -> Operands:
        is_mostly_quick = self.n_quick_steps >= max(1, self.n_steps / 2)
        return self.values.if_tiny() if is_mostly_quick else ""


class StepTracer:
    """Traces the steps that one thread's hooks hand to `trace`, and chooses the next one."""

    def __init__(self, thread_state: Callable[[], str]) -> None:
        self._thread_state = thread_state
        self.lines: dict[tuple[str, int], LineTimes] = {}
        self.traced_steps = 0
        self.total_weight = 0.0
        """The number of calls of `step` that the traced ones stand for."""
        self.shortest_interval_s = 1e-6
        """It is nearly all the tracer's own time, and so estimates that time in every interval."""
        self.reason_to_stop = ""
        """Why a step was only partly traced, if one was. The lines' times are then unreliable."""
        self.next_call = FIRST_TRACED_CALL
        self._has_postponed = False
        self._weight = 1.0
        self._random = random.Random(0)
        self._first_traced_at: float | None = None
        self.events = 0
        self._events_before_step = 0
        self._line: LineTimes | None = None
        self._is_in_library = True
        self._callers: list[tuple[LineTimes | None, bool]] = []
        self._lines_in_this_step: list[LineTimes] = []
        self._interval_start = 0.0
        self._off_cpu_s = 0.0
        self._page_faults = 0

    def trace(self, step: Callable[[Any, Any], Any], env: Any, action: Any) -> Any:
        """Return `step(env, action)`. A debugger's or a coverage tool's tracing is left alone."""
        if sys.gettrace() is not None:
            self.next_call = _NEVER
            return step(env, action)
        start = perf_counter()
        self._read_system_counters()
        # Asking for the CPU time is when a busy system tends to hand the core to another program.
        # That leaves the caches cold and the step's first lines slow, so the next step is traced.
        if perf_counter() - start > _CONTEXT_SWITCH_S and not self._has_postponed:
            self._has_postponed = True
            return step(env, action)
        self._has_postponed = False
        self._first_traced_at = self._first_traced_at or start
        self._events_before_step = self.events
        self._line, self._is_in_library = None, True
        self._callers.clear()
        self._interval_start = perf_counter()
        on_call = self._on_call
        sys.settrace(on_call)
        try:
            return step(env, action)
        finally:
            if sys.gettrace() is on_call:  # The step may have started a debugger.
                sys.settrace(None)
            self._end_step()

    def _on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        now = perf_counter()
        self.events += 1
        if self.events - self._events_before_step > _MAX_EVENTS_IN_A_STEP:
            return self._give_up(_TOO_BUSY)
        kind = kind_of(frame)
        # A reset or a render inside the step belongs to another phase.
        is_in_step = self._thread_state() in (SINGLE_STEP, VECTOR_STEP)
        is_users = kind.is_users and is_in_step
        if self._is_in_library and not is_users and (is_in_step or self._line is None):
            return None
        self._end_interval(now)
        self._callers.append((self._line, self._is_in_library))
        self._is_in_library = True  # A function of the user's ends this with its first line.
        if not is_in_step:
            self._line = None
        elif self._line is not None and kind.library_name.startswith("numpy."):
            self._line.values.note_numpy_call(frame)
        frame.f_trace_lines = is_users
        self._interval_start = perf_counter()
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, _argument: object) -> Any:
        self._end_interval(perf_counter())
        self.events += 1
        if self.events - self._events_before_step > _MAX_EVENTS_IN_A_STEP:
            return self._give_up(_TOO_BUSY)
        if event == "line":
            if len(self.lines) >= _MAX_LINES:
                return self._give_up(_TOO_BUSY)
            try:
                line = self._line_of(frame)
            except Exception as error:  # It must not reach the program, and the report names it.
                return self._give_up(f"of {error!r}")
            line.runs_in_this_step += 1
            self._line, self._is_in_library = line, False
        elif event == "return" and self._callers:
            self._line, self._is_in_library = self._callers.pop()
        self._interval_start = perf_counter()
        return self._on_event

    def _line_of(self, frame: FrameType) -> LineTimes:
        key = (frame.f_code.co_filename, frame.f_lineno)
        line = self.lines.get(key)
        if line is None:
            stack = read_stack(frame)
            line = self.lines[key] = LineTimes(stack, LineOperands(frame, stack.places[0].source))
        elif line.values.tables and not line.own_s_in_this_step:
            line.values.forget_replaced_tables(frame)
        return line

    def _end_interval(self, now: float) -> None:
        """Charge the time since the last event to the line that was running."""
        seconds = now - self._interval_start
        page_faults = 0
        if seconds > _LONG_INTERVAL_S:
            off_cpu_s, page_faults = self._read_system_counters()
            seconds = max(0.0, seconds - max(0.0, off_cpu_s))
        elif seconds < self.shortest_interval_s:
            self.shortest_interval_s = seconds
        line = self._line
        if line is None:
            return
        line.page_faults += self._weight * page_faults
        if self._is_in_library:
            line.library_s_in_this_step += seconds
            return
        if not line.own_s_in_this_step:
            self._lines_in_this_step.append(line)
        line.own_s_in_this_step += seconds
        line.intervals += self._weight

    def _read_system_counters(self) -> tuple[float, int]:
        """Return the seconds off the CPU and the page faults since the previous call."""
        off_cpu_before_s, faults_before = self._off_cpu_s, self._page_faults
        self._page_faults = system.thread_page_faults()
        self._off_cpu_s = -thread_time() + perf_counter()
        return self._off_cpu_s - off_cpu_before_s, self._page_faults - faults_before

    def _give_up(self, reason: str) -> None:
        """Stop tracing for good. The reason completes a sentence after "because"."""
        sys.settrace(None)
        self.next_call = _NEVER
        self.reason_to_stop = reason

    def _end_step(self) -> None:
        for line in self._lines_in_this_step:
            line.end_step(self._weight)
        self._lines_in_this_step.clear()
        self.traced_steps += 1
        self.total_weight += self._weight
        if self.next_call != _NEVER:
            self._choose_next_call()

    def _choose_next_call(self) -> None:
        """The distance is random, so that no pattern in the steps can match it."""
        assert self._first_traced_at is not None
        overhead_s = _OVERHEAD_PER_STEP_S + _OVERHEAD_PER_EVENT_S * self.events / self.traced_steps
        calls = self.next_call - FIRST_TRACED_CALL + 1
        wall_per_call_s = (perf_counter() - self._first_traced_at) / calls
        share = _FIRST_OVERHEAD_SHARE / (1 + self.traced_steps / _STEPS_TO_HALVE_OVERHEAD)
        mean_skipped = overhead_s / (max(share, _LAST_OVERHEAD_SHARE) * wall_per_call_s)
        self._weight = 1 + mean_skipped
        self.next_call += 1 + round(self._random.expovariate(1 / mean_skipped))
