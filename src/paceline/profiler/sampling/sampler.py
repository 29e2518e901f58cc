"""Take the stack samples of this process's threads."""

import math
import sys
import threading
import time
from collections.abc import Iterable
from types import FrameType

from paceline.profiler.hooking.readings import ThreadReadings
from paceline.profiler.sampling.cpu_timer import CpuTimer
from paceline.profiler.sampling.networks import NetworkObserver
from paceline.profiler.sampling.stacks import Sample, read_sampled_stack
from paceline.timing import system

# Another thread is sampled wherever it releases the GIL, whether to block or to compute. In these
# kinds of code it nearly always computes, so they get a small weight in the time off the CPU.
_OFF_CPU_WEIGHTS = {"network": 0.05, "library": 0.05, "checks": 0.05}

_FIRST_SIGNAL_INTERVAL_S = 0.003
_FIRST_THREAD_INTERVAL_S = 0.02
_MAX_THREAD_INTERVAL_S = 0.1
_FIRST_SLOWDOWN_AT_S = 0.75
_MAX_SLOWDOWN = 16
_MAX_POLL_DELAY_S = 0.1
_YIELD_S = 0.002


class Sampler:
    """Adds samples to the readings of each thread, in two ways.

    A signal samples the main thread's time on a CPU, where a `CpuTimer` can run. All other time is
    sampled from the monitor's thread, by `sample_threads`.
    """

    def __init__(self, main_readings: ThreadReadings) -> None:
        """`main_readings` are those of the calling thread."""
        self.network_observer = NetworkObserver()
        self._main_readings = main_readings
        self._main_cpu_s = time.thread_time()
        self._is_in_signal_handler = False
        self._sampled_at: float | None = None
        self._thread_cpu_s: dict[ThreadReadings, float | None] = {}
        """Each thread's CPU time at `_sampled_at`, the time of the last `sample_threads`."""
        self.poll_due_at = math.inf
        """When the monitor's thread was to begin the poll that it has yet to finish."""
        self._slowdown = 1
        self._timer = CpuTimer(self._sample_main_thread, _FIRST_SIGNAL_INTERVAL_S)

    def adjust_rate(self, age_s: float) -> float:
        """Set the signal's rate, and return the seconds until `sample_threads` is next due.

        Sampling is dense at first, so that a short program gets enough samples. Its rate halves
        each time that the program's age doubles.
        """
        doublings = int(age_s / _FIRST_SLOWDOWN_AT_S).bit_length()
        slowdown = min(_MAX_SLOWDOWN, 2**doublings)
        if slowdown != self._slowdown:
            self._slowdown = slowdown
            self._timer.set_interval(_FIRST_SIGNAL_INTERVAL_S * slowdown)
        return min(_MAX_THREAD_INTERVAL_S, _FIRST_THREAD_INTERVAL_S * slowdown)

    def stop(self) -> None:
        self._timer.stop()

    def _sample_main_thread(self, frame: FrameType | None) -> None:
        """This is a signal handler. It runs inside the user's code, so it must not raise."""
        if self._is_in_signal_handler:
            return
        previous_cpu_s = self._main_cpu_s
        try:
            self._is_in_signal_handler = True
            self._main_cpu_s = time.thread_time()
            on_cpu_s = self._main_cpu_s - previous_cpu_s
            stack = read_sampled_stack(frame)
            readings = self._main_readings
            readings.samples.append(
                Sample(time.perf_counter(), readings.state, readings.step_calls, stack, on_cpu_s, 0)
            )
            # A program that releases and retakes the GIL more often than even the short switch
            # interval starves the monitor, and the readings would pile up without bound.
            if time.perf_counter() > self.poll_due_at + _MAX_POLL_DELAY_S:
                time.sleep(_YIELD_S)
        except RecursionError:  # The program is at the limit, so the next sample gets this time.
            self._main_cpu_s = previous_cpu_s
        finally:
            self._is_in_signal_handler = False

    def sample_threads(self, threads: dict[tuple[int, int], ThreadReadings]) -> None:
        """Sample threads other than the calling one. Each key is a Python id and a native id."""
        # The threads can run between any two of these lines. A frame is known to belong to a state
        # only if its thread was in that state both before and after.
        states_before = _states_of(threads.values())
        frames = sys._current_frames()
        states = _states_of(threads.values())
        now = time.perf_counter()
        # Our own frame would make a reference cycle that keeps the program's variables alive.
        del frames[threading.get_ident()]
        has_signal = self._timer.is_active
        previous_at, self._sampled_at = self._sampled_at, now
        previous_cpu_s, self._thread_cpu_s = self._thread_cpu_s, {}
        for (python_id, native_id), readings in threads.items():
            cpu_s = system.thread_cpu_s(native_id)
            self._thread_cpu_s[readings] = cpu_s
            frame = frames.get(python_id)
            if frame is None or previous_at is None or previous_at == now:
                continue
            if states[readings] != states_before[readings]:
                continue
            wall_s = now - previous_at
            if readings in previous_cpu_s:
                cpu_before_s = previous_cpu_s[readings]
                on_cpu_s = wall_s if cpu_s is None or cpu_before_s is None else cpu_s - cpu_before_s
            elif cpu_s:
                # A new thread may end before the next sample, so this one gets its CPU time so far.
                wall_s = min(cpu_s, wall_s)
                on_cpu_s = wall_s
            else:
                continue
            stack = read_sampled_stack(frame)
            off_cpu_s = max(0.0, wall_s - on_cpu_s) * _OFF_CPU_WEIGHTS.get(stack.cause, 1)
            if has_signal and readings is self._main_readings:
                on_cpu_s = 0  # The signal's samples account for it.
            readings.samples.append(Sample(now, *states[readings], stack, on_cpu_s, off_cpu_s))
            self.network_observer.observe(frame)


def _states_of(threads: Iterable[ThreadReadings]) -> dict[ThreadReadings, tuple[str, int]]:
    return {readings: (readings.state, readings.step_calls) for readings in threads}
