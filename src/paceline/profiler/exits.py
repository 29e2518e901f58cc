"""Have the last word in this process, however it ends."""

import atexit
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

_last_words: Callable[[], None] | None = None
_is_exiting = False


def at_any_exit(function: Callable[[], None]) -> None:
    """Call it once: at a normal exit, at `os._exit`, or at a SIGTERM that nothing handles."""
    global _last_words
    _last_words = function
    _catch_exits()
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)


def forget() -> None:
    """In a forked child, which is not to speak for its parent."""
    global _last_words
    _last_words = None


def _say_last_words() -> None:
    global _last_words, _is_exiting
    function, _last_words = _last_words, None
    if function is not None:
        _is_exiting = True
        function()


def _on_sigterm(number: int, _: Any) -> None:
    if not _is_exiting:
        try:
            _say_last_words()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


@functools.cache
def _catch_exits() -> None:
    real_exit = os._exit

    @functools.wraps(real_exit)
    def exit_now(status: int) -> Any:
        try:
            _say_last_words()
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            real_exit(status)

    os._exit = exit_now
    atexit.register(_say_last_words)
