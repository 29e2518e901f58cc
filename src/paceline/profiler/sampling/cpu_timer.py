"""A timer that interrupts the main thread every few milliseconds of its CPU time, on Linux.

A sampling thread sees the main thread only where that releases the GIL, which in a PyTorch program
is never in the environment. A signal has no such bias. The timer runs only while the thread does,
so it cuts no sleep short. It survives neither a fork nor an exec.
"""

import contextlib
import ctypes
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from paceline.timing import system

_SIGEV_THREAD_ID = 4
"""Linux's flag for sending a timer's signal to one thread."""


class _SignalEvent(ctypes.Structure):
    """C's `struct sigevent`."""

    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("thread", ctypes.c_int),
        ("padding", ctypes.c_char * 64),
    )


class CpuTimer:
    """Calls `on_tick` with the interrupted frame. The timer is its own signal handler.

    It uses SIGURG, which is ignored by default and rarely used. It never starts on another system,
    outside the main thread, or if the program handles that signal.
    """

    def __init__(self, on_tick: Callable[[FrameType | None], None], interval_s: float) -> None:
        self._on_tick = on_tick
        self._timer_id = ctypes.c_void_p()
        self._is_running = False
        if not system.IS_LINUX or threading.current_thread() is not threading.main_thread():
            return
        self._libc: Any = ctypes.CDLL(None)
        if not hasattr(self._libc, "timer_create"):  # Before glibc 2.34.
            self._libc = ctypes.CDLL("librt.so.1")
        handler = signal.getsignal(signal.SIGURG)
        if handler != signal.SIG_DFL and not isinstance(handler, CpuTimer):
            return
        self._previous_handler: Any = handler
        native_id = threading.get_native_id()
        event = _SignalEvent(None, signal.SIGURG, _SIGEV_THREAD_ID, native_id)
        clock = system.thread_clock(native_id)
        if self._libc.timer_create(clock, ctypes.byref(event), ctypes.byref(self._timer_id)) != 0:
            return
        signal.signal(signal.SIGURG, self)
        signal.siginterrupt(signal.SIGURG, False)
        self._is_running = True
        self.set_interval(interval_s)

    def set_interval(self, seconds: float) -> None:
        """Set the time between ticks, which must be less than a second."""
        if self._is_running:
            nanoseconds = round(seconds * 1e9)
            # C's `struct itimerspec`: the interval, and then the time until the first tick.
            schedule = (ctypes.c_long * 4)(0, nanoseconds, 0, nanoseconds)
            self._libc.timer_settime(self._timer_id, 0, schedule, None)

    @property
    def is_active(self) -> bool:
        """Whether the timer runs, and nothing has replaced it as the signal's handler."""
        return self._is_running and signal.getsignal(signal.SIGURG) is self

    def __call__(self, _signal_number: int, frame: FrameType | None) -> None:
        if not self._is_running:
            return
        if _has_wakeup_file():
            self.stop()
        else:
            self._on_tick(frame)

    def stop(self) -> None:
        if self.is_active and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGURG, self._previous_handler)
        if self._is_running:
            self._is_running = False
            self._libc.timer_delete(self._timer_id)


def _has_wakeup_file() -> bool:
    """Whether an event loop has asked Python to write every signal to a file.

    Ticks would fill that file, until it had no room for the program's real signals.
    """
    descriptor = signal.set_wakeup_fd(-1)  # Setting it is the only way to read it.
    if descriptor == -1:
        return False
    with contextlib.suppress(OSError, ValueError):  # The program has closed the file.
        signal.set_wakeup_fd(descriptor)
    return True
