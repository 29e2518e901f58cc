"""A second thread that shares an update's minibatches, and synchronises in compiled code.

Waking a sleeping thread takes longer than a small minibatch does, so the two wait for each other by
spinning. That pays only while each has a core to itself. `ThreadPair` therefore times the
minibatches, and stops the second thread if the two are slower than one was.
"""

import ctypes
import functools
import sys
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from paceline.kernels.jit import helper
from paceline.kernels.simd import INDEX, intrinsic

# The threads share an int64 vector, `signals`, with the indices below. At FIRST and SECOND, each
# thread counts the barriers that it has reached, in a cache line of its own. START, STOP and STATUS
# are for the caller: the range of samples to work on, and the outcome.
FIRST, SECOND = 0, 16
START, STOP, STATUS, _YIELD_ADDRESS, _N_SIGNALS = range(32, 37)
_CLOSED = 2**62
"""The first thread's count once the pair is closed. It is so large that every barrier opens."""
_SPINS_BEFORE_YIELD = 4000
"""A waiting thread spins this often, for about a microsecond, before it offers its core."""
_TOLERATED_DELAY_S = 0.001
"""The pair may fall behind one thread's pace by this long, plus the time of two minibatches."""
_BACKOFF_FACTOR = 30
"""After a pair has lost time, no second thread starts for this many times the loss."""
_MAX_BACKOFF_S = 5.0
"""The back-off is limited, since a delay may have another cause, such as Ctrl-Z or a debugger."""


def _element_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the address of `signals[index]`, from an intrinsic's first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@intrinsic
def _load_acquire(_: Any, signals: Any, index: Any) -> Any:
    """Read `signals[index]`. Whatever its writer wrote before that is then visible too."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _element_pointer(context, builder, signature, values)
        return builder.load_atomic(pointer, "acquire", align=8)

    return INDEX(signals, INDEX), generate


@intrinsic
def _store_release(_: Any, signals: Any, index: Any, value: Any) -> Any:
    """Set `signals[index]`, after all of this thread's earlier writes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _element_pointer(context, builder, signature, values)
        builder.store_atomic(values[2], pointer, "release", align=8)

    return types.void(signals, INDEX, INDEX), generate


@intrinsic
def _call_address(_: Any, address: Any) -> Any:
    """Call the C function `int f(void)` at `address`."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        function_type = ir.FunctionType(ir.IntType(32), [])
        builder.call(builder.inttoptr(values[0], function_type.as_pointer()), [])

    return types.void(INDEX), generate


@helper
def is_second_ready(signals: Any) -> bool:
    """Whether the second thread has reached its first barrier, and the pair is still open."""
    return bool(signals[FIRST] != _CLOSED and _load_acquire(signals, SECOND) > 0)


@helper
def barrier(signals: Any, thread: int) -> bool:
    """Wait until the other thread has reached this barrier too. Return False if the pair is closed.

    `thread` is the caller: FIRST or SECOND.
    """
    count = signals[thread] + 1
    spins = 0
    _store_release(signals, thread, count)
    other_thread = FIRST + SECOND - thread
    while _load_acquire(signals, other_thread) < count:
        spins += 1
        if spins > _SPINS_BEFORE_YIELD:
            _call_address(signals[_YIELD_ADDRESS])
    return bool(signals[FIRST] != _CLOSED)


@functools.cache
def _yield_address() -> int:
    """The address of the system's function that lets another thread run on this core."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class ThreadPair:
    """The calling thread and, while it saves time, a second one. A pair lasts for one update."""

    _backoff_until = 0.0  # All pairs share this, since the cause is a busy machine.

    def __init__(self) -> None:
        self.signals = np.zeros(_N_SIGNALS, np.int64)
        self.thread: threading.Thread | None = None
        self._single_thread_s = 0.0
        """The time that a minibatch takes on one thread."""
        self._single_thread_end = 0.0
        """The clock time at which one thread would have finished the minibatches so far."""

    def start_second(self, work: Callable[[], object], single_thread_s: float) -> None:
        """Run `work` on a second thread, unless an earlier pair has lost time too recently."""
        now = perf_counter()
        if now < ThreadPair._backoff_until:
            return
        self._single_thread_s = single_thread_s
        self._single_thread_end = now
        self.signals[_YIELD_ADDRESS] = _yield_address()
        self.thread = threading.Thread(target=work, name="paceline-second", daemon=True)
        try:
            self.thread.start()
        except RuntimeError:  # The system allows no more threads. One gives the same results.
            self.thread = None

    def leave_out(self, seconds: float) -> None:
        """Do not hold this time against the pair, because it was spent on other work."""
        self._single_thread_end += seconds

    def end_minibatch(self, now: float, count: int = 1) -> None:
        """Count minibatches that ended at `now`, and close the pair if it has fallen behind."""
        self._single_thread_end += count * self._single_thread_s
        if now > self._single_thread_end + _TOLERATED_DELAY_S + 2 * self._single_thread_s:
            self.close()

    def close(self) -> None:
        """Stop the second thread once it has done its share. Call this between minibatches."""
        self.signals[FIRST] = _CLOSED
        if self.thread is None:
            return
        if self.thread.is_alive():
            self.thread.join()
        self.thread = None
        now = perf_counter()
        lost_s = now - self._single_thread_end  # It is negative if the pair saved time.
        ThreadPair._backoff_until = now + min(_BACKOFF_FACTOR * lost_s, _MAX_BACKOFF_S)
