"""Fill a time account as a program runs."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from paceline.timing.account import Account, Lane, Phase, add_lane, add_process
from paceline.timing.meter import Meter

MAX_THREAD_LANES = 32
OTHER_THREADS = "other threads"
_METER_EVERY_S = 0.25


class _ThisThread(threading.local):
    recorder: "Recorder | None" = None


_this_thread = _ThisThread()
_running: list["Recorder"] = []
span_listeners: list[Callable[[str, float], None]] = []
"""These hear of every span, whichever recorder gets it."""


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
        self.meter = Meter()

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

    @contextlib.contextmanager
    def metering(self) -> Iterator[None]:
        """Meanwhile, `measure` adds what the operating system knows to the account."""
        self.meter.start()
        try:
            yield
        finally:
            self.measure(at_least_s=0)
            self.meter.stop()

    def measure(self, at_least_s: float = _METER_EVERY_S) -> None:
        """Read the meter, unless that was done less than `at_least_s` ago."""
        if (unread_s := self.meter.unread_s) is None or unread_s < at_least_s:
            return
        process, usages = self.meter.read("main")
        add_process(self._account, process)
        for thread, usage in usages.items():
            if thread is threading.current_thread():
                self.lane.usage = usage.plus(self.lane.usage)
            elif not thread.name.startswith("paceline") and usage.cpu_s:
                with self._threads_lock:
                    self._thread_lane(thread).merge(Lane(thread.name, usage=usage))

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
        for process in earlier.processes:
            process.memory = []  # It was another process's.
        if not own.steps:
            self.add(own)

    def add(self, part: Account) -> None:
        for lane in part.lanes:
            add_lane(self._account, lane)
        for process in part.processes:
            add_process(self._account, process)

    def take(self, name: str) -> Account:
        """Hand over what was recorded since the last time, as that of the process `name`."""
        taken, self._account = self.account, Account()
        self.lane = self._account.lanes[0]
        return rename_process(taken, name)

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
                if lane.name not in known and len(known) >= MAX_THREAD_LANES:
                    lane.name = OTHER_THREADS
                add_lane(self._account, lane)
        return self._account

    def _thread_lane(self, thread: threading.Thread) -> Lane:
        name = f"thread {thread.name}"
        if name not in self._threads and len(self._threads) >= MAX_THREAD_LANES:
            name = OTHER_THREADS
        return self._threads.setdefault(name, Lane(name))

    def _add_thread_span(self, name: str, seconds: float) -> None:
        with self._threads_lock:
            self._thread_lane(threading.current_thread()).span(name).add(seconds)


def rename_process(account: Account, name: str) -> Account:
    """Make the account of a process that called itself main that of the process `name`."""

    def renamed(old: str) -> str:
        return name if old == "main" else f"{name}, {old}"

    for lane in account.lanes:
        lane.name, lane.process = renamed(lane.name), renamed(lane.process)
    for process in account.processes:
        process.name = renamed(process.name)
    return account


def record_span(name: str, seconds: float) -> None:
    """Give a span to this thread's recorder, or else to the newest one in the process."""
    for listener in span_listeners:
        listener(name, seconds)
    recorder = _this_thread.recorder
    if recorder is not None:
        recorder.lane.span(name).add(seconds)
    else:
        for newest in _running[-1:]:
            newest._add_thread_span(name, seconds)
