"""Real signals and real failing writes, against real processes."""

import os
import random
import re
import resource
import shlex
import signal
import time
from pathlib import Path

import pytest
from toys import rows_in, wait_until

from paceline import PPO

SMALL = ("--n-steps", "64", "--net-arch", "8")
SAVING_ALWAYS = (
    "import sys; from paceline.ppo import journal; journal.CHECKPOINT_EVERY_S = 0; "
    "from paceline.cli.app import main; sys.exit(main())"
)


def logged(folder="run"):
    metrics = Path(folder, "metrics.jsonl")
    return metrics.read_bytes().count(b"\n") if metrics.exists() else 0


def assert_resumes(cli, *command, folder="run", size=64):
    total = PPO.load(Path(folder, "checkpoint.safetensors")).steps + 2 * size
    assert cli(*command, "--steps", total)[0] == 0
    assert [row["steps"] for row in rows_in(folder)] == list(range(size, total + 1, size))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_checkpoint_and_prints_the_command(spawn, cli, number, workers):
    process = spawn(
        *("-m", "paceline", "train", "CartPole-v1", *SMALL, "--steps", "1e9", "--out", "my run"),
        *("--n-envs", 2, "--workers", workers),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: logged("my run") > 3)
    os.killpg(process.pid, number)
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert PPO.load("my run").steps == rows_in("my run")[-1]["steps"]
    command = shlex.split(errors.splitlines()[-1])
    assert command == ["paceline", "train", "CartPole-v1", "--out", "my run", "--resume"]
    assert_resumes(cli, *command[1:], folder="my run", size=128)


def test_a_signal_does_not_wait_for_a_slow_step(spawn):
    process = spawn(
        "-m", "paceline", "train", "toys:Slow", "--env-kwargs", "step_s=600", "--out", "run"
    )
    wait_until(Path("run/checkpoint.safetensors").exists)
    process.terminate()
    assert process.wait(60) == 130


def test_sigkill_at_any_moment_and_a_second_writer(spawn, cli):
    command = ("train", "CartPole-v1", *SMALL, "--out", "run", "--resume")
    rng, reached = random.Random(0), 0
    for _ in range(6):
        process = spawn("-c", SAVING_ALWAYS, *command, "--steps", "1e9")
        goal = logged() + 3
        wait_until(lambda goal=goal: logged() >= goal)
        code, _, errors = cli(*command)
        assert (code, "Another process is writing" in errors) == (2, True)
        time.sleep(rng.random() / 20)
        process.kill()
        process.wait()
        assert cli("report", "run")[0] == 0
        before, reached = reached, PPO.load("run/checkpoint.safetensors").steps
        assert reached > before
    assert_resumes(cli, *command)


def test_checkpoints_come_by_the_clock(monkeypatch):
    now, saved = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def four_seconds_an_iteration(*_):
        saved.append(PPO.load("run/checkpoint.safetensors").steps // 64)
        now[0] += 4

    PPO("CartPole-v1", n_steps=64).learn(
        512, out="run", progress=False, callback=four_seconds_an_iteration
    )
    assert saved == [0, 0, 0, 3, 3, 3, 6, 6]


@pytest.mark.parametrize(
    ("program", "limit", "file"),
    [
        (("-m", "paceline"), 40_000, "(metrics|episodes).jsonl"),
        (("-c", SAVING_ALWAYS), 9_000, "(checkpoint.safetensors|profile.json)"),
    ],
    ids=["log", "checkpoint"],
)
def test_a_disk_that_takes_no_more(spawn, cli, program, limit, file):
    """A limit on file size makes the system refuse a write part way, as a full disk does."""
    command = ("train", "CartPole-v1", *SMALL, "--out", "run", "--resume")
    assert cli(*command, "--steps", 64)[0] == 0
    process = spawn(
        *(*program, *command, "--steps", "1e9"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    _, errors = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in errors) == (1, False)
    assert re.search(f"Cannot write .*{file}: File too large", errors)
    assert_resumes(cli, *command)
