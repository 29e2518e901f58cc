import contextlib
import gc
import signal
import time

from paceline.timing.recording.gc_clock import GcClock


class SlowToFree:
    def __del__(self):
        time.sleep(0.01)


def test_collections_are_counted_and_timed(request):
    request.addfinalizer(gc.enable)
    gc.disable()
    callbacks_before = gc.callbacks[:]
    with contextlib.closing(GcClock()) as clock:
        start = time.perf_counter()
        for _ in range(3):
            cycle = [SlowToFree()]
            cycle.append(cycle)
            del cycle
            gc.collect(0)
            time.sleep(0.01)
        count, seconds = clock.take()
        assert count == 3
        assert 0.03 <= seconds <= time.perf_counter() - start - 0.03
        assert clock.take() == (0, 0)
    assert gc.callbacks == callbacks_before


def test_ctrl_c_during_a_collection_is_not_lost(spawn):
    program = """
import gc, signal
from paceline.timing.recording.meter import Meter

Meter().start()
heap = [[] for _ in range(1_000_000)]
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.005)
for _ in range(20):
    gc.collect()
"""
    process = spawn("-c", program)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT, errors
