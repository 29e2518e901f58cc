import threading

import msgspec
import numpy as np

from paceline import span
from paceline.timing.account import Account
from paceline.timing.recording.laps import charge_readings
from paceline.timing.recording.recorder import Recorder


def test_phases_are_disjoint_and_add_up():
    advances = []
    recorder = Recorder(clock=lambda: sum(advances))
    advances.append(1000)  # This time passes before `running`, so it is not counted.
    with recorder.running():
        advances.append(5)
        recorder.charge("setup")
        readings = np.array([[1006, 1008, 0], [1009, 1011, 1015], [0, 0, 0]], float)
        charge_readings(recorder, readings, ["policy", "env_step", "env_reset"])
        advances.append(15)
        recorder.charge("update")
    recorder.add_steps(30)
    account = recorder.account
    totals = {
        name: (stats.total_s, stats.count) for name, stats in account.phases.items() if stats.count
    }
    assert totals == {
        "setup": (5, 1),
        "policy": (2, 2),
        "env_step": (4, 2),
        "env_reset": (4, 1),
        "update": (5, 1),
    }
    assert (account.wall_s, account.steps_per_s) == (20, 2)
    assert msgspec.json.decode(msgspec.json.encode(account), type=Account) == account


def test_other_threads_get_lanes_and_the_account_stays_bounded():
    def record_a_span(name):
        with span(name):
            pass

    recorder = Recorder()
    with recorder.running():
        for number in range(50):
            thread = threading.Thread(target=record_a_span, args=("io",), name=f"loader {number}")
            thread.start()
            thread.join()
        for number in range(3000):
            record_a_span(f"step {number}")
    lanes = recorder.account.lanes
    thread_names = [f"thread loader {number}" for number in range(32)]
    assert [lane.name for lane in lanes] == ["main", *thread_names, "other threads"]
    assert len(lanes[0].spans) == 1001
    assert sum(stats.count for lane in lanes for stats in lane.spans.values()) == 3050
