"""Start the interpreter of a `Child`, and prepare it before its target runs.

loky starts the interpreter. Unlike multiprocessing, it does not import the user's script there.
"""

import contextlib
import multiprocessing
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from loky.backend import get_context, resource_tracker

from paceline.base.processes.parent_watcher import ParentWatcher
from paceline.base.variables import environment_variables

# With this variable, a file such as `random.py` in the current folder cannot replace a module
# that the new interpreter needs in order to start. After that, it has the parent's `sys.path`.
_SAFE_PATH = "PYTHONSAFEPATH"
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_launch_lock = threading.Lock()  # A launch briefly changes state that all threads share.


class ChildSpec(NamedTuple):
    """The arguments of `Child`, which describes them."""

    target: Callable[..., Any]
    arguments: tuple[Any, ...]
    grace_s: float
    detached: bool
    stderr: Path | None


class _ParentState(NamedTuple):
    """What a child needs to know in order to undo the changes that starting it makes."""

    safe_path_variable: str | None
    has_script_folder_on_path: bool

    @classmethod
    def now(cls) -> "_ParentState":
        return cls(os.environ.get(_SAFE_PATH), not sys.flags.safe_path)


def launch(spec: ChildSpec) -> tuple[Any, Any, Any]:
    """Start a child. Return its `Process`, and our ends of its message pipe and its stop pipe."""
    context = get_context("loky")
    with _launch_lock, _missing_streams_replaced():
        connection, child_connection = context.Pipe()
        stop_reader, stop_writer = context.Pipe(duplex=False)
        process = context.Process(
            target=_run_in_child,
            args=(spec, child_connection, stop_reader, _ParentState.now()),
            daemon=False,
        )
        with environment_variables({_SAFE_PATH: "1"}), _children_allowed(), _stop_signals_blocked():
            process.start()
    child_connection.close()
    stop_reader.close()
    return process, connection, stop_writer


@contextlib.contextmanager
def _missing_streams_replaced() -> Iterator[None]:
    """Stand in for any standard stream that this program was started without.

    Otherwise one of the child's pipes would get that stream's descriptor, which is 0, 1 or 2.
    loky also needs `sys.stdout` and `sys.stderr`, because it flushes them.
    """
    with contextlib.ExitStack() as stack:
        null_files = [stack.enter_context(Path(os.devnull).open("w")) for _ in range(3)]
        if sys.stdout is None:
            stack.enter_context(contextlib.redirect_stdout(null_files[1]))
        if sys.stderr is None:
            stack.enter_context(contextlib.redirect_stderr(null_files[2]))
        yield


@contextlib.contextmanager
def _children_allowed() -> Iterator[None]:
    """Let a daemonic process, such as a worker of a `multiprocessing.Pool`, start a child.

    multiprocessing forbids that for fear of orphans, which `ParentWatcher` rules out.
    """
    this_process = multiprocessing.current_process()
    was_daemon = this_process.daemon
    this_process.daemon = False
    try:
        yield
    finally:
        this_process.daemon = was_daemon


@contextlib.contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    """A child that starts in this block inherits the mask, so no signal hits it as it loads."""
    if sys.platform == "win32":
        yield
        return
    # loky would start these two helper processes later, and starting one unblocks the signals.
    resource_tracker.ensure_running()
    multiprocessing.resource_tracker.ensure_running()
    old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)


def _run_in_child(spec: ChildSpec, connection: Any, stop_reader: Any, parent: _ParentState) -> None:
    if parent.safe_path_variable is None:
        os.environ.pop(_SAFE_PATH, None)
    else:
        os.environ[_SAFE_PATH] = parent.safe_path_variable
    ignore_signal(signal.SIGINT)
    if sys.platform != "win32":
        # Either call makes a new process group. The terminal's Ctrl-C does not reach that group,
        # and one signal to it kills the child together with the processes that it started.
        if spec.detached:
            os.setsid()
            _discard_pending(signal.SIGTERM)  # It was meant for the parent's process group.
        else:
            os.setpgid(0, 0)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    if spec.detached:
        _redirect_streams(spec.stderr)
        # A detached child is like a program of its own. So its own children do not start through
        # loky, and a file beside the user's script, such as `click.py`, shadows no library.
        multiprocessing.set_start_method(None, force=True)
        if parent.has_script_folder_on_path:
            del sys.path[0]
    spec.target(connection, ParentWatcher(stop_reader, spec.grace_s), *spec.arguments)


def _discard_pending(number: int) -> None:
    handler = signal.signal(number, signal.SIG_IGN)
    signal.signal(number, handler)


def ignore_signal(number: int) -> None:
    """Ignore a signal in this process only. Processes that it starts would inherit `SIG_IGN`."""
    signal.signal(number, lambda *_: None)


def _redirect_streams(stderr: Path | None) -> None:
    """Redirect the file descriptors themselves, so that native code's output is caught too."""
    for descriptor, path in enumerate([os.devnull, os.devnull, stderr or os.devnull]):
        opened = os.open(path, os.O_RDWR | os.O_APPEND)
        if opened != descriptor:  # They are equal if the parent has no such stream.
            os.dup2(opened, descriptor)
            os.close(opened)
    # On Windows the old stream objects can write only to a console.
    sys.stdout = _text_stream(1)
    sys.stderr = _text_stream(2)


def _text_stream(descriptor: int) -> Any:
    return os.fdopen(
        descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False
    )
