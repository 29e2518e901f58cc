"""Show the progress of one training run: its steps, speed, mean return and remaining time."""

import math
from time import perf_counter
from typing import TYPE_CHECKING

from paceline.base.display import Display, choose_display, clock_time

if TYPE_CHECKING:
    from rich.console import RenderableType

TERMINAL_INTERVAL_S = 0.25
LINE_INTERVAL_S = 5.0
_MAX_FIRST_DELAY_S = 1.0
_MIN_BAR_WIDTH = 5
_MAX_BAR_WIDTH = 30


class Progress:
    """Draws when the training loop calls it and the display's interval has passed."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self._total_steps = 0
        self._first_step = 0
        self._steps = 0
        self._rollout_steps = 0
        self._mean_return: float | None = None
        self._start_time = 0.0
        self._next_draw_time = math.inf

    def say(self, message: str) -> None:
        """Print a line that stays on the screen."""
        self._display.say(message)

    def begin(self, steps: int, total: int, mean_return: float | None) -> None:
        """Start the clock, for a run that has taken `steps` of its `total` steps."""
        self._total_steps = total
        self._first_step = steps
        self._steps = steps
        self._mean_return = mean_return
        self._start_time = perf_counter()
        interval_s = self._display.interval_s
        if math.isfinite(interval_s):
            self._next_draw_time = self._start_time + min(interval_s, _MAX_FIRST_DELAY_S)

    def on_progress(self, rollout_steps: int) -> float:
        """Note the steps of the unfinished rollout, and draw if it is time to.

        Returns the `perf_counter` time at which to call again.
        """
        self._rollout_steps = rollout_steps
        if perf_counter() >= self._next_draw_time:
            self._draw()
            self._next_draw_time = perf_counter() + self._display.interval_s
        return self._next_draw_time

    def advance(self, steps: int, mean_return: float | None) -> None:
        """Note the run's step count and mean return at the end of an iteration."""
        self._steps = steps
        self._mean_return = mean_return
        self.on_progress(0)

    def end(self) -> None:
        """Draw the final state, if the run began, and close the display."""
        if math.isfinite(self._next_draw_time):
            self._rollout_steps = 0
            self._next_draw_time = math.inf
            self._draw()
        self._display.close()

    def _draw(self) -> None:
        self._display.draw(self._status(), self._render)

    def _status(self) -> str:
        steps = self._steps + self._rollout_steps
        rate = (steps - self._first_step) / (perf_counter() - self._start_time)
        decimals = 0 if rate >= 100 else 1
        mean_return = "unknown" if self._mean_return is None else f"{self._mean_return:.5g}"
        time_left = clock_time(max(0, self._total_steps - steps) / rate) if rate else "-:--"
        return (
            f"{steps:,}/{self._total_steps:,}  {rate:,.{decimals}f} steps/s  "
            f"return {mean_return}  {time_left} left"
        )

    def _render(self, status: str, terminal_width: int) -> "RenderableType":
        """Put a bar to the left of the status, in the columns that the status leaves free."""
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        free_columns = terminal_width - len(status) - 3
        bar_width = max(_MIN_BAR_WIDTH, min(_MAX_BAR_WIDTH, free_columns))
        table = Table.grid(padding=(0, 2))
        table.add_row(
            ProgressBar(self._total_steps, self._steps + self._rollout_steps, bar_width),
            Text(status, no_wrap=True, overflow="ellipsis"),
        )
        return table


def progress_display(shown: bool) -> Progress:
    """Return the progress display for a run. It is silent if `shown` is false."""
    display = choose_display(
        shown,
        terminal_interval_s=TERMINAL_INTERVAL_S,
        line_interval_s=LINE_INTERVAL_S,
        erase_on_close=False,
    )
    return Progress(display)
