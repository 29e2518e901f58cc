"""What a run's folder says when the run ends before it has trained."""

import re
from pathlib import Path

import pytest
from toys import Counter, quick, train, wait_until

from paceline.runs.status import StatusReader, known_state


class Unready(Counter):
    def __init__(self, error):
        super().__init__()
        self.error = error

    def reset(self, **_):
        raise self.error


def test_a_failed_constructor_leaves_its_cause_and_the_folder_can_be_used_again(cli, spawn):
    assert spawn("-m", "paceline", "train", "toys:Unbuildable", "--out", "run").wait(120) == 1
    code, _, errors = cli("report", "run")
    assert code == 2
    assert "setting up. RuntimeError: the simulator has no licence" in " ".join(errors.split())
    assert cli("train", "toys:Counter", "--steps", 32, "--out", "run")[0] == 0
    assert known_state(Path("run")) == "finished"


def test_a_failed_first_reset_is_recorded_and_an_interrupt_is_not():
    with pytest.raises(KeyboardInterrupt):
        train(quick(Unready(KeyboardInterrupt())), 32, out="run")
    assert not Path("run/status.json").exists()
    with pytest.raises(KeyError):
        train(quick(Unready(KeyError())), 32, out="run")
    assert known_state(Path("run")) == "failed"


def test_a_finished_run_stays_finished_if_going_on_fails_in_set_up():
    env = Counter()
    train(quick(env), 32, out="run")
    env.reset = Unready(KeyError()).reset
    with pytest.raises(KeyError):
        train(quick(env), 64, out="run", resume=True)
    assert known_state(Path("run")) == "finished"


def test_a_second_failure_replaces_the_cause_of_the_first():
    for error in (KeyError(), ZeroDivisionError()):
        with pytest.raises(type(error)):
            train(quick(Unready(error)), 32, out="run")
    assert StatusReader(Path("run")).status().cause.startswith("ZeroDivisionError")


def test_a_resumed_run_that_is_killed_in_set_up_keeps_its_state(spawn):
    Path("stuck.py").write_text(
        "import os, time, toys\n"
        "class Env(toys.Counter):\n"
        "    def reset(self, **options):\n"
        "        time.sleep(600 * os.path.exists('hang'))\n"
        "        return super().reset(**options)\n"
    )
    train(quick("stuck.py:Env"), 32, out="run")
    Path("hang").touch()
    process = spawn("-m", "paceline", "train", "--out", "run", "--resume", "--steps", 64)
    wait_until(lambda: known_state(Path("run")) == "running")
    process.terminate()
    process.wait()
    assert known_state(Path("run")) == "finished"


def test_a_suite_given_for_a_run_names_one_of_its_runs(cli):
    code, _, errors = cli("eval", Path(__file__).parents[1] / "samples/v1/suite")
    assert code == 2
    assert re.search(
        r"is a suite. Name one of its runs, such as .*seed-1", " ".join(errors.split())
    )
