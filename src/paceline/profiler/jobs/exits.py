"""Run a function as this process ends, whichever way it ends, and tell it which way that was."""

import atexit
import builtins
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from paceline.base.errors import PacelineError, short_repr
from paceline.runs.status import uncaught_error

_exit_handler: Callable[[], None] | None = None
_is_exiting = False
_ending: BaseException | None = None
"""Stands for the signal or the exit code that is ending the process."""


def set_exit_handler(handler: Callable[[], None]) -> None:
    """Call `handler` once: at a normal exit, at `os._exit`, or at an unhandled SIGTERM."""
    global _exit_handler
    _exit_handler = handler
    _intercept_exits()
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)


def clear_exit_handler() -> None:
    """Keep a forked child from running its parent's handler."""
    global _exit_handler
    _exit_handler = None


def what_ended_the_process() -> BaseException | None:
    """For the exit handler: the error, signal or exit code that cut the program short, if any."""
    return (_ending or uncaught_error()) if _is_exiting else uncaught_error()


def watch_exit_codes() -> None:
    """Python does not tell exit handlers the exit code, so the functions that exit are wrapped."""
    for owner, name in ((sys, "exit"), (builtins, "exit"), (builtins, "quit")):
        if hasattr(owner, name):
            setattr(owner, name, _exit_with_witness)


def _exit_with_witness(code: Any = None) -> NoReturn:
    raise _witnessed(SystemExit(code))


def _witnessed(error: SystemExit) -> SystemExit:
    if threading.current_thread() is threading.main_thread():
        vars(error)["_paceline_witness"] = _ExitWitness(error.code)
    return error


class _ExitWitness:
    """Lives as long as a `SystemExit`, and notes its code if that is what ends the program."""

    def __init__(self, code: Any) -> None:
        self._code = code

    def __del__(self) -> None:
        # Python frees an uncaught exception after the program's last frame has ended. It frees
        # the exceptions that were being handled after that, and what is left after the handlers.
        if _ending is None and _exit_handler is not None and sys._getframe().f_back is None:
            _note_exit_code(self._code)


def _note_exit_code(code: Any) -> None:
    global _ending
    if code in (None, 0):
        _ending = SystemExit()
    else:
        _ending = PacelineError(f"The program exited with {short_repr(code)}.")


def _run_exit_handler() -> None:
    global _exit_handler, _is_exiting
    handler, _exit_handler = _exit_handler, None
    if handler is not None:
        _is_exiting = True
        handler()


def _on_sigterm(signal_number: int, _frame: Any) -> None:
    """Run the handler, and then die of the signal as the process would have without it."""
    global _ending
    if not _is_exiting:
        _ending = KeyboardInterrupt()
        try:
            _run_exit_handler()
        finally:
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)


@functools.cache  # Once is enough, also for forked children.
def _intercept_exits() -> None:
    real_exit = os._exit

    @functools.wraps(real_exit)
    def run_handler_and_exit(status: int) -> Any:
        try:
            _note_exit_code(status)
            _run_exit_handler()
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            real_exit(status)

    os._exit = run_handler_and_exit
    atexit.register(_run_exit_handler)
