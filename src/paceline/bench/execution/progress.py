"""Show the progress of a suite: a bar for each active run, and one status line for all runs."""

import functools
import math
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING

from paceline.base.display import choose_display, clock_time
from paceline.base.text import printable, shortened
from paceline.bench.results.summaries import RunSummary
from paceline.bench.results.tables import format_score

if TYPE_CHECKING:
    from rich.console import RenderableType

_TERMINAL_INTERVAL_S = 0.5
_LINE_INTERVAL_S = 30.0
_MAX_BARS = 16
_NAME_WIDTH = 36
_BAR_WIDTH = 18


class SuiteProgress:
    """The one progress display of a suite. It is silent if `shown` is false."""

    def __init__(self, shown: bool) -> None:
        self._display = choose_display(
            shown,
            terminal_interval_s=_TERMINAL_INTERVAL_S,
            line_interval_s=_LINE_INTERVAL_S,
            erase_on_close=True,
        )
        self._next_draw_time = -math.inf if math.isfinite(self._display.interval_s) else math.inf
        self._first_draw: tuple[float, int] | None = None
        """The time and the step count at the first draw, from which the speed is measured."""

    def say(self, message: str) -> None:
        """Print a line that stays on the screen."""
        self._display.say(message)

    def is_due(self) -> bool:
        """Whether it is time to call `draw`."""
        return perf_counter() >= self._next_draw_time

    def draw(self, runs: Sequence[RunSummary], active_runs: Sequence[RunSummary]) -> None:
        """Show the totals of `runs`, and in a terminal also a bar for each of `active_runs`."""
        self._next_draw_time = perf_counter() + self._display.interval_s
        self._display.draw(self._status(runs), functools.partial(_render, active_runs))

    def close(self) -> None:
        self._display.close()

    def _status(self, runs: Sequence[RunSummary]) -> str:
        finished = sum(run.state == "finished" for run in runs)
        failed = sum(run.has_failed for run in runs)
        steps_done = sum(run.steps for run in runs)
        steps_left = sum(max(0, run.job.steps - run.steps) for run in runs if not run.has_failed)

        status = f"{finished}/{len(runs)} runs"
        if failed:
            status += f", {failed} failed"
        status += f"  {steps_done:,}/{steps_done + steps_left:,} steps"
        rate = self._steps_per_s(steps_done)
        if rate:
            status += f"  {rate:,.0f} steps/s  {clock_time(steps_left / rate)} left"
        return status

    def _steps_per_s(self, steps_done: int) -> float:
        now = perf_counter()
        if self._first_draw is None:
            self._first_draw = (now, steps_done)
        first_time, first_steps = self._first_draw
        if steps_done <= first_steps:
            return 0.0
        return (steps_done - first_steps) / (now - first_time)


def _render(
    active_runs: Sequence[RunSummary], status: str, _terminal_width: int
) -> "RenderableType":
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for run in active_runs[:_MAX_BARS]:
        name = shortened(printable(str(run.job)), _NAME_WIDTH)
        numbers = f"{run.steps / run.job.steps:4.0%}  return {format_score(run.mean_return)}"
        table.add_row(
            Text(name, no_wrap=True),
            ProgressBar(run.job.steps, run.steps, _BAR_WIDTH),
            Text(numbers, no_wrap=True),
        )
    return Group(table, Text(status))
