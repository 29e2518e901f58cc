"""Keep a number of runs going until each has finished or failed."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from paceline.base.errors import PacelineError
from paceline.bench.display import Display
from paceline.bench.places import Place, Running
from paceline.bench.process import Order, Outcome
from paceline.bench.standings import Standing, Standings
from paceline.bench.tables import figure
from paceline.ppo.interrupts import Interrupts
from paceline.runs.locks import BusyError
from paceline.runs.status import Presence, cause_of

_POLL_S = 0.05


class Runner:
    def __init__(self, home: Path, place: Place, display: Display) -> None:
        self._home, self._place, self._display = home, place, display
        self._standings = Standings(home)
        self._active: list[tuple[Order, Running]] = []
        self._warnings: set[str] = set()
        self.failures: dict[Path, str] = {}
        """The cause, by the run's path."""

    def run(self, orders: Sequence[Order], at_once: int) -> None:
        """Ctrl-C or SIGTERM has each run save itself, and then rises."""
        waiting = deque(orders)
        shown_at = -math.inf
        with Interrupts() as interrupts, contextlib.closing(self._display):
            try:
                while waiting or self._active:
                    interrupts.hold()
                    self._reap()
                    while waiting and len(self._active) < at_once:
                        self._start(waiting.popleft())
                    interrupts.release()
                    if time.monotonic() - shown_at >= self._display.interval_s < math.inf:
                        shown_at = time.monotonic()
                        self._show(orders)
                    time.sleep(_POLL_S)
            finally:
                with contextlib.ExitStack() as closing:
                    for _, running in self._active:
                        closing.callback(running.close)
                        running.stop()

    def _show(self, orders: Sequence[Order]) -> None:
        def standing(order: Order) -> Standing:
            found = self._standings.of(order.job)
            is_old_news = found.has_failed and order.job.path not in self.failures
            return found._replace(state="waiting") if is_old_news else found

        active = [standing(order) for order, _ in self._active]
        self._display.show([standing(order) for order in orders], active)

    def _start(self, order: Order) -> None:
        try:
            self._active.append((order, self._place.start(order, self._home / order.job.path)))
        except BusyError as error:
            self._note(order, Outcome("busy", str(error)))
        except PacelineError as error:
            self._note(order, Outcome("failed", cause_of(error)))

    def _reap(self) -> None:
        for order, running in list(self._active):
            if (outcome := running.poll()) is not None:
                self._active.remove((order, running))
                running.close()
                self._note(order, outcome)

    def _note(self, order: Order, outcome: Outcome) -> None:
        job, say = order.job, self._display.say
        for warning in outcome.warnings:
            if warning not in self._warnings:
                self._warnings.add(warning)
                say(f"Warning: {warning}")
        if outcome.state == "finished":
            say(f"Finished {job}: mean return {figure(self._standings.of(job).mean_return)}")
        elif outcome.state == "busy":
            say(f"Left {job} to the other process that is running it.")
        else:
            self.failures[job.path] = cause = outcome.cause or "It was stopped by a signal."
            Presence(self._home / job.path).end(PacelineError(cause))
            say(f"Failed: {job}. {cause}")
