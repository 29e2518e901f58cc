"""Time the garbage collector with a callback that runs no Python code.

A signal that arrives during a collection is handled by the next Python code to run. If that code
were our callback, the collector would discard the `KeyboardInterrupt`, and the program would miss
its Ctrl-C. So the callback is put together from iterators and functions that are written in C. It
does the same as this:

    def callback(phase, info):
        if phase == "start":
            started_at = perf_counter()
        else:
            count += 1
            total_s += perf_counter() - started_at
"""

import gc
import itertools
import operator
from collections import deque
from collections.abc import Iterator
from functools import partial
from time import perf_counter


def _property_that_advances(iterator: Iterator[None]) -> property:
    """A property that takes one item from the iterator each time that it is read."""
    return property(partial(next, iterator))


class GcClock:
    """Counts and times garbage collections, from when it is made until `close` is called."""

    def __init__(self) -> None:
        self._totals_at_last_take = (0, 0.0)
        # A deque of length 1 serves as a variable, which its `append` method sets.
        self._totals = deque([self._totals_at_last_take], maxlen=1)
        started_at = deque([perf_counter()], maxlen=1)

        clock_readings = iter(perf_counter, None)
        start_times = map(started_at.__getitem__, itertools.repeat(0))
        durations = map(operator.sub, clock_readings, start_times)
        counts_and_totals = enumerate(itertools.accumulate(durations), 1)

        class Handlers:
            start = _property_that_advances(map(started_at.append, clock_readings))
            stop = _property_that_advances(map(self._totals.append, counts_and_totals))

        # The collector passes "start" or "stop", which `getattr` takes as the attribute's name,
        # and a dict, which it takes as the default.
        self._callback = partial(getattr, Handlers())
        gc.callbacks.append(self._callback)

    def take(self) -> tuple[int, float]:
        """Return the number of collections since the last call, and their total seconds."""
        count_before, seconds_before = self._totals_at_last_take
        count, seconds = self._totals[0]
        self._totals_at_last_take = (count, seconds)
        return count - count_before, seconds - seconds_before

    def close(self) -> None:
        if self._callback in gc.callbacks:
            gc.callbacks.remove(self._callback)
