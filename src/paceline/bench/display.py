"""One progress display for all of a suite's runs, on standard error."""

import math
import sys
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from paceline.base.text import printable, shortened
from paceline.bench.standings import Standing
from paceline.bench.tables import figure
from paceline.ppo.progress import clock_time, is_terminal

_MAX_ROWS = 16


class Display:
    """Shows nothing."""

    interval_s = math.inf

    def say(self, message: str) -> None:
        """Print a line of explanation."""

    def show(self, standings: Sequence[Standing], active: Sequence[Standing]) -> None:
        """Draw all of this call's runs, and of them those that are under way."""

    def close(self) -> None:
        """Give the terminal back."""


class _Lines(Display):
    """For a log file or a notebook."""

    interval_s = 30.0
    _first: tuple[float, int] | None = None

    def say(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)

    def show(self, standings: Sequence[Standing], active: Sequence[Standing]) -> None:
        self.say(self._status(standings))

    def _status(self, standings: Sequence[Standing]) -> str:
        done, now = sum(each.steps for each in standings), perf_counter()
        left = sum(max(0, each.job.steps - each.steps) for each in standings if not each.has_failed)
        began, first = self._first = self._first or (now, done)
        rate = (done - first) / (now - began) if done > first else 0
        finished = sum(each.state == "finished" for each in standings)
        failed = sum(each.has_failed for each in standings)
        runs = f"{finished}/{len(standings)} runs" + f", {failed} failed" * bool(failed)
        pace = f"  {rate:,.0f} steps/s  {clock_time(left / rate)} left" if rate else ""
        return f"{runs}  {done:,}/{done + left:,} steps{pace}"


class _Bars(_Lines):
    """For a terminal."""

    interval_s = 0.5

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        self._live: Any = Live(
            console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
        )

    def say(self, message: str) -> None:
        self._live.console.print(printable(message), markup=False, highlight=False, emoji=False)

    def show(self, standings: Sequence[Standing], active: Sequence[Standing]) -> None:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        rows = Table.grid(padding=(0, 2))
        for each in active[:_MAX_ROWS]:
            figures = f"{each.steps / each.job.steps:4.0%}  return {figure(each.mean_return)}"
            name = Text(shortened(printable(str(each.job)), 36), no_wrap=True)
            rows.add_row(
                name, ProgressBar(each.job.steps, each.steps, 18), Text(figures, no_wrap=True)
            )
        self._live.start()
        self._live.update(Group(rows, Text(self._status(standings))), refresh=True)

    def close(self) -> None:
        self._live.stop()


def suite_display(shown: bool) -> Display:
    if not shown or sys.stderr is None:
        return Display()
    return _Bars() if is_terminal() else _Lines()
