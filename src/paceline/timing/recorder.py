"""Fill a time account as a program runs."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from paceline.timing.account import Account, Lane, Phase, lane_named

_MAX_THREAD_LANES = 32
_OTHER_THREADS = "other threads"


class _ThisThread(threading.local):
    recorder: "Recorder | None" = None


_this_thread = _ThisThread()
_running: list["Recorder"] = []


class Recorder:
    """Charges each stretch of one thread's time to a phase, so that none is counted twice or lost.

    Time passes only inside `running`, where it also receives the spans.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.clock = clock
        self.charged_until = clock()
        self._account = Account()
        self.lane = self._account.lanes[0]
        self._threads: dict[str, Lane] = {}
        self._threads_lock = threading.Lock()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        outer, _this_thread.recorder = _this_thread.recorder, self
        _running.append(self)
        self.charged_until = self.clock()
        try:
            yield
        finally:
            _this_thread.recorder = outer
            _running.remove(self)

    def charge(self, phase: Phase) -> None:
        """Charge the time since the last charge to `phase`."""
        now = self.clock()
        self.lane.phase(phase).add(now - self.charged_until)
        self.charged_until = now

    def add_steps(self, steps: int) -> None:
        self._account.steps += steps

    def continue_from(self, earlier: Account) -> None:
        """Replace the account by one that was saved. Time spent only setting up is added to it."""
        own, self._account, self.lane = self.account, earlier, earlier.lanes[0]
        if not own.steps:
            self.add_lanes(own.lanes)

    def add_lanes(self, lanes: list[Lane]) -> None:
        for lane in lanes:
            lane_named(self._account, lane.name).merge(lane)

    def take_lanes(self, name: str) -> list[Lane]:
        """Hand over what was recorded since the last time, as the lanes of the process `name`."""
        taken = self.account.lanes
        for lane in taken:
            lane.name = name if lane is self.lane else f"{name}, {lane.name}"
        self._account = Account()
        self.lane = self._account.lanes[0]
        return taken

    @property
    def account(self) -> Account:
        """The live account, brought up to date with the other threads' spans."""
        if self._threads:
            with self._threads_lock:
                threads, self._threads = self._threads, {}
            for lane in threads.values():
                known = [
                    each.name for each in self._account.lanes if each.name.startswith("thread ")
                ]
                if lane.name not in known and len(known) >= _MAX_THREAD_LANES:
                    lane.name = _OTHER_THREADS
                self.add_lanes([lane])
        return self._account

    def _add_thread_span(self, name: str, seconds: float) -> None:
        lane_name = f"thread {threading.current_thread().name}"
        with self._threads_lock:
            if lane_name not in self._threads and len(self._threads) >= _MAX_THREAD_LANES:
                lane_name = _OTHER_THREADS
            self._threads.setdefault(lane_name, Lane(lane_name)).span(name).add(seconds)


def record_span(name: str, seconds: float) -> None:
    """Give a span to this thread's recorder, or else to the newest one in the process."""
    recorder = _this_thread.recorder
    if recorder is not None:
        recorder.lane.span(name).add(seconds)
    else:
        for newest in _running[-1:]:
            newest._add_thread_span(name, seconds)
