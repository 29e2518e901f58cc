"""A second thread for the length of an update, which meets the first in compiled code.

Waking a thread takes longer than a small minibatch does, so the two wait for each other by
spinning. That pays only while each has a core to itself, which `Pair` finds out by the clock.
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

from paceline.ppo.fused.simd import INDEX, intrinsic
from paceline.ppo.jit import helper

# `signals` is an int64 vector. Each thread counts its meetings in a cache line of its own.
FIRST, SECOND = 0, 16
START, STOP, STATUS, _GIVE_WAY, _N_SIGNALS = range(32, 37)
_DISMISSED = 2**62
_SPINS = 4000
"""About a microsecond of looking, before the core is offered to others."""
_PATIENCE_S, _REST_FACTOR = 0.001, 30
_LONGEST_REST_S = 5.0
"""A delay may have another cause, such as Ctrl-Z or a debugger."""


def _cell(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@intrinsic
def _read(_: Any, signals: Any, index: Any) -> Any:
    """What the other thread wrote before it stored this value is then visible too."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_cell(context, builder, signature, values), "acquire", 8)

    return INDEX(signals, INDEX), generate


@intrinsic
def _publish(_: Any, signals: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[2], _cell(context, builder, signature, values), "release", 8)

    return types.void(signals, INDEX, INDEX), generate


@intrinsic
def _call(_: Any, address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        function = ir.FunctionType(ir.IntType(32), [])
        builder.call(builder.inttoptr(values[0], function.as_pointer()), [])

    return types.void(INDEX), generate


@helper
def has_arrived(signals: Any) -> bool:
    """Whether the second thread is there to share the work."""
    return bool(signals[FIRST] != _DISMISSED and _read(signals, SECOND) > 0)


@helper
def meet(signals: Any, side: int) -> bool:
    """Wait until the other thread has come as far. False if it has dismissed this one."""
    count, spins = signals[side] + 1, 0
    _publish(signals, side, count)
    while _read(signals, FIRST + SECOND - side) < count:
        spins += 1
        if spins > _SPINS:
            _call(signals[_GIVE_WAY])
    return bool(signals[FIRST] != _DISMISSED)


@functools.cache
def _yield_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Pair:
    """For one update. A second thread that has cost time stays away 30 times as long."""

    _rests_until = 0.0  # For the whole process: it is the machine that is busy.

    def __init__(self) -> None:
        self.signals = np.zeros(_N_SIGNALS, np.int64)
        self.thread: threading.Thread | None = None
        self._alone_s = self._due = 0.0
        """What a minibatch takes one thread, and when one thread would be where the two are."""

    def invite(self, work: Callable[[], object], alone_s: float) -> None:
        if (now := perf_counter()) >= Pair._rests_until:
            self._alone_s, self._due, self.signals[_GIVE_WAY] = alone_s, now, _yield_address()
            self.thread = threading.Thread(target=work, name="paceline-second", daemon=True)
            try:
                self.thread.start()
            except RuntimeError:  # The system allows no more. One thread gives the same bits.
                self.thread = None

    def note_minibatch(self, now: float) -> None:
        self._due += self._alone_s
        if now > self._due + _PATIENCE_S + 2 * self._alone_s:
            self.close()

    def close(self) -> None:
        """Between two minibatches. The second thread finishes its last step first."""
        self.signals[FIRST] = _DISMISSED
        if self.thread is not None and self.thread.is_alive():
            self.thread.join()
        if self.thread is not None:
            self.thread, now = None, perf_counter()
            Pair._rests_until = now + min(_REST_FACTOR * (now - self._due), _LONGEST_REST_S)
