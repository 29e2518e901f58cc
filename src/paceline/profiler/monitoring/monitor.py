"""Keep the time account of this process."""

import _thread
import copy
import threading
import time
import traceback
from collections.abc import Callable
from time import perf_counter

from paceline.profiler.hooking import hooks, patches
from paceline.profiler.hooking.readings import CurrentThread, ThreadReadings, not_recording
from paceline.profiler.monitoring import garbage, gil, libraries
from paceline.profiler.monitoring.thread_lanes import ThreadLanes
from paceline.profiler.sampling.sampler import Sampler
from paceline.timing import system
from paceline.timing.account import Account, mark_timeline
from paceline.timing.data.evidence import Process, Training
from paceline.timing.data.stats import Series
from paceline.timing.recording import recorder
from paceline.timing.recording.meter import Meter, measuring_threads

_POLLS_BETWEEN_TOTALS = 5
_METER_INTERVAL_S = 0.25
_LATE_WAKING_S = 0.0005
"""If the monitor's thread wakes this late, it has had to wait for the GIL."""
_FIRST_HEAP_SEARCH_BYTES = 20_000_000
"""Search the heap for a filling buffer when memory has grown this much, and at each doubling."""


class ProcessMonitor:
    """Installs the hooks, and polls from a thread of its own: it samples, and totals the readings.

    The thread that makes the monitor gets the main lane.
    """

    def __init__(self, on_poll: Callable[[], None]) -> None:
        """`on_poll` is called from the monitor's thread, ten times a second or more."""
        self.is_paused = False
        """Whether a profile nested in this one has the hooks."""
        self._on_poll = on_poll
        self._lock = threading.RLock()
        self._lanes = ThreadLanes(self)
        self._progress = Account()
        """Holds the timeline, with the steps and the main lane at its latest point."""
        self._process = Process("main")
        self._meter = Meter()
        self._has_setup_ended = False
        self._is_stopped = False
        self._gil_held_s = 0.0
        self._next_heap_search_bytes = _FIRST_HEAP_SEARCH_BYTES
        self._notes: list[str] = []
        self._training: Training | None = None
        self._current_thread = CurrentThread(self._readings_of_calling_thread)
        self._final_account: Account | None = None
        self._dense_sampling_from = perf_counter()

    def start(self) -> None:
        self.take_over_hooks()
        self._meter.start()
        self._sampler = Sampler(self._lanes.main.readings)
        self._poll_interval_s = self._sampler.adjust_rate(age_s=0)
        gil.use_short_interval(threading.active_count() == 1)
        # `threading` does not list a thread that is started this way, so the program cannot see it.
        _thread.start_new_thread(self._poll_until_stopped, ())

    def take_over_hooks(self, nested: Account | None = None) -> None:
        """Make the hooks record here. `nested` is the account of a profile that had them before."""
        patches.install()
        hooks.current_thread = self._current_thread
        recorder.span_listeners[:] = [hooks.after_span]
        recorder.training_listeners[:] = [self._note_training]
        hooks.thread_end_listeners[:] = [self._note_thread_end]
        with self._lock:
            if nested is not None:
                self._lanes.add_nested_profile(nested)
            self.is_paused = False

    def _note_training(self, training: Training) -> None:
        self._training = training

    def abandon(self) -> None:
        """Shut down a forked child's copy of the monitor, which has no thread and no timer."""
        self._is_stopped = True
        self._meter.stop()
        _stop_recording()
        garbage.allow_collections()

    @property
    def steps(self) -> int:
        return self._lanes.steps

    def account(self) -> Account:
        """Return the account so far, or the final one after `stop`."""
        with self._lock:
            if self._final_account is None:
                self._take_readings(_METER_INTERVAL_S)
            return self._final_account or self._build_account()

    def stop(self) -> Account:
        """Return the final account. Any thread may call this, any number of times."""
        with self._lock:
            if self._final_account is None:
                self._is_stopped = True
                self._sampler.stop()
                self._take_readings(meter_interval_s=0)
                self._final_account = self._build_account()
                self._meter.stop()
                _stop_recording()
            return self._final_account

    def _readings_of_calling_thread(self) -> ThreadReadings:
        return self._lanes.builder_of(threading.current_thread()).readings

    def on_setup_end(self) -> None:
        """Restart the CPU figures at the first step, so that they leave set-up out."""
        with self._lock:
            if not self._has_setup_ended and not self._is_stopped:
                self._has_setup_ended = True
                self._process = Process("main")
                self._gil_held_s = 0.0
                self._meter.start()
                self._lanes.forget_usage()
                self._dense_sampling_from = perf_counter()

    def on_early_evaluation_end(self) -> None:
        with self._lock:
            self._lanes.builder_of(threading.current_thread()).set_early_evaluation_aside()

    def _note_thread_end(self) -> None:
        usage = self._meter.unread_usage()
        if usage is not None:
            self._lanes.note_thread_end(usage)

    def _poll_until_stopped(self) -> None:
        measuring_threads.add(threading.get_native_id())
        polls = 0
        previous_waking = perf_counter()
        while not self._is_stopped:
            # Allocate no object until collections are postponed, since that could start one.
            interval_s = self._poll_interval_s
            asleep_at = perf_counter()
            self._sampler.poll_due_at = asleep_at + interval_s
            time.sleep(interval_s)
            now = perf_counter()
            polls += 1
            if now - asleep_at > interval_s + _LATE_WAKING_S:
                self._gil_held_s += now - previous_waking
            previous_waking = now
            if self._is_stopped or self.is_paused:
                # Leave collections alone here: another monitor's thread may have postponed them.
                self._lanes.main.readings.samples.clear()
                continue
            try:
                garbage.postpone_collections()
                self._poll(take_readings=polls % _POLLS_BETWEEN_TOTALS == 0)
            except Exception as error:  # The program goes on, and the report says what was lost.
                where = traceback.extract_tb(error.__traceback__)[-1]
                self._notes[:] = [f"Some samples were lost to {error!r} in {where.name}."]
            finally:
                garbage.allow_collections()
        measuring_threads.discard(threading.get_native_id())

    def _poll(self, take_readings: bool) -> None:
        with self._lock:
            if self._is_stopped or self.is_paused:
                return
            age_s = perf_counter() - self._dense_sampling_from
            self._poll_interval_s = self._sampler.adjust_rate(age_s)
            alive = [thread for thread in threading.enumerate() if thread.native_id is not None]
            gil.use_short_interval(len(alive) == 1)
            readings_by_ids = {
                (thread.ident or 0, thread.native_id or 0): self._lanes.builder_of(thread).readings
                for thread in alive
            }
            self._sampler.sample_threads(readings_by_ids)
            if take_readings:
                self._take_readings(_METER_INTERVAL_S)
        self._on_poll()

    def _take_readings(self, meter_interval_s: float) -> None:
        """Update the lanes and the timeline, and read the meter if its interval has passed."""
        if (self._meter.unread_s or 0) >= meter_interval_s:
            self._read_meter()
        self._lanes.take_readings()
        steps = self.steps
        if steps < self._progress.steps:  # The earlier steps have turned out to be an evaluation's.
            self._progress = Account()
        if steps > self._progress.steps:
            self._progress.steps = steps
            self._progress.lanes = [self._lanes.main.build(perf_counter(), with_costs=False)]
            mark_timeline(self._progress)

    def _read_meter(self) -> None:
        self._meter.torch_threads = self._sampler.network_observer.torch_threads
        latest, usages = self._meter.read("main")
        latest.gil_held_s = self._gil_held_s
        self._gil_held_s = 0.0
        self._process.add(latest)
        for thread, usage in usages.items():
            self._lanes.builder_of(thread).add_usage(usage)
        memory = self._process.memory
        growth_bytes = memory[-1].resident - memory[0].resident if memory else 0
        if self._has_setup_ended and growth_bytes > self._next_heap_search_bytes:
            self._next_heap_search_bytes *= 2
            self._process.is_filling_buffer = garbage.is_filling_buffer()

    def _build_account(self) -> Account:
        account = self._lanes.build_account(perf_counter())
        account.timeline = self._progress.timeline[:]
        minibatches_by_thread = [builder.minibatches for builder in self._lanes.builders]
        account.minibatches = copy.deepcopy(max(minibatches_by_thread, key=_series_length))
        account.processes = [self._describe_process()]
        account.training = self._training or libraries.cleanrl_training()
        account.notes = self._notes[:]
        for reason in {builder.tracer.reason_to_stop for builder in self._lanes.builders} - {""}:
            account.notes.append(
                f"Steps could not be traced, because {reason}. So a line that makes no call may be "
                "charged to the next that does."
            )
        if not system.IS_LINUX:
            account.notes.append(
                "This system does not tell each thread's time on a CPU, or its time queued for one."
            )
        return account

    def _describe_process(self) -> Process:
        process = copy.copy(self._process)
        process.memory = process.memory[:]
        process.networks = self._sampler.network_observer.networks
        process.libraries = libraries.libraries()
        process.is_rendering_for_human = any(
            builder.readings.is_rendering_for_human for builder in self._lanes.builders
        )
        return process


def _stop_recording() -> None:
    gil.use_short_interval(False)
    hooks.current_thread = not_recording()
    hooks.thread_end_listeners.clear()
    recorder.span_listeners.clear()
    recorder.training_listeners.clear()


def _series_length(series: Series) -> int:
    return series.stride * len(series.means_s)
