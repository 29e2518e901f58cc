"""On one machine, a suite gives each run its own GPUs. Names stand in for them here."""

import os
from pathlib import Path

import pytest

from paceline.bench.execution import executors, gpus
from paceline.bench.execution.process import Submission
from paceline.bench.planning.job import Job


class Started:
    """Stands in for a job's process, and notes the GPUs that it would see."""

    def __init__(self, *_):
        self.is_closed = False
        self.visible = os.environ.get(gpus.VISIBLE_DEVICES)


@pytest.fixture
def executor(monkeypatch):
    monkeypatch.delenv(gpus.VISIBLE_DEVICES, raising=False)
    monkeypatch.setattr(executors, "local_gpus", lambda: ("4", "5", "7"))
    monkeypatch.setattr(executors, "usable_cores", lambda: 16)
    monkeypatch.setattr(executors, "JobProcess", Started)
    return executors.LocalExecutor()


def job(env="CartPole-v1", **settings):
    return Job("", env, 1, 100, None, settings)


def start(executor, job):
    return executor.start(Submission(job, "suite", None, {}), Path())


@pytest.mark.parametrize(
    ("each", "capacity"),
    [
        (job(), 16),
        (job(device="cuda"), 3),
        (job(device="cuda", n_learners=2), 1),
        (job(device="cuda:1"), 16),
        (job("ALE/Pong-v5"), 3),
        (job("ALE/Pong-v5", device="cpu", n_learners=2), 8),
        (job(workers="auto", n_envs=8), 16),
    ],
)
def test_no_more_runs_start_than_there_are_gpus_for(executor, each, capacity):
    assert executor.capacity(each) == capacity


def test_each_run_sees_gpus_that_no_other_is_sure_to_use(executor):
    first = start(executor, job(device="cuda"))
    undecided = [start(executor, job()).visible for _ in range(4)]
    pair = start(executor, job(device="cuda", n_learners=2))
    assert (first.visible, undecided, pair.visible) == ("4", ["5", "7", "5", "7"], "5,7")
    first.is_closed = True
    assert start(executor, job("ALE/Pong-v5")).visible == "4"
    assert start(executor, job(device="cuda:1")).visible is None
    assert gpus.VISIBLE_DEVICES not in os.environ


@pytest.mark.extras
@pytest.mark.slow
@pytest.mark.parametrize(
    ("visible", "expected"), [(None, ("0", "1")), ("3, GPU-a", ("3", "GPU-a"))]
)
def test_gpus_keep_the_names_that_the_job_was_given(monkeypatch, visible, expected):
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.delenv(gpus.VISIBLE_DEVICES, raising=False)
    if visible:
        monkeypatch.setenv(gpus.VISIBLE_DEVICES, visible)
    assert gpus.local_gpus.__wrapped__() == expected
