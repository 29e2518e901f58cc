"""Keep a number of runs going until each has finished or failed."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from paceline.base.errors import PacelineError
from paceline.bench.display import Display
from paceline.bench.job import Job
from paceline.bench.places import Place, Running
from paceline.bench.process import Order, Outcome
from paceline.bench.standings import Standing, Standings
from paceline.bench.tables import figure
from paceline.ppo.interrupts import Interrupts
from paceline.runs.locks import BusyError
from paceline.runs.status import Presence, cause_of

_POLL_S, _ROOM_S = 0.05, 5.0


class Runner:
    def __init__(self, home: Path, place: Place, display: Display, at_once: int | None) -> None:
        self._home, self._place, self._display = home, place, display
        self._at_once, self._room_at = at_once, 0.0
        self._shares: dict[Path, float] = {}
        """How much of the place a run takes, by the folder of its kind."""
        self._standings = Standings(home)
        self._active: list[tuple[Order, Running]] = []
        self._warnings: set[str] = set()
        self.failures: dict[Path, str] = {}
        """The cause, by the run's path."""

    def run(self, orders: Sequence[Order]) -> None:
        """Ctrl-C or SIGTERM stops each run, and then rises."""
        waiting = deque(orders)
        shown_at = -math.inf
        with Interrupts() as interrupts, contextlib.closing(self._display):
            try:
                while waiting or self._active:
                    interrupts.hold()
                    self._reap()
                    while waiting and self._has_room(waiting[0].job):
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

    def _has_room(self, job: Job) -> bool:
        if self._at_once is not None and (
            len(self._active) >= self._at_once or self._place.has_a_queue
        ):
            return len(self._active) < self._at_once
        if time.monotonic() - self._room_at > _ROOM_S:  # A cluster grows and shrinks.
            self._shares, self._room_at = {}, time.monotonic()
        jobs = [job, *(order.job for order, _ in self._active)]
        for each in jobs:
            if each.path.parent not in self._shares:
                self._shares[each.path.parent] = 1 / max(1, self._place.room_for(each))
        return sum(self._shares[each.path.parent] for each in jobs) < 1 + 1e-9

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
            outcome = running.poll()
            while running.news:
                if (warning := running.news.pop(0)) not in self._warnings:
                    self._warnings.add(warning)
                    self._display.say(f"Warning: {warning}")
            if outcome is not None:
                self._active.remove((order, running))
                running.close()
                self._note(order, outcome)

    def _note(self, order: Order, outcome: Outcome) -> None:
        job, say = order.job, self._display.say
        if outcome.state == "finished":
            say(f"Finished {job}: mean return {figure(self._standings.of(job).mean_return)}")
        elif outcome.state == "busy":
            say(f"Left {job} to the other process that is running it.")
        else:
            self.failures[job.path] = cause = outcome.cause or "It was stopped by a signal."
            Presence(self._home / job.path).end(PacelineError(cause))
            say(f"Failed: {job}. {cause}")
