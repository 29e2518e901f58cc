"""Call a function with the main thread's frame, each few milliseconds of its CPU time, on Linux.

A sampling thread sees the main thread only where that lets go of the GIL, which in a PyTorch
program is never in the environment. A signal has no such bias. This one's timer runs only while
the thread does, so that it cuts no sleep short, and it outlives neither a fork nor an exec.
"""

import contextlib
import ctypes
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from paceline.timing import system

_TO_ONE_THREAD = 4  # SIGEV_THREAD_ID


class _Event(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("thread", ctypes.c_int),
        ("rest", ctypes.c_char * 64),
    )


class Ticker:
    def __init__(self, on_tick: Callable[[FrameType | None], None], interval_s: float) -> None:
        """Does nothing outside Linux's main thread, or if the program has a use for the signal."""
        self._on_tick, self._timer = on_tick, ctypes.c_void_p()
        self._is_running = False
        if not system.IS_LINUX or threading.current_thread() is not threading.main_thread():
            return
        self._libc: Any = ctypes.CDLL(None)
        if not hasattr(self._libc, "timer_create"):
            self._libc = ctypes.CDLL("librt.so.1")
        # This signal is ignored by default, and rarely used.
        self._previous: Any = signal.getsignal(signal.SIGURG)
        if self._previous != signal.SIG_DFL and not isinstance(self._previous, Ticker):
            return
        thread = threading.get_native_id()
        event = _Event(None, signal.SIGURG, _TO_ONE_THREAD, thread)
        clock = system.thread_clock(thread)
        if self._libc.timer_create(clock, ctypes.byref(event), ctypes.byref(self._timer)):
            return
        signal.signal(signal.SIGURG, self)
        signal.siginterrupt(signal.SIGURG, False)
        self._is_running = True
        self.set_interval(interval_s)

    def set_interval(self, seconds: float) -> None:
        """To less than a second."""
        if self._is_running:
            schedule = (ctypes.c_long * 4)(*[0, round(seconds * 1e9)] * 2)
            self._libc.timer_settime(self._timer, 0, schedule, None)

    @property
    def is_ticking(self) -> bool:
        return self._is_running and signal.getsignal(signal.SIGURG) is self

    def __call__(self, _number: int, frame: FrameType | None) -> None:
        if self._is_running and _has_wakeup_file():
            self.stop()
        elif self._is_running:
            self._on_tick(frame)

    def stop(self) -> None:
        if self.is_ticking and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGURG, self._previous)
        if self._is_running:
            self._is_running = False
            self._libc.timer_delete(self._timer)


def _has_wakeup_file() -> bool:
    """An event loop's. Each tick would write to it, until it had no room for real signals."""
    if (descriptor := signal.set_wakeup_fd(-1)) != -1:
        with contextlib.suppress(OSError, ValueError):  # The program has closed it.
            signal.set_wakeup_fd(descriptor)
    return descriptor != -1
