"""Let Ctrl-C and SIGTERM end a run through the code that saves it."""

import os
import signal
import threading
from typing import Any, Self

_DEFAULT_HANDLERS: dict[signal.Signals, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class Interrupts:
    """Inside the block, both signals raise `KeyboardInterrupt`. `hold` puts that off.

    A signal that the program handles itself is left alone. Off the main thread, where Python runs
    no handlers, this does nothing. A process that is forked inside the block gets the default
    handlers back, since ours would not run while that process is busy in native code.
    """

    def __init__(self) -> None:
        self._taken_signals: list[signal.Signals] = []
        self._is_held = False
        self._is_pending = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number, default in _DEFAULT_HANDLERS.items():
                if signal.getsignal(number) is default:
                    self._taken_signals.append(number)
                    signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number in self._taken_signals:
            signal.signal(number, _DEFAULT_HANDLERS[number])

    def _handle(self, *_: object) -> None:
        self._is_pending = self._is_held
        if not self._is_held:
            raise KeyboardInterrupt

    def hold(self) -> None:
        """Keep any signal pending until `release`."""
        self._is_held = True

    def release(self) -> None:
        """Raise if a signal arrived since `hold`."""
        self._is_held = False
        if self._is_pending:
            self._handle()


class _ForkGuard(threading.local):
    """Blocks our signals across a fork, so that one sent to the child at once is not lost."""

    blocked: tuple[signal.Signals, ...] = ()

    def before(self) -> None:
        ours = [number for number in _DEFAULT_HANDLERS if _is_ours(number)]
        blocked_already = signal.pthread_sigmask(signal.SIG_BLOCK, ours)
        self.blocked = tuple(number for number in ours if number not in blocked_already)

    def after_in_parent(self) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self.blocked)

    def after_in_child(self) -> None:
        for number in filter(_is_ours, _DEFAULT_HANDLERS):
            signal.signal(number, _DEFAULT_HANDLERS[number])
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self.blocked)


def _is_ours(number: signal.Signals) -> bool:
    return isinstance(getattr(signal.getsignal(number), "__self__", None), Interrupts)


if hasattr(os, "register_at_fork"):
    _GUARD = _ForkGuard()
    os.register_at_fork(
        before=_GUARD.before,
        after_in_parent=_GUARD.after_in_parent,
        after_in_child=_GUARD.after_in_child,
    )
