"""A worker that raises, dies or hangs stops training, with the cause and a checkpoint."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from toys import (
    Counter,
    Faulty,
    is_running,
    quick,
    raise_unpicklable,
    replacing,
    rows_in,
    train,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("threads")


def fail_and_resume(workers, fault, error_type, message):
    """Train until worker 1 runs into `fault` in the third rollout. Return the exception."""
    agent = quick(
        lambda env_index: Faulty(fault, at=70) if env_index == 2 else Counter(),
        n_envs=3,
        workers=2,
        step_timeout=3,
    )
    with pytest.raises(error_type, match=message) as caught:
        train(agent, 384, out="run")
    assert workers.count_running() == 0
    workers.in_threads.add("worker 1")  # The resumed run has two workers again.
    with quick(Counter, n_envs=3) as resumed:
        assert len(train(resumed, 384, out="run", resume=True)) == 2
    assert [row["steps"] for row in rows_in("run")] == [96, 192, 288, 384]
    return caught.value


@pytest.mark.parametrize(
    ("fault", "error_type", "message"),
    [
        (raise_unpicklable, RuntimeError, r"(?s)in worker 1 .*Traceback.*Error: ab"),
        (
            replacing(1, np.nan),
            FloatingPointError,
            r"\(environment 2\), step 70: the reward is nan",
        ),
        (replacing(0, 0.0), ValueError, r"\(environment 2\), step 70: observation has shape"),
    ],
    ids=["unpicklable", "nan reward", "wrong shape"],
)
def test_an_error_says_where_it_happened(workers, fault, error_type, message):
    fail_and_resume(workers, fault, error_type, message)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fail", "message"),
    [
        (lambda: sys.exit(3), r"worker 1 \(environments 1 to 2\) exited with code 3"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "worker 1 .* killed by signal 9"),
        (lambda: time.sleep(600), "worker 1 .* hung.*step_timeout=3 s"),
    ],
    ids=["exits", "is killed", "hangs"],
)
def test_a_dead_or_hung_worker_is_noticed_and_its_simulators_end(workers, fail, message):
    def start_simulators_and_fail(_):
        program = subprocess.Popen(["sleep", "600"])
        fork_pid = os.fork()  # A fork keeps the worker's pipe open after the worker's death.
        if fork_pid == 0:
            time.sleep(600)
            os._exit(0)
        Path("pids").write_text(f"{program.pid} {fork_pid}")
        fail()

    workers.in_threads.remove("worker 1")
    fail_and_resume(workers, start_simulators_and_fail, RuntimeError, message)
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    wait_until(lambda: not any(is_running(pid) for pid in pids), 10)
