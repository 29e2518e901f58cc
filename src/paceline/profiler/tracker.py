"""Keep the time account of this process."""

import _thread
import copy
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable
from time import perf_counter

from paceline.profiler import costs, garbage, hooks, patches
from paceline.profiler.ledger import Ledger
from paceline.profiler.sampler import Sampler
from paceline.profiler.switching import hurry_the_gil
from paceline.profiler.track import Here, Track, nowhere
from paceline.timing import recorder, system
from paceline.timing.account import Account, Lane, add_lane, mark_timeline
from paceline.timing.evidence import Process, Usage
from paceline.timing.meter import Meter, measuring_threads
from paceline.timing.stats import Series

_SAMPLES_A_SETTLING, _METER_S = 5, 0.25
_LATE_S = 0.0005
"""A thread that wakes this late has had to wait for the GIL."""
_LIBRARIES = ("stable_baselines3", "sbx", "torchrl", "torch", "jax")
_OURS = {"paceline.ppo.loop": "paceline", "paceline.sb3": "paceline.sb3"}
_GROWTH_BYTES = 20_000_000


class Tracker:
    """Times the calling thread as the main lane, and watches from a thread of its own."""

    def __init__(self, on_turn: Callable[[], None]) -> None:
        """`on_turn` is called from that thread, ten times a second or more."""
        self.is_paused = False
        self._on_turn = on_turn
        self._lock = threading.RLock()
        self._main = Ledger("main", Track(self._end_setup))
        self._ledgers = {threading.current_thread(): self._main}
        self._finished = Account()
        """What threads that have ended, and profiles within this one, left behind."""
        self._timeline, self._process, self._meter = Account(), Process("main"), Meter()
        self._has_started = self._is_stopped = False
        self._gil_held_s, self._next_scan_bytes = 0.0, _GROWTH_BYTES
        self._ended: list[tuple[threading.Thread, float, Usage]] = []
        """Threads that have just ended: when, and what the meter has not read of them."""
        self._notes: list[str] = []
        self._here = Here(lambda: self._ledger_of(threading.current_thread()).track)
        self._final: Account | None = None
        self._paced_from = perf_counter()

    def start(self) -> None:
        self.resume()
        self._meter.start()
        self._sampler = Sampler(self._main.track)
        self._pause_s = self._sampler.pace(0)
        hurry_the_gil(threading.active_count() == 1)
        _thread.start_new_thread(self._watch, ())  # Unknown to `threading`, and so to the program.

    def resume(self, inner: Account | None = None) -> None:
        """Take over the hooks, with the account of a profile that had them meanwhile."""
        patches.install()
        hooks.here, recorder.span_listeners[:] = self._here, [hooks.after_span]
        hooks.thread_end_listeners[:] = [self._note_thread_end]
        with self._lock:
            if inner is not None:
                self._main.track.since += inner.wall_s
                self._main.track.born_at += inner.wall_s
                self._main.track.end_setup(perf_counter())
                self._finished.steps += inner.steps
                for lane in copy.deepcopy(inner.lanes):
                    lane.usage = lane.usage if lane.process != "main" else None
                    add_lane(self._finished, lane)
            self.is_paused = False

    def abandon(self) -> None:
        """In a forked child, where this is a copy of the parent's, without its thread or timer."""
        self._is_stopped = True
        self._meter.stop()
        _stop_listening()
        garbage.allow_collections()

    @property
    def steps(self) -> int:
        return self._finished.steps + sum(each.steps for each in list(self._ledgers.values()))

    def account(self) -> Account:
        with self._lock:
            if self._final is None:
                self._settle(_METER_S)
            return self._final or self._snapshot()

    def stop(self) -> Account:
        """From any thread, and any number of times."""
        with self._lock:
            if self._final is None:
                self._is_stopped = True
                self._sampler.stop()
                self._settle(meter_s=0)
                self._final = self._snapshot()
                self._meter.stop()
                _stop_listening()
            return self._final

    def _ledger_of(self, thread: threading.Thread) -> Ledger:
        if thread not in self._ledgers:
            self._ledgers.setdefault(
                thread, Ledger(f"thread {thread.name}", Track(self._end_setup))
            )
        return self._ledgers[thread]

    def _end_setup(self) -> None:
        """The figures of the CPU leave set-up out, as steps a second do."""
        with self._lock:
            if not self._has_started and not self._is_stopped:
                self._has_started, self._process, self._gil_held_s = True, Process("main"), 0.0
                self._meter.start()
                self._ended.clear()
                self._paced_from = perf_counter()
                for ledger in list(self._ledgers.values()):
                    ledger.usage = None

    def _note_thread_end(self) -> None:
        if usage := self._meter.unread_usage():
            self._ended.append((threading.current_thread(), perf_counter(), usage))

    def _watch(self) -> None:
        measuring_threads.add(threading.get_native_id())
        turn, last = 0, perf_counter()
        while not self._is_stopped:
            # Until collections are put off, allocating an object could start one.
            pause_s, asleep_at = self._pause_s, perf_counter()
            time.sleep(pause_s)
            now, turn = perf_counter(), turn + 1
            self._gil_held_s += (now - last) * (now - asleep_at > pause_s + _LATE_S)
            last = now
            if self._is_stopped or self.is_paused:  # Another's thread may have put collections off.
                self._main.track.samples.clear()
                continue
            try:
                garbage.put_off_collections()
                self._turn(settles=turn % _SAMPLES_A_SETTLING == 0)
            except Exception as error:  # The program goes on, and the report says what was lost.
                where = traceback.extract_tb(error.__traceback__)[-1]
                self._notes[:] = [f"Some samples were lost to {error!r} in {where.name}."]
            finally:
                garbage.allow_collections()
        measuring_threads.discard(threading.get_native_id())

    def _turn(self, settles: bool) -> None:
        with self._lock:
            if self._is_stopped or self.is_paused:
                return
            self._pause_s = self._sampler.pace(perf_counter() - self._paced_from)
            alive = [each for each in threading.enumerate() if each.native_id is not None]
            hurry_the_gil(len(alive) == 1)
            self._sampler.sample(
                {(t.ident or 0, t.native_id or 0): self._ledger_of(t).track for t in alive}
            )
            if settles:
                self._settle(_METER_S)
        self._on_turn()

    def _settle(self, meter_s: float) -> None:
        if (self._meter.unread_s or 0) >= meter_s:
            self._measure()
        # In this order, so that a thread which starts or ends meanwhile loses nothing.
        ledgers, alive = list(self._ledgers.items()), set(threading.enumerate())
        ended_at = self._settle_ended()
        for thread, ledger in ledgers:
            ledger.settle()
            if thread not in alive and ledger is not self._main:
                self._finished.steps += self._ledgers.pop(thread).steps
                lane = ledger.lane(ended_at.get(thread) or perf_counter())
                lane.name = lane.name if ledger.track.started_at else _shared_name(thread)
                _add_thread(self._finished, lane, ledger)
        for lane in self._finished.lanes:
            lane.costs = costs.pooled(lane.costs) if ended_at else lane.costs
        steps, main = self.steps, self._main
        if steps > self._timeline.steps:
            self._timeline.steps = steps
            self._timeline.lanes = [main.lane(perf_counter(), with_costs=False)]
            mark_timeline(self._timeline)

    def _settle_ended(self) -> dict[threading.Thread, float]:
        """Charge the last of their time, which for a short one is all. Returns when each ended."""
        ended = self._ended[:]
        del self._ended[: len(ended)]
        for thread, _, usage in ended:
            if ledger := self._ledgers.get(thread):
                ledger.add_usage(usage)
            else:
                lane = Lane(_shared_name(thread), usage=usage)
                lane.phase("other").add(usage.wall_s)
                _add_bounded(self._finished, lane)
        return {thread: at for thread, at, _ in ended}

    def _measure(self) -> None:
        self._meter.torch_threads = self._sampler.spotter.torch_threads
        stretch, usages = self._meter.read("main")
        stretch.gil_held_s, self._gil_held_s = self._gil_held_s, 0.0
        self._process.add(stretch)
        for thread, usage in usages.items():
            self._ledger_of(thread).add_usage(usage)
        memory = self._process.memory
        growth = memory[-1].resident - memory[0].resident if memory else 0
        if self._has_started and growth > self._next_scan_bytes:
            self._next_scan_bytes *= 2
            self._process.is_filling_buffer = garbage.is_filling_buffer()

    def _snapshot(self) -> Account:
        now, ledgers = perf_counter(), list(self._ledgers.values())
        process = copy.copy(self._process)
        process.memory, process.networks = process.memory[:], self._sampler.spotter.networks
        process.libraries = [_OURS.get(n, n) for n in (*_LIBRARIES, *_OURS) if n in sys.modules]
        process.is_rendering_for_human = any(e.track.is_rendering_for_human for e in ledgers)
        account = Account(self.steps, [self._main.lane(now)], self._timeline.timeline[:])
        account.minibatches = copy.deepcopy(max((e.updates for e in ledgers), key=_length))
        account.processes, account.notes = [process], self._notes[:]
        for lane in self._finished.lanes:
            add_lane(account, lane)
        for ledger in ledgers[1:]:
            _add_thread(account, ledger.lane(now), ledger)
        if not system.IS_LINUX:
            account.notes.append(
                "This system does not tell each thread's time on a CPU, or its time queued for one."
            )
        return account


def _stop_listening() -> None:
    hurry_the_gil(False)
    hooks.here, hooks.thread_end_listeners[:], recorder.span_listeners[:] = nowhere(), [], []


def _shared_name(thread: threading.Thread) -> str:
    """Without the number that Python gives it, so that a thread for each frame makes one lane."""
    return "thread " + re.sub(r"^Thread-\d+ \((.+)\)$|^(Thread)-\d+$", r"\1\2", thread.name)


def _length(series: Series) -> int:
    return series.stride * len(series.means_s)


def _add_thread(account: Account, lane: Lane, ledger: Ledger) -> None:
    """A thread that never stepped or learned was not setting up. An idle one is left out."""
    if ledger.track.started_at is None:
        lane.relabel("setup", "other")
        if not lane.spans and (lane.usage is None or lane.usage.cpu_s < 0.001 * lane.wall_s):
            return
    _add_bounded(account, lane)


def _add_bounded(account: Account, lane: Lane) -> None:
    if len(account.lanes) > recorder.MAX_THREAD_LANES and lane.name not in (
        each.name for each in account.lanes
    ):
        lane.name, lane.costs = recorder.OTHER_THREADS, []
    add_lane(account, lane)
