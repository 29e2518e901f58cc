"""The main thread makes way for a monitor that cannot get the GIL."""

import sys
import time
from types import SimpleNamespace

from paceline.profiler.sampling import sampler


def test_a_sample_sleeps_only_while_the_monitors_poll_is_long_overdue(monkeypatch):
    readings = SimpleNamespace(samples=[], state=None, step_calls=0)
    under_test = sampler.Sampler(readings)
    under_test.stop()
    sleeps = []
    clock = SimpleNamespace(
        perf_counter=lambda: 100.0, thread_time=time.thread_time, sleep=sleeps.append
    )
    monkeypatch.setattr(sampler, "time", clock)
    for due_at, expected in ((100.1, 0), (99.95, 0), (99.0, 1)):
        under_test.poll_due_at = due_at
        under_test._sample_main_thread(sys._getframe())
        assert len(sleeps) == expected
