"""Call an update kernel, with a second thread for as long as that saves time."""

import functools
from collections.abc import Callable
from time import perf_counter

from paceline.kernels.pairing import FIRST, SECOND, START, STOP, ThreadPair

_MAX_CALL_S = 0.05
"""A kernel returns about this often, so that Ctrl-C and the progress bar need not wait."""
_MIN_WORK_FOR_A_START_S = 0.001
"""Starting a thread for a single pause pays only if the pause is longer than this."""


class UpdateThreads:
    """`kernel(signals, thread, is_paired)` runs updates, and returns the sum of their losses.

    The second thread spins while the environments step. If the steps take longer than the updates,
    that would waste a core, so it then lives only for one pause, which may take several calls.
    """

    def __init__(self, kernel: Callable[..., float], threads: int) -> None:
        self._kernel = kernel
        self._may_pair = threads > 1
        self._pair = ThreadPair()
        self._single_thread_s: float | None = None
        """The time of one update on one thread, when it was last measured."""
        self._ended_at = 0.0
        self._stop = -1
        """The number of the last update of the current pause."""
        self._stepping_s_per_update = 0.0
        """The time between this pause and the one before, for each of this one's updates."""
        self.max_stepping_ratio = 1.0
        """The steps count as slower once they take this many times as long as the updates."""
        self.calls: list[tuple[float, int]] = []
        """The seconds and the number of updates of each call. The caller empties the list."""

    def run(self, done: int, stop: int) -> tuple[int, float]:
        """Do some or all of the updates after number `done`, up to number `stop`.

        Returns the number of the last that was done, and the sum of the losses.
        """
        start = perf_counter()
        update_s = self._single_thread_s
        count = 1 if update_s is None else min(stop - done, int(_MAX_CALL_S / update_s) + 1)
        idle_s = start - self._ended_at
        if stop != self._stop:
            self._stop = stop
            self._stepping_s_per_update = idle_s / (stop - done)
        are_steps_slower = (
            update_s is not None
            and self._stepping_s_per_update > self.max_stepping_ratio * update_s
        )
        if self._may_pair and update_s is not None:
            if self._pair.thread is not None:
                self._pair.leave_out(idle_s)
            elif not are_steps_slower or count * update_s > _MIN_WORK_FOR_A_START_S:
                self._pair = ThreadPair()
                work = functools.partial(self._kernel, self._pair.signals, SECOND, True)
                self._pair.start_second(work, update_s)

        pair = self._pair
        is_paired = pair.thread is not None
        pair.signals[START] = done
        pair.signals[STOP] = done + count
        loss_sum = self._kernel(pair.signals, FIRST, is_paired)
        end = self._ended_at = perf_counter()
        self.calls.append((end - start, count))
        if not is_paired:
            self._single_thread_s = max(end - start, 1e-7) / count
        else:
            pair.end_minibatch(end, count)
            if are_steps_slower and done + count == stop:
                pair.close()
        return done + count, loss_sum

    def rest(self) -> None:
        """Stop the second thread. The next call runs without it, to time one thread again."""
        self._pair.leave_out(perf_counter() - self._ended_at)
        self._pair.close()
        self._single_thread_s = None
