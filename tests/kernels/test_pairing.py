"""When an update gets a second thread. The fused learner's tests show that it changes no result."""

from time import perf_counter

from paceline.kernels.pairing import ThreadPair


def test_a_second_thread_that_costs_time_stays_away_for_a_limited_time(monkeypatch):
    monkeypatch.setattr(ThreadPair, "_backoff_until", 0)
    first = ThreadPair()
    first.start_second(lambda: None, -10)  # Two threads seem to be 10 s slower than one.
    first.end_minibatch(perf_counter())
    assert first.thread is None

    second = ThreadPair()
    second.start_second(lambda: None, 1)
    assert second.thread is None
    assert ThreadPair._backoff_until < perf_counter() + 10
