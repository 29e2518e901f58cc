"""Measure this process's CPU time, threads, memory and garbage collection, in intervals."""

import os
import sys
import threading
import time
from typing import NamedTuple

from paceline.timing import system
from paceline.timing.data.evidence import Memory, Process, Usage
from paceline.timing.recording.gc_clock import GcClock

# The threads that these libraries start cannot be told apart from those of PyTorch or BLAS.
_LIBRARIES_WITH_THREADS = ("jax", "tensorflow", "ale_py", "envpool", "ray", "grpc")
_BUSY_SHARE = 0.02
"""A thread counts as busy if it is on a CPU for more than this share of an interval."""

measuring_threads: set[int] = set()
"""The native ids of the profiler's own threads, which are left out of every measurement."""


class _ThreadTimes(NamedTuple):
    cpu_s: float | None
    ready_s: float | None
    """The time that the thread was ready to run but had no core."""


_NEW_THREAD = _ThreadTimes(0.0, 0.0)


class _Reading(NamedTuple):
    """The values of all clocks at one moment."""

    wall_s: float
    cpu_s: float
    system_s: float
    machine_cpu_s: float | None
    threads: dict[int, _ThreadTimes]
    """The times of every thread, by native id."""
    python_ids: set[int]
    """The native ids of the threads that Python started."""


class Meter:
    """Reads the operating system's clocks, and reports how much they advanced between readings."""

    def __init__(self) -> None:
        self.torch_threads = 1
        """The number of threads that PyTorch may use."""
        self._gc_clock: GcClock | None = None
        self._last_reading: _Reading | None = None

    def start(self) -> None:
        """Start an interval now. An interval that was under way is discarded."""
        self._gc_clock = self._gc_clock or GcClock()
        self._gc_clock.take()
        self._cores = system.usable_cores()
        self._last_reading = _read_clocks(_python_threads(), earlier={})

    def stop(self) -> None:
        if self._gc_clock is not None:
            self._gc_clock.close()
        self._gc_clock = None
        self._last_reading = None

    @property
    def unread_s(self) -> float | None:
        """The time since the last reading, or None if the meter is not running."""
        last = self._last_reading
        return None if last is None else time.perf_counter() - last.wall_s

    def read(self, name: str) -> tuple[Process, dict[threading.Thread, Usage]]:
        """End the current interval and start the next.

        Returns the measurements of the process, which is given `name`, and those of each Python
        thread that the system can measure.
        """
        assert self._last_reading is not None
        assert self._gc_clock is not None
        gc_count, gc_s = self._gc_clock.take()
        threads = _python_threads()
        before = self._last_reading
        now = _read_clocks(threads, before.threads)
        self._last_reading = now
        wall_s = now.wall_s - before.wall_s

        usages = {}
        busy_native_threads = 0
        pool_ready_s = 0.0
        for native_id, times in now.threads.items():
            earlier = before.threads.get(native_id, _NEW_THREAD)
            cpu_s = _increase(earlier.cpu_s, times.cpu_s)
            if cpu_s is None or native_id in measuring_threads:
                continue
            was_native = native_id in before.threads and native_id not in before.python_ids
            ready_s = _increase(earlier.ready_s, times.ready_s)
            if native_id in threads:
                usages[threads[native_id]] = Usage(wall_s, cpu_s, ready_s)
            elif was_native and cpu_s > _BUSY_SHARE * wall_s:
                busy_native_threads += 1
                pool_ready_s += ready_s or 0.0
        if any(module in sys.modules for module in _LIBRARIES_WITH_THREADS):
            busy_native_threads = min(busy_native_threads, self.torch_threads - 1)
        if busy_native_threads > 0 and threading.main_thread() in usages:
            usages[threading.main_thread()].pool_ready_s = pool_ready_s

        memory_bytes = system.memory_bytes()
        process = Process(
            name,
            wall_s=wall_s,
            cpu_s=max(0.0, now.cpu_s - before.cpu_s),
            system_s=max(0.0, now.system_s - before.system_s),
            cores=self._cores,
            machine_cpu_s=_increase(before.machine_cpu_s, now.machine_cpu_s),
            compute_threads=1 + busy_native_threads,
            gc_s=gc_s,
            gc_count=gc_count,
            memory=[Memory(wall_s, *memory_bytes)] if memory_bytes else [],
        )
        return process, usages

    def unread_usage(self) -> Usage | None:
        """The calling thread's usage since the last reading.

        A thread calls this as it ends, because the next reading will not find it.
        """
        last = self._last_reading
        if last is None:
            return None
        cpu_s = time.thread_time()
        earlier = last.threads.get(threading.get_native_id())
        if earlier is None:
            # The thread started after the reading, so its CPU time stands in for its wall time.
            return Usage(cpu_s, cpu_s)
        if earlier.cpu_s is None:
            return None
        return Usage(time.perf_counter() - last.wall_s, max(0.0, cpu_s - earlier.cpu_s))


def _python_threads() -> dict[int, threading.Thread]:
    """The threads that Python started, by native id."""
    return {
        thread.native_id: thread for thread in threading.enumerate() if thread.native_id is not None
    }


def _read_clocks(
    python_threads: dict[int, threading.Thread], earlier: dict[int, _ThreadTimes]
) -> _Reading:
    native_ids = {*python_threads, *system.all_thread_ids()}
    # The clocks are read before any file, because reading a file lets other threads run.
    wall_s = time.perf_counter()
    process_cpu_s = time.process_time()
    cpu_s = {native_id: system.thread_cpu_s(native_id) for native_id in native_ids}
    threads = {}
    for native_id in native_ids:
        if native_id in earlier and earlier[native_id].cpu_s == cpu_s[native_id]:
            threads[native_id] = earlier[native_id]  # It has not run, so its file has not changed.
        else:
            threads[native_id] = _ThreadTimes(cpu_s[native_id], system.thread_ready_s(native_id))
    return _Reading(
        wall_s,
        process_cpu_s,
        os.times().system,
        system.machine_cpu_s(),
        threads,
        set(python_threads),
    )


def _increase(before: float | None, now: float | None) -> float | None:
    return None if before is None or now is None else max(0.0, now - before)
