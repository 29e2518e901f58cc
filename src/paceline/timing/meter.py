"""Measure this process's CPU time, threads, memory and garbage collection, stretch by stretch."""

import sys
import threading
import time
from typing import NamedTuple

from paceline.timing import system
from paceline.timing.evidence import Memory, Process, Usage
from paceline.timing.gc_clock import GcClock

# These start threads of their own, which cannot be told from those of PyTorch or BLAS.
_WITH_OWN_THREADS = ("jax", "tensorflow", "ale_py", "envpool", "ray", "grpc")
_AT_WORK = 0.02
measuring_threads: set[int] = set()
"""The native ids of threads that only measure, which no meter counts."""


class _Reading(NamedTuple):
    wall_s: float
    cpu_s: float
    machine_cpu_s: float | None
    threads: dict[int, tuple[float | None, float | None]]
    """The seconds on a core and waiting for one, by native id."""
    python_ids: set[int]


class Meter:
    def __init__(self) -> None:
        self.torch_threads = 1
        """How many PyTorch may use."""
        self._gc: GcClock | None = None
        self._last: _Reading | None = None

    def start(self) -> None:
        """Begin a stretch now, and forget one that had begun."""
        self._gc = self._gc or GcClock()
        self._gc.take()
        self._cores = system.usable_cores()
        self._last = _read(python_threads())

    def stop(self) -> None:
        if self._gc is not None:
            self._gc.close()
        self._gc = self._last = None

    @property
    def unread_s(self) -> float | None:
        """The length of the present stretch, or None if the meter is not running."""
        return None if self._last is None else time.perf_counter() - self._last.wall_s

    def read(self, name: str) -> tuple[Process, dict[threading.Thread, Usage]]:
        """End a stretch, and begin the next. Threads that cannot be measured are left out."""
        assert self._last is not None
        assert self._gc is not None
        gc_count, gc_s = self._gc.take()
        threads = python_threads()
        before, now = self._last, _read(threads)
        self._last, wall_s, usages, natives = now, now.wall_s - before.wall_s, {}, 0
        for native_id, (cpu_s, ready_s) in now.threads.items():
            was = before.threads.get(native_id, (0.0, 0.0))
            if (cpu_s := _change(was[0], cpu_s)) is None or native_id in measuring_threads:
                continue
            if native_id in threads:
                usages[threads[native_id]] = Usage(wall_s, cpu_s, _change(was[1], ready_s))
            elif native_id in before.threads and native_id not in before.python_ids:
                natives += cpu_s > _AT_WORK * wall_s
        if any(module in sys.modules for module in _WITH_OWN_THREADS):
            natives = min(natives, self.torch_threads - 1)
        process = Process(
            name,
            wall_s,
            max(0.0, now.cpu_s - before.cpu_s),
            self._cores,
            _change(before.machine_cpu_s, now.machine_cpu_s),
            compute_threads=1 + natives,
            gc_s=gc_s,
            gc_count=gc_count,
            memory=[Memory(wall_s, *sizes)] if (sizes := system.memory_bytes()) else [],
        )
        return process, usages

    def unread_usage(self) -> Usage | None:
        """The calling thread's since the last reading, for one that will be gone at the next."""
        if (last := self._last) is None:
            return None
        cpu_s, was = time.thread_time(), last.threads.get(threading.get_native_id())
        if was is None or was[0] is None:  # When it began is not known.
            return Usage(cpu_s, cpu_s) if was is None else None
        return Usage(time.perf_counter() - last.wall_s, max(0.0, cpu_s - was[0]))


def python_threads() -> dict[int, threading.Thread]:
    return {each.native_id: each for each in threading.enumerate() if each.native_id is not None}


def _read(threads: dict[int, threading.Thread]) -> _Reading:
    # The clocks come first and together: reading a file lets other threads run.
    native_ids = {*threads, *system.all_thread_ids()}
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    on_core = {each: system.thread_cpu_s(each) for each in native_ids}
    seconds = {
        each: (on_core[each], system.thread_ready_s(each) if each in threads else None)
        for each in native_ids
    }
    return _Reading(wall_s, cpu_s, system.machine_cpu_s(), seconds, set(threads))


def _change(before: float | None, now: float | None) -> float | None:
    return None if before is None or now is None else max(0.0, now - before)
