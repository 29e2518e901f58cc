"""Samples of running programs, by the signal and by the monitor's thread."""

import time

import pytest
from planted import Toy, loop, work

from paceline import profile
from paceline.timing import system


@pytest.mark.alone
def test_samples_find_an_update_that_runs_on_every_step():
    def update_table(_step):
        work(600)

    with profile() as account:
        loop(Toy(), 400, after_step=update_table)
    assert account.phases["update"].total_s > account.phases["policy"].total_s
    functions = account.to_dict()["phases"]["update"]["functions"]
    assert any(each["function"].endswith("update_table") for each in functions)


@pytest.mark.alone
def test_a_sleep_is_off_the_cpu_and_its_function_is_named():
    def call_simulator():
        time.sleep(0.02)

    with profile() as account:
        loop(Toy(call_simulator), 20)
    (finding,) = (each for each in account.findings if each.id == "slow-env")
    assert "waits on something outside" in finding.measured
    assert "call_simulator" in finding.where
    assert account.lanes[0].usage.off_cpu_s > 0.25


def test_without_linux_the_thread_still_samples_and_the_report_says_what_it_lacks(monkeypatch):
    def think(_observation):
        time.sleep(0.02)

    monkeypatch.setattr(system, "IS_LINUX", False)
    with profile() as account:
        loop(Toy(), 15, think)
    assert account.to_dict()["lanes"][0]["ready_s"] is None
    assert "does not tell" in str(account)
    assert "think" in str(account)


@pytest.mark.slow
def test_a_busy_event_loop_still_gets_its_signals(profiled):
    done = profiled("""
        import asyncio, os, signal, socket, time

        async def main():
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, print, "heard")
            # With the smallest buffer, a few of the sampler's signals would fill the wakeup socket.
            descriptor = signal.set_wakeup_fd(-1)
            signal.set_wakeup_fd(descriptor)
            with socket.socket(fileno=os.dup(descriptor)) as wakeup:
                wakeup.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
            end = time.thread_time() + 0.15
            while time.thread_time() < end:
                pass
            signal.raise_signal(signal.SIGUSR1)
            await asyncio.sleep(0.01)

        asyncio.run(main())
    """)
    assert done.output == "heard\n"
    assert "Exception" not in done.errors
