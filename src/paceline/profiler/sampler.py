"""Add samples of their stacks to the tracks of this process's threads."""

import sys
import threading
import time
from types import FrameType

from paceline.profiler.gaps import Sample
from paceline.profiler.networks import NetworkSpotter
from paceline.profiler.stacks import read_stack
from paceline.profiler.ticker import Ticker
from paceline.profiler.track import Track
from paceline.timing import system

# A thread is found at each call that lets go of the GIL, whether that blocks or computes.
_CHANCE_OF_BLOCKING = {"network": 0.05, "library": 0.05, "checks": 0.05}
_TICK_S, _SAMPLE_S, _SLOWEST_SAMPLE_S = 0.003, 0.02, 0.1
_DENSE_FOR_S, _SLOWEST = 0.75, 16


class Sampler:
    def __init__(self, own: Track) -> None:
        """`own` is the track of the calling thread."""
        self.spotter = NetworkSpotter()
        self._own, self._own_cpu_s, self._is_busy = own, time.thread_time(), False
        self._last: dict[Track, tuple[float, float | None]] = {}
        self._last_at: float | None = None
        self._ticker = Ticker(self._on_tick, _TICK_S)
        self._slowness = 1

    def pace(self, age_s: float) -> float:
        """Sample densely at first, for a short program, and half as often each time that its age
        doubles. Returns the seconds until the next call of `sample`."""
        slowness = min(_SLOWEST, 1 << int(age_s / _DENSE_FOR_S).bit_length())
        if slowness != self._slowness:
            self._slowness = slowness
            self._ticker.set_interval(_TICK_S * slowness)
        return min(_SLOWEST_SAMPLE_S, _SAMPLE_S * slowness)

    def stop(self) -> None:
        self._ticker.stop()

    def _on_tick(self, frame: FrameType | None) -> None:
        """This runs inside the user's code, into which nothing may be raised."""
        if self._is_busy:
            return
        try:
            self._is_busy, track, cpu_s = True, self._own, time.thread_time()
            used_s, self._own_cpu_s = cpu_s - self._own_cpu_s, cpu_s
            stack = read_stack(frame)
            track.samples.append(
                Sample(time.perf_counter(), track.state, track.calls, stack, used_s, 0)
            )
        except RecursionError:  # The program is at the limit. The next sample takes this time.
            self._own_cpu_s -= used_s
        finally:
            self._is_busy = False

    def sample(self, tracks: dict[tuple[int, int], Track]) -> None:
        """From another thread. The keys are each thread's Python id and native id."""
        frames, now, last = sys._current_frames(), time.perf_counter(), self._last
        # With our own frame it is a cycle, which would keep the program's variables alive.
        del frames[threading.get_ident()]
        is_ticking, self._last = self._ticker.is_ticking, {}
        last_at, self._last_at = self._last_at, now
        for (ident, native_id), track in tracks.items():
            cpu_s = system.thread_cpu_s(native_id)
            self._last[track] = (now, cpu_s)
            then, cpu_then = last.get(track, (now, cpu_s))
            if track not in last and last_at is not None and cpu_s:  # It may not last for another.
                then, cpu_then = now - min(cpu_s, now - last_at), max(0.0, cpu_s - now + last_at)
            if (frame := frames.get(ident)) is None or then == now:
                continue
            on_s = now - then if cpu_s is None or cpu_then is None else cpu_s - cpu_then
            stack = read_stack(frame)
            off_s = max(0.0, now - then - on_s) * _CHANCE_OF_BLOCKING.get(stack.cause, 1)
            on_s = 0 if is_ticking and track is self._own else on_s
            track.samples.append(Sample(now, track.state, track.calls, stack, on_s, off_s))
            self.spotter.look(frame)
