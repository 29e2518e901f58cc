"""Real signals and real failing writes, against real processes."""

import contextlib
import os
import random
import re
import shlex
import signal
import time
from pathlib import Path

import pytest
from fork_server import ForkServer
from toys import rows_in, wait_until

from paceline import PPO

SMALL = ("--n-steps", "64", "--net-arch", "8", "--seed", "1")
CHECKPOINT_EVERY_ITERATION = (
    "from paceline.training.output import run_writer; run_writer.CHECKPOINT_EVERY_S = 0"
)


@pytest.fixture(scope="module")
def fork_server():
    with contextlib.closing(ForkServer()) as server:
        yield server


@pytest.fixture
def start(fork_server):
    """Start `paceline` in a process of its own, which is killed at the end of the test."""
    yield fork_server.start
    fork_server.kill_child()


def rows_logged(folder="run"):
    metrics = Path(folder, "metrics.jsonl")
    return metrics.read_bytes().count(b"\n") if metrics.exists() else 0


def assert_resumes(cli, *command, folder="run", rollout_size=64):
    """Train for two more iterations, and check that each iteration is logged exactly once."""
    total = PPO.load(Path(folder, "checkpoint.safetensors")).steps + 2 * rollout_size
    assert cli(*command, "--steps", total)[0] == 0
    logged_steps = [row["steps"] for row in rows_in(folder)]
    assert logged_steps == list(range(rollout_size, total + 1, rollout_size))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signal_number", "workers", "resume_flags"),
    [
        (signal.SIGINT, 0, ()),
        (signal.SIGTERM, 0, ()),
        (signal.SIGINT, 2, ()),
        # Starting the workers again is slow, and the case above has shown that it works.
        (signal.SIGTERM, 2, ("--workers", 0)),
    ],
    ids=["SIGINT", "SIGTERM", "SIGINT-workers", "SIGTERM-workers"],
)
def test_a_signal_saves_a_checkpoint_and_prints_the_command(
    start, cli, signal_number, workers, resume_flags
):
    process = start(
        *("train", "CartPole-v1", *SMALL, "--steps", "1e9", "--out", "my run"),
        *("--n-envs", 2, "--workers", workers),
    )
    wait_until(lambda: rows_logged("my run") > 3)
    os.killpg(process.pid, signal_number)
    code, errors = process.wait()
    assert (code, "Traceback" in errors) == (130, False)
    assert PPO.load("my run").steps == rows_in("my run")[-1]["steps"]
    command = shlex.split(errors.splitlines()[-1])
    assert command == ["paceline", "train", "CartPole-v1", "--out", "my run", "--resume"]
    assert_resumes(cli, *command[1:], *resume_flags, folder="my run", rollout_size=128)


@pytest.mark.slow
def test_a_signal_does_not_wait_for_a_slow_step(start):
    process = start("train", "toys:Slow", "--env-kwargs", "step_s=600", "--out", "run")
    wait_until(Path("run/checkpoint.safetensors").exists)
    os.kill(process.pid, signal.SIGTERM)
    code, _ = process.wait()
    assert code == 130


@pytest.mark.slow
def test_a_run_survives_sigkill_at_any_moment_and_refuses_a_second_writer(start, cli):
    command = ("train", "CartPole-v1", *SMALL, "--out", "run", "--resume")
    rng = random.Random(0)
    steps_before = 0
    for _ in range(6):
        rows_wanted = rows_logged() + 3
        process = start(*command, "--steps", "1e9", setup=CHECKPOINT_EVERY_ITERATION)
        wait_until(lambda rows_wanted=rows_wanted: rows_logged() >= rows_wanted)
        code, _, errors = cli(*command)
        assert (code, "Another process is writing" in errors) == (2, True)
        time.sleep(rng.random() / 20)
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        assert cli("report", "run")[0] == 0
        steps = PPO.load("run/checkpoint.safetensors").steps
        assert steps > steps_before
        steps_before = steps
    assert_resumes(cli, *command)


def test_a_checkpoint_is_written_every_ten_seconds(monkeypatch):
    now = 0.0
    iterations_saved = []
    monkeypatch.setattr(time, "monotonic", lambda: now)

    def take_four_seconds(*_):
        nonlocal now
        iterations_saved.append(PPO.load("run/checkpoint.safetensors").steps // 64)
        now += 4

    agent = PPO("CartPole-v1", n_steps=64, seed=1)
    agent.learn(512, out="run", progress=False, callback=take_four_seconds)
    assert iterations_saved == [0, 0, 0, 3, 3, 3, 6, 6]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "max_file_bytes", "file"),
    [
        ("", 40_000, "(metrics|episodes).jsonl"),
        (CHECKPOINT_EVERY_ITERATION, 9_000, "(checkpoint.safetensors|profile.json)"),
    ],
    ids=["log", "checkpoint"],
)
def test_a_full_disk_is_reported_and_the_run_can_be_resumed(
    start, cli, setup, max_file_bytes, file
):
    """A limit on file size makes the system refuse a write part way, as a full disk does."""
    command = ("train", "CartPole-v1", *SMALL, "--out", "run", "--resume")
    assert cli(*command, "--steps", 64)[0] == 0
    process = start(*command, "--steps", "1e9", setup=setup, max_file_bytes=max_file_bytes)
    code, errors = process.wait()
    assert (code, "Traceback" in errors) == (1, False)
    assert re.search(f"Cannot write .*{file}: File too large", errors)
    assert_resumes(cli, *command)
