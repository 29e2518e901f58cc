"""Show progress on standard error: redrawn in place in a terminal, and as plain lines elsewhere.

The caller decides when to draw, so nothing here starts a thread. rich is slow to import, so it is
loaded only when a terminal is first drawn on.
"""

import contextlib
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from paceline.base.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

Render = Callable[[str, int], "RenderableType"]
"""Builds what a terminal shows, from the status line and the terminal's width in columns."""


def print_or_drop(text: str, stream: TextIO | None) -> None:
    """Print a notice, unless the stream is closed, full, or read by nobody. The work goes on."""
    if stream is None:
        return
    try:
        print(text, file=stream, flush=True)
    except (OSError, ValueError):
        discard_unwritten(stream)


def discard_unwritten(stream: TextIO) -> None:
    """Empty a stream's buffer, or Python would fail to write it on exit, with code 120."""
    # A stream that is closed, or is no file, has nothing left to write.
    with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as restoring:
        descriptor = stream.fileno()
        original = os.dup(descriptor)
        restoring.callback(os.close, original)
        restoring.callback(os.dup2, original, descriptor)
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), descriptor)
        stream.flush()


class Display:
    """The interface of a display. This base class shows nothing."""

    interval_s = math.inf
    """How long the caller should wait between two calls of `draw`."""

    def say(self, message: str) -> None:
        """Print a line that stays on the screen."""

    def draw(self, status: str, render: Render) -> None:
        """Show the progress so far: in a terminal what `render` builds, and elsewhere `status`."""

    def close(self) -> None:
        """Stop drawing, and restore the terminal."""


class _LineDisplay(Display):
    """Prints each status as a new line, which suits a log file or a notebook."""

    def __init__(self, interval_s: float) -> None:
        self.interval_s = interval_s

    def say(self, message: str) -> None:
        print_or_drop(printable(message), sys.stderr)

    def draw(self, status: str, render: Render) -> None:
        self.say(status)


class _TerminalDisplay(_LineDisplay):
    """Redraws the last lines of a terminal. rich moves whatever else is printed above them."""

    def __init__(self, interval_s: float, erase_on_close: bool) -> None:
        super().__init__(interval_s)
        self._erase_on_close = erase_on_close
        self._live: Live | None = None
        self._has_hung_up = False

    def draw(self, status: str, render: Render) -> None:
        if self._has_hung_up:
            return
        try:
            self._redraw(status, render)
        except OSError:
            self._has_hung_up = True
            self.close()

    def _redraw(self, status: str, render: Render) -> None:
        from rich.console import Console
        from rich.live import Live

        if self._live is None:
            self._live = Live(
                console=Console(stderr=True),
                auto_refresh=False,
                transient=self._erase_on_close,
                # Standard output that goes to a file or a pipe must still arrive there.
                redirect_stdout=_is_terminal(sys.stdout),
            )
            self._live.start()
        self._live.update(render(status, self._live.console.width), refresh=True)

    def close(self) -> None:
        if self._live is not None:
            with contextlib.suppress(OSError):  # A terminal that has hung up needs no restoring.
                self._live.stop()
            if self._has_hung_up:
                discard_unwritten(sys.stderr)


def choose_display(
    shown: bool, *, terminal_interval_s: float, line_interval_s: float, erase_on_close: bool
) -> Display:
    """Return the display that suits standard error, or a silent one if `shown` is false."""
    if not shown:
        return Display()
    if _is_terminal(sys.stderr) and os.environ.get("TERM") != "dumb":
        return _TerminalDisplay(terminal_interval_s, erase_on_close)
    return _LineDisplay(line_interval_s)


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and not getattr(stream, "closed", False) and stream.isatty()


def clock_time(seconds: float) -> str:
    """Format a duration as M:SS, or from an hour on as H:MM:SS."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}:{minutes:02}:{seconds:02}"
    return f"{minutes}:{seconds:02}"
