"""Show how training is going, on standard error. Nothing here starts a thread."""

import math
import os
import sys
from time import perf_counter
from typing import Any

from paceline.base.text import printable


class Progress:
    """Shows nothing. Its subclasses draw when `pulse` finds that it is time to."""

    interval_s = math.inf

    def __init__(self) -> None:
        self._total = self._first_step = self._steps = self._in_flight = 0
        self._mean_return: float | None = None
        self._began = 0.0
        self._due = math.inf

    def say(self, message: str) -> None:
        """Print a line of explanation."""

    def begin(self, steps: int, total: int, mean_return: float | None) -> None:
        self._total, self._first_step, self._began = total, steps, perf_counter()
        self._steps, self._mean_return = steps, mean_return
        self._due = (
            self._began + min(self.interval_s, 1.0) if self.interval_s < math.inf else math.inf
        )

    def pulse(self, in_flight: int) -> float:
        """Note the steps of the rollout in progress, and return when to call again."""
        self._in_flight = in_flight
        if perf_counter() >= self._due:
            self._draw()
            self._due = perf_counter() + self.interval_s
        return self._due

    def advance(self, steps: int, mean_return: float | None) -> None:
        self._steps, self._mean_return = steps, mean_return
        self.pulse(0)

    def end(self) -> None:
        if self._due < math.inf:
            self._in_flight, self._due = 0, math.inf
            self._draw()

    def _draw(self) -> None:
        raise NotImplementedError

    def _status(self) -> str:
        steps = self._steps + self._in_flight
        rate = (steps - self._first_step) / (perf_counter() - self._began)
        mean_return = "unknown" if self._mean_return is None else f"{self._mean_return:.5g}"
        left = clock_time(max(0, self._total - steps) / rate) if rate else "-:--"
        return (
            f"{steps:,}/{self._total:,}  {rate:,.{0 if rate >= 100 else 1}f} steps/s  "
            f"return {mean_return}  {left} left"
        )


def clock_time(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{second:02}"
        if minutes >= 60
        else f"{minutes}:{second:02}"
    )


class _Lines(Progress):
    """For a log file or a notebook."""

    interval_s = 5.0

    def say(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)

    def _draw(self) -> None:
        self.say(self._status())


class _Bar(_Lines):
    """For a terminal."""

    interval_s = 0.25
    _live: Any = None

    def _draw(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if self._live is None:
            # What the user prints goes above the bar, unless it is meant for somewhere else.
            console = Console(stderr=True)
            self._live = Live(
                console=console, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
            )
            self._live.start()
        status = self._status()
        row = Table.grid(padding=(0, 2))
        width = max(5, min(30, self._live.console.width - len(status) - 3))
        row.add_row(
            ProgressBar(self._total, self._steps + self._in_flight, width),
            Text(status, no_wrap=True, overflow="ellipsis"),
        )
        self._live.update(row, refresh=True)

    def end(self) -> None:
        super().end()
        if self._live is not None:
            self._live.stop()


def progress_display(shown: bool) -> Progress:
    if not shown or sys.stderr is None:
        return Progress()
    return _Bar() if is_terminal() else _Lines()


def is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
