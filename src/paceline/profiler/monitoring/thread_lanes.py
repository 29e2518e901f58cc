"""Keep the lanes of a process's threads, as threads start and end."""

import copy
import re
import threading
from time import perf_counter

from paceline.profiler.attribution.costs import merge_costs
from paceline.profiler.attribution.lane_builder import LaneBuilder
from paceline.profiler.hooking.readings import Listener
from paceline.timing.account import Account, Lane, add_lane
from paceline.timing.data.evidence import Usage
from paceline.timing.recording import recorder

_IDLE_CPU_SHARE = 0.001


class ThreadLanes:
    """A `LaneBuilder` for each living thread, and the finished lanes of the threads that ended.

    The thread that makes this object gets the main lane.
    """

    def __init__(self, listener: Listener) -> None:
        self.main = LaneBuilder("main", listener)
        self._listener = listener
        self._builders = {threading.current_thread(): self.main}
        self._finished = Account()
        """The steps and the lanes of ended threads, and of profiles nested in this one."""
        self._just_ended: list[tuple[threading.Thread, float, Usage]] = []
        """Each thread that ended since `take_readings`, when it did, and its last usage."""

    @property
    def builders(self) -> list[LaneBuilder]:
        """The builders as a new list, since any thread may add its own. The main one is first."""
        return list(self._builders.values())

    @property
    def steps(self) -> int:
        return self._finished.steps + sum(builder.steps for builder in self.builders)

    def builder_of(self, thread: threading.Thread) -> LaneBuilder:
        if thread not in self._builders:
            builder = LaneBuilder(f"thread {thread.name}", self._listener)
            self._builders.setdefault(thread, builder)  # Another thread may have added one first.
        return self._builders[thread]

    def note_thread_end(self, unread_usage: Usage) -> None:
        """Note that the calling thread is ending, with the usage that the meter has not read."""
        self._just_ended.append((threading.current_thread(), perf_counter(), unread_usage))

    def forget_usage(self) -> None:
        self._just_ended.clear()
        for builder in self.builders:
            builder.usage = None

    def add_nested_profile(self, inner: Account) -> None:
        """Add the account of a profile that had the hooks for a while, in place of that time."""
        readings = self.main.readings
        readings.interval_start += inner.wall_s
        readings.created_at += inner.wall_s
        readings.end_setup(perf_counter())
        self._finished.steps += inner.steps
        self._finished.evaluation_steps += inner.evaluation_steps
        for lane in copy.deepcopy(inner.lanes):
            if lane.process == "main":  # Our own meter has measured this process all along.
                lane.usage = None
            add_lane(self._finished, lane)

    def take_readings(self) -> None:
        """Bring every builder up to date, and finish the lanes of the threads that have ended."""
        # These three come in this order so that a thread that starts or ends now loses nothing.
        builders = list(self._builders.items())
        alive = set(threading.enumerate())
        end_times = self._take_just_ended()
        for thread, builder in builders:
            builder.take_readings()
            if thread not in alive and builder is not self.main:
                self._finished.steps += self._builders.pop(thread).steps
                self._finished.evaluation_steps += builder.evaluation_steps
                lane = builder.build(end_times.get(thread) or perf_counter())
                if builder.readings.setup_ended_at is None:
                    lane.name = _name_without_number(thread)
                _add_thread_lane(self._finished, lane, builder)
        if end_times:
            for lane in self._finished.lanes:
                lane.costs = merge_costs(lane.costs)

    def _take_just_ended(self) -> dict[threading.Thread, float]:
        """Add the last usage of each thread that just ended, and return when each ended."""
        ended = self._just_ended[:]
        del self._just_ended[: len(ended)]
        for thread, _, usage in ended:
            builder = self._builders.get(thread)
            if builder is not None:
                builder.add_usage(usage)
            else:  # The thread lived too briefly to be sampled, so this usage is all that it had.
                lane = Lane(_name_without_number(thread), usage=usage)
                lane.phase("other").add(usage.wall_s)
                _add_or_pool(self._finished, lane)
        return {thread: end_time for thread, end_time, _ in ended}

    def build_account(self, now: float) -> Account:
        """Return an account that has only the steps and the lanes."""
        main, *others = self.builders
        account = Account(self.steps, [main.build(now)])
        account.evaluation_steps = self._finished.evaluation_steps + sum(
            builder.evaluation_steps for builder in self.builders
        )
        for lane in self._finished.lanes:
            add_lane(account, lane)
        for builder in others:
            _add_thread_lane(account, builder.build(now), builder)
        return account


def _name_without_number(thread: threading.Thread) -> str:
    """Drop the number from a name that Python made up, so that similar threads share a lane.

    "Thread-7 (encode)" becomes "thread encode", and "Thread-7" becomes "thread Thread".
    """
    return "thread " + re.sub(r"^Thread-\d+ \((.+)\)$|^(Thread)-\d+$", r"\1\2", thread.name)


def _add_thread_lane(account: Account, lane: Lane, builder: LaneBuilder) -> None:
    """Add a thread's lane, unless the thread was idle."""
    if builder.readings.setup_ended_at is None:
        lane.relabel("setup", "other")  # A thread that never stepped or updated had no set-up.
        is_idle = lane.usage is None or lane.usage.cpu_s < _IDLE_CPU_SHARE * lane.wall_s
        if is_idle and not lane.spans:
            return
    _add_or_pool(account, lane)


def _add_or_pool(account: Account, lane: Lane) -> None:
    """Add a lane, or if the account has too many, merge it into the one for all other threads."""
    is_full = len(account.lanes) > recorder.MAX_THREAD_LANES
    if is_full and all(existing.name != lane.name for existing in account.lanes):
        lane.name = recorder.OTHER_THREADS
        lane.costs = []
        lane.traced_lines = []
    add_lane(account, lane)
