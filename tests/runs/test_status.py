"""`status.json` tells a reader whether a run is going on, and how it ended."""

import json
import os
import threading
import time
from pathlib import Path

import pytest
from toys import Faulty, quick, train

from paceline import PPO, profile
from paceline.runs import status


def state(folder="run"):
    return status.StatusReader(Path(folder)).status().state


def test_a_run_is_running_and_then_finished_stopped_or_failed():
    def interrupt(*_):
        raise KeyboardInterrupt

    during = []
    quick().learn(32, out="run", callback=lambda *_: during.append(state()))
    with pytest.raises(KeyboardInterrupt):
        quick().learn(64, out="stopped", callback=interrupt)
    with pytest.raises(ZeroDivisionError):
        quick(Faulty(lambda _: 1 / 0)).learn(64, out="failed")
    assert [*during, state(), state("stopped")] == ["running", "finished", "stopped"]
    failed = status.StatusReader(Path("failed")).status()
    assert (failed.state, failed.cause) == ("failed", "ZeroDivisionError: division by zero")


def test_someone_elses_status_file_is_left_alone():
    Path("status.json").write_text("mine")
    with pytest.raises(ValueError, match=r"status\.json is .* not paceline's"):
        quick().learn(32, out=".")
    quick().save("policy.safetensors")
    assert PPO.load("policy.safetensors").evaluate(1).episodes == 1
    assert Path("status.json").read_text() == "mine"


def test_a_profile_has_a_status_too():
    with profile(out="run"):
        assert state() == "running"
    assert state() == "finished"


@pytest.mark.parametrize("clock_ahead_s", [-3600, 0, 3600])
def test_another_hosts_run_is_alive_while_it_has_a_heartbeat_whatever_its_clock(
    monkeypatch, clock_ahead_s
):
    elapsed_s = 0.0
    start = time.time()
    monkeypatch.setattr(time, "monotonic", lambda: elapsed_s)
    file = Path("status.json")
    theirs = {"state": "running", "machine": "other", "pid": os.getpid(), "format_version": 1}
    file.write_text(json.dumps(theirs))
    reader = status.StatusReader(Path())

    def state_after_a_heartbeat():
        their_time = start + elapsed_s + clock_ahead_s
        os.utime(file, (their_time, their_time))
        return reader.status().state

    # The first call has only the file's age to go by.
    assert state_after_a_heartbeat() == ("dead" if clock_ahead_s < 0 else "running")
    elapsed_s += status.HEARTBEAT_INTERVAL_S
    assert state_after_a_heartbeat() == "running"
    elapsed_s += status.HEARTBEAT_TIMEOUT_S - 1
    assert reader.status().state == "running"
    elapsed_s += 2
    assert reader.status().state == "dead"


@pytest.mark.extras
def test_the_heartbeat_goes_on_within_a_rollout_and_needs_no_thread(monkeypatch):
    monkeypatch.setattr(status, "HEARTBEAT_INTERVAL_S", 0)
    mtimes = []
    threads_before = threading.enumerate()

    class Slow(Faulty):
        def step(self, action):
            time.sleep(0.005)
            mtimes.append(Path("run/status.json").stat().st_mtime_ns)
            assert threading.enumerate() == threads_before
            return super().step(action)

    train(quick(Slow(None, at=0)), 32, out="run", tensorboard=True)
    assert len(set(mtimes)) > 5
