"""Each run of a suite has a process of its own, which may crash or be stopped."""

import json
import signal
from pathlib import Path

import psutil
import pytest
from suite_helpers import has_ended, write_suite
from toys import bits, quick, rows_in, train, wait_until

from paceline import PPO
from paceline.report import report
from paceline.runs.metrics import last_row
from paceline.training.output import run_writer

pytestmark = pytest.mark.slow

CRASHING_ENV = """
import os, signal, toys
class Crashing(toys.Counter):
    def step(self, action):
        if not os.path.exists("fixed"):
            os.kill(os.getpid(), signal.SIGSEGV)
        return super().step(action)
"""
# It makes its run save a checkpoint after every iteration, and hangs the first time at step 70.
HANGING_ENV = """
import os, time, toys
from paceline.training.output import run_writer
class Hanging(toys.Counter):
    def step(self, action):
        run_writer.CHECKPOINT_EVERY_S = 0
        if self.total_steps == 70 and not os.path.exists("hangs"):
            open("hangs", "w").close()
            time.sleep(600)
        return super().step(action)
"""
HANGING_RUN = Path("runs/mine/sim.py-Hanging/seed-1")


def states_and_steps():
    return [(run["state"], run["steps"]) for run in report("runs/mine").to_dict()["runs"]]


def test_a_run_of_a_suite_passes_on_warnings_and_has_the_weights_of_the_same_run_alone(cli):
    suite = write_suite(variants={"b": {"gamma": 0.5, "batch_size": 64}})
    code, output, errors = cli("bench", suite, "--json")
    assert "Warning: batch_size=64 is more than a rollout" in errors  # It is lowered to 32.
    data = json.loads(output)
    agent = quick(gamma=0.5)
    rows = train(agent, 64)
    assert bits(PPO.load("runs/mine/b/CartPole-v1/seed-1")) == bits(agent)
    assert data["variants"]["b"]["envs"]["CartPole-v1"]["mean_return"] == rows[-1]["mean_return"]
    assert (code, data["failed"]) == (0, [])
    assert data == report("runs/mine").to_dict()


def test_a_failed_or_crashed_run_stops_no_other_and_is_tried_again(cli, request):
    Path("sim.py").write_text(CRASHING_ENV)
    suite = write_suite(["sim.py:Crashing", "toys:Broken", "CartPole-v1"])
    code, output, errors = cli("bench", suite)
    assert code == 1
    assert "2 runs failed" in errors
    assert "Failed: sim.py:Crashing, seed 1. Its process was killed by signal 11" in output
    assert "Failed: toys:Broken, seed 1. KeyError: 'the simulator is broken'" in output
    assert "about to fail" not in output + errors
    log = Path("runs/mine/toys-Broken/seed-1/log.txt").read_text()
    assert all(text in log for text in ("about to fail", "Traceback", "in step"))
    assert states_and_steps() == [("failed", 0), ("failed", 0), ("finished", 64)]

    Path("fixed").touch()
    request.getfixturevalue("jobs_in_process")
    code, output, _ = cli("bench", suite, "--env", "Crashing", "--json")
    assert (code, json.loads(output)["runs"][0]["state"]) == (0, "finished")


@pytest.fixture
def hanging_suite(spawn, monkeypatch):
    """A `paceline bench` process whose only run hangs, after a checkpoint at step 64."""
    # The environment sets this too, so it has to be restored if a job runs in this process.
    monkeypatch.setattr(run_writer, "CHECKPOINT_EVERY_S", 0)
    Path("sim.py").write_text(HANGING_ENV)
    process = spawn("-m", "paceline", "bench", write_suite(["sim.py:Hanging"], steps=128))
    wait_until(lambda: Path("hangs").exists() or process.poll() is not None)
    assert process.poll() is None, process.stderr.read()
    return process


def end_with_signal(process, number):
    """Send the signal, wait until all that the process started has ended, and return its code."""
    descendants = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    code = process.wait(30)
    wait_until(lambda: all(map(has_ended, descendants)), 20)
    return code


def test_after_sigkill_nothing_is_left_running_and_the_same_command_resumes(cli, hanging_suite):
    assert end_with_signal(hanging_suite, signal.SIGKILL) == -signal.SIGKILL
    assert states_and_steps() == [("dead", 64)]
    assert cli("bench", "mine.yaml")[0] == 0
    assert [row["steps"] for row in rows_in(HANGING_RUN)] == [32, 64, 96, 128]
    assert "from step 64" in (HANGING_RUN / "log.txt").read_text()


@pytest.mark.usefixtures("jobs_in_process")
def test_a_running_job_is_left_alone_and_resumes_after_sigterm(cli, hanging_suite):
    _, _, errors = cli("bench", "mine.yaml")
    assert "Left sim.py:Hanging, seed 1 to the other process" in errors

    assert end_with_signal(hanging_suite, signal.SIGTERM) == 130
    assert "The same command goes on from here." in hanging_suite.stderr.read()
    assert states_and_steps() == [("stopped", 64)]
    code, _, errors = cli("bench", "mine.yaml")
    assert code == 0
    assert "from step 64" in errors
    assert [row["steps"] for row in rows_in(HANGING_RUN)] == [32, 64, 96, 128]


def test_without_sigterm_a_stopped_run_still_saves_itself(spawn):
    script = """
import sys
from paceline.bench.execution import process
from paceline.cli.app import main
process._HAS_SIGTERM = False  # As on Windows.
sys.exit(main())
"""
    suite = spawn("-c", script, "bench", write_suite(["toys:Counter"], steps=10**9))
    folder = Path("runs/mine/toys-Counter/seed-1")
    wait_until(lambda: last_row(folder / "metrics.jsonl"))
    assert end_with_signal(suite, signal.SIGINT) == 130
    assert states_and_steps() == [("stopped", PPO.load(folder).steps)]
    assert PPO.load(folder).steps


def test_a_run_whose_folder_is_deleted_fails_and_writes_nothing_more(spawn):
    suite = spawn("-m", "paceline", "bench", write_suite(["toys:Counter"], steps=10**9))
    folder = Path("runs/mine/toys-Counter/seed-1")
    wait_until((folder / "checkpoint.safetensors").exists)
    folder.rename("moved")
    assert "was deleted or moved" in suite.communicate(timeout=60)[1]
    assert not folder.exists()


def test_a_suite_whose_folder_is_deleted_starts_no_more_runs(spawn):
    name = write_suite(["toys:Counter"], steps=10**9, seeds=2)
    suite = spawn("-m", "paceline", "bench", name, "--jobs", 1)
    wait_until(Path("runs/mine/toys-Counter/seed-1/checkpoint.safetensors").exists)
    Path("runs/mine").rename("moved")
    assert "was deleted or moved" in suite.communicate(timeout=60)[1]
    assert (suite.returncode, Path("runs/mine").exists()) == (1, False)
