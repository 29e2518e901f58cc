"""Let Ctrl-C and SIGTERM end a run through the path that saves it."""

import signal
import threading
from typing import Any, Self

_DEFAULTS = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


class Interrupts:
    """Inside the block both raise `KeyboardInterrupt`, except while they are held.

    A signal that the program handles itself is left alone, as is everything off the main thread.
    """

    def __init__(self) -> None:
        self._replaced: dict[signal.Signals, Any] = {}
        self._is_held = self._has_arrived = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number, default in _DEFAULTS.items():
                if signal.getsignal(number) is default:
                    self._replaced[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._replaced.items():
            signal.signal(number, handler)

    def _handle(self, *_: object) -> None:
        self._has_arrived = self._is_held
        if not self._is_held:
            raise KeyboardInterrupt

    def hold(self) -> None:
        self._is_held = True

    def release(self) -> None:
        """Raise if a signal arrived while they were held."""
        self._is_held = False
        if self._has_arrived:
            self._handle()
