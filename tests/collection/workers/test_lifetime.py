"""Worker processes live as long as their agent, and never longer than their parent."""

import os
import threading
from pathlib import Path

import psutil
import pytest
from toys import Counter, is_running, quick, train, wait_until

pytestmark = pytest.mark.slow


def shared_memory_of(process):
    """The files under /dev/shm that a process has open or mapped. A kill would leak them."""
    paths = [each.path for each in process.open_files() + process.memory_maps()]
    return {path for path in paths if path.startswith("/dev/shm")}


def test_workers_outlive_the_thread_that_started_them_and_close_with_their_agent():
    class Marking(Counter):
        def pid(self):
            return os.getpid()

        def close(self):
            Path(f"closed-{id(self)}-{os.getpid()}").touch()

    shared_memory_before = shared_memory_of(psutil.Process())
    agents = []
    thread = threading.Thread(target=lambda: agents.append(quick(Marking, n_envs=3, workers=2)))
    thread.start()
    thread.join()
    assert len(train(agents[0], 96)) == 1

    worker_pids = set(agents[0].env_method("pid"))
    assert len(worker_pids - {os.getpid()}) == 2
    for pid in [os.getpid(), *worker_pids]:
        assert shared_memory_of(psutil.Process(pid)) <= shared_memory_before

    agents.clear()
    assert len(list(Path().glob("closed-*"))) == 3


SCRIPT = """
import ctypes, os, pathlib, subprocess, time
from paceline import PPO
from toys import Counter

class Simulator(Counter):
    def start(self):
        return os.getpid(), subprocess.Popen(["sleep", "600"]).pid

    def hang(self, hold_the_gil=False):
        pathlib.Path("ready").touch()
        sleep = ctypes.PyDLL(None).sleep if hold_the_gil else time.sleep
        sleep(600)

    def step(self, action):
        self.hang(hold_the_gil=True)

agent = PPO(Simulator, n_envs=WORKERS, workers=WORKERS)
print(*agent.env_method("start")[0], flush=True)
"""


@pytest.mark.parametrize(
    ("workers", "last_line"),
    [(1, "Simulator().hang()"), (2, "agent.env_method('hang')"), (1, "agent.learn()")],
    ids=["idle", "sleeping", "holding the GIL"],
)
def test_no_worker_or_simulator_outlives_a_killed_parent(spawn, workers, last_line):
    parent = spawn("-c", f"WORKERS = {workers}\n{SCRIPT}{last_line}")
    worker_pid, simulator_pid = map(int, parent.stdout.readline().split())
    wait_until(Path("ready").exists)
    descendants = {each.pid for each in psutil.Process(parent.pid).children(recursive=True)}
    assert {worker_pid, simulator_pid} <= descendants
    parent.kill()
    wait_until(lambda: not any(is_running(pid) for pid in descendants), 20)
