"""Time the garbage collector with a callback that runs no Python code.

A signal that comes during a collection is handled by the next Python code to run. Were that the
callback, the collector would drop the `KeyboardInterrupt`, and the program would miss its Ctrl-C.
"""

import gc
import itertools
import operator
from collections import deque
from collections.abc import Iterator
from functools import partial
from time import perf_counter


def _advancing(iterator: Iterator[None]) -> property:
    return property(partial(next, iterator))


class GcClock:
    """Runs from its making until `close`."""

    def __init__(self) -> None:
        self._taken = (0, 0.0)
        self._totals = deque([self._taken], maxlen=1)
        began, now = deque([perf_counter()], maxlen=1), iter(perf_counter, None)
        seconds = map(operator.sub, now, map(began.__getitem__, itertools.repeat(0)))

        class Moments:
            start = _advancing(map(began.append, now))
            stop = _advancing(map(self._totals.append, enumerate(itertools.accumulate(seconds), 1)))

        # The collector calls it with "start" or "stop", and a dict that serves as the default.
        self._callback = partial(getattr, Moments())
        gc.callbacks.append(self._callback)

    def take(self) -> tuple[int, float]:
        """The number of collections since the last call, and their seconds."""
        before, self._taken = self._taken, self._totals[0]
        return self._taken[0] - before[0], self._taken[1] - before[1]

    def close(self) -> None:
        if self._callback in gc.callbacks:
            gc.callbacks.remove(self._callback)
