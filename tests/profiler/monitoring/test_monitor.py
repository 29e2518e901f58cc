"""The lanes of threads, and the monitor's effect on the program's memory."""

import gc
import threading
import time
import weakref

import pytest
from planted import Toy, loop

from paceline import profile


def test_each_thread_that_steps_gets_a_lane():
    with profile() as account:
        threads = [threading.Thread(target=loop, args=(Toy(), 100), name=name) for name in "ab"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    lanes = {lane.name: lane for lane in account.lanes}
    assert lanes["thread a"].count("env_step") == 100
    assert lanes["thread b"].count("env_step") == 100
    assert account.steps == 200
    assert account.phases["wait"].count >= 2


@pytest.mark.alone
@pytest.mark.slow
def test_a_thread_for_each_frame_makes_one_lane_and_a_finding():
    def encode():
        end = time.thread_time() + 0.002
        while time.thread_time() < end:
            pass

    with profile() as account:
        loop(Toy(), 200, after_step=lambda _: threading.Thread(target=encode).start())
    (finding,) = (each for each in account.findings if each.id == "background-thread")
    (lane,) = (each for each in account.lanes if each.name == "thread encode")
    assert lane.usage.cpu_s == pytest.approx(200 * 0.002, rel=0.25)
    assert "thread encode" in finding.measured
    assert account.phases["wait"].count == 0


def test_variables_are_freed_when_their_function_returns():
    def play():
        env = Toy(lambda: time.sleep(0.01))
        loop(env, 10)
        return weakref.ref(env)

    gc.disable()
    try:
        with profile():
            env_reference = play()
        assert env_reference() is None
    finally:
        gc.enable()


@pytest.mark.slow
def test_the_programs_finalisers_run_in_its_own_thread(profiled):
    done = profiled("""
        import gc, threading, time

        class Cycle:
            def __init__(self):
                self.own = self

            def __del__(self):
                print(threading.get_ident() == threading.main_thread().ident)

        for _ in range(30):  # Here the monitor's own allocations would start a collection.
            gc.collect(0)
            gc.set_threshold(30)
            Cycle()
            time.sleep(0.025)
        for _ in range(50_000):  # Here collections fall due while the monitor works.
            Cycle()
    """)
    assert set(done.output.split()) == {"True"}


@pytest.mark.slow
def test_a_deque_that_is_filling_is_not_a_leak(profiled):
    done = profiled("""
        import collections, time
        from game import play

        buffer = collections.deque(maxlen=10**6)
        for _ in range(100):  # This lasts long enough for a leak to be reported.
            buffer.extend(b"x" * 30_000 for _ in range(30))
            play(1)
            time.sleep(0.02)
    """)
    assert done.profile["account"]["processes"][0]["is_filling_buffer"]
    assert "memory-growth" not in done.errors
