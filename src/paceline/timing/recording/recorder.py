"""Record phases and spans in a time account."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from paceline.timing.account import Account, add_lane, add_process
from paceline.timing.data.evidence import Phase, Training
from paceline.timing.data.lane import Lane
from paceline.timing.recording.meter import Meter

MAX_THREAD_LANES = 32
OTHER_THREADS = "other threads"
_METER_INTERVAL_S = 0.25


class _ThreadState(threading.local):
    recorder: "Recorder | None" = None


_this_thread = _ThreadState()
_running_recorders: list["Recorder"] = []
span_listeners: list[Callable[[str, float], None]] = []
"""Functions that are called with the name and seconds of every span, in any thread."""
training_listeners: list[Callable[[Training], None]] = []
"""Functions that are told what the program trains with."""


class Recorder:
    """Divides one thread's wall time among the phases.

    Each call of `charge` gives a phase all the time since the previous call, so no time is lost or
    counted twice. Only time inside `running` is counted.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.clock = clock
        self.charged_until = clock()
        """The time of the last charge."""
        self._account = Account()
        self.lane = self._account.lanes[0]
        self._thread_lanes: dict[str, Lane] = {}
        """What other threads have recorded since the account was last read."""
        self._thread_lanes_lock = threading.Lock()
        self.meter = Meter()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Count time from now on, and receive the spans that end inside the block."""
        outer_recorder = _this_thread.recorder
        _this_thread.recorder = self
        _running_recorders.append(self)
        self.charged_until = self.clock()
        try:
            yield
        finally:
            _this_thread.recorder = outer_recorder
            _running_recorders.remove(self)

    @contextlib.contextmanager
    def metering(self) -> Iterator[None]:
        """Run the meter inside the block, so that `measure` can record CPU time and memory."""
        self.meter.start()
        try:
            yield
        finally:
            self.measure(at_least_s=0)
            self.meter.stop()

    def measure(self, at_least_s: float = _METER_INTERVAL_S) -> None:
        """Add a reading of the meter to the account, if `at_least_s` has passed since the last."""
        unread_s = self.meter.unread_s
        if unread_s is None or unread_s < at_least_s:
            return
        process, usages = self.meter.read("main")
        add_process(self._account, process)
        for thread, usage in usages.items():
            if thread is threading.current_thread():
                self.lane.usage = usage.plus(self.lane.usage)
            elif not thread.name.startswith("paceline") and usage.cpu_s:
                with self._thread_lanes_lock:
                    self._lane_of(thread).merge(Lane(thread.name, usage=usage))

    def charge(self, phase: Phase) -> None:
        """Charge the time since the last charge to `phase`."""
        now = self.clock()
        self.lane.phase(phase).add(now - self.charged_until)
        self.charged_until = now

    def add_steps(self, steps: int) -> None:
        self._account.steps += steps

    def note_training(self, training: Training) -> None:
        self._account.training = training
        announce_training(training)

    def continue_from(self, earlier: Account) -> None:
        """Go on recording in a saved account.

        What this recorder has recorded so far is kept if it is only set-up, and dropped otherwise.
        """
        recorded = self.account
        self._account = earlier
        self.lane = earlier.lanes[0]
        for process in earlier.processes:
            process.memory = []  # The memory of the process that saved it says nothing about ours.
        if not recorded.steps:
            self.add(recorded)

    def add(self, part: Account) -> None:
        """Merge in the lanes and processes of another account, but not its steps."""
        for lane in part.lanes:
            add_lane(self._account, lane)
        for process in part.processes:
            add_process(self._account, process)

    def take(self, name: str) -> Account:
        """Return the account so far, with its process renamed to `name`, and start a new one."""
        taken = self.account
        self._account = Account()
        self.lane = self._account.lanes[0]
        return rename_process(taken, name)

    @property
    def account(self) -> Account:
        """The account that is being filled, after merging in what other threads have recorded."""
        if self._thread_lanes:
            with self._thread_lanes_lock:
                new_lanes = self._thread_lanes
                self._thread_lanes = {}
            for lane in new_lanes.values():
                self._merge_thread_lane(lane)
        return self._account

    def _merge_thread_lane(self, lane: Lane) -> None:
        names = [each.name for each in self._account.lanes if each.name.startswith("thread ")]
        if lane.name not in names and len(names) >= MAX_THREAD_LANES:
            lane.name = OTHER_THREADS
        add_lane(self._account, lane)

    def _lane_of(self, thread: threading.Thread) -> Lane:
        """The lane that another thread records in. The caller must hold the lock."""
        name = f"thread {thread.name}"
        if name not in self._thread_lanes and len(self._thread_lanes) >= MAX_THREAD_LANES:
            name = OTHER_THREADS
        return self._thread_lanes.setdefault(name, Lane(name))

    def _add_span_of_other_thread(self, name: str, seconds: float) -> None:
        with self._thread_lanes_lock:
            self._lane_of(threading.current_thread()).span(name).add(seconds)


def rename_process(account: Account, name: str) -> Account:
    """Rename an account's process from `main` to `name`, in place, and return the account.

    The other lanes get `name` as a prefix, so that they can be merged into a parent's account.
    """

    def renamed(old: str) -> str:
        return name if old == "main" else f"{name}, {old}"

    for lane in account.lanes:
        lane.name = renamed(lane.name)
        lane.process = renamed(lane.process)
    for process in account.processes:
        process.name = renamed(process.name)
    return account


def record_span(name: str, seconds: float) -> None:
    """Give a span to this thread's recorder or, if it has none, to the newest one that runs."""
    for listener in span_listeners:
        listener(name, seconds)
    recorder = _this_thread.recorder
    if recorder is not None:
        recorder.lane.span(name).add(seconds)
        return
    newest = _running_recorders[-1:]  # A slice is safe if another thread empties the list.
    if newest:
        newest[0]._add_span_of_other_thread(name, seconds)


def announce_training(training: Training) -> None:
    for listener in training_listeners:
        listener(training)
