"""What a run's folder says when the run ends before it has trained."""

from pathlib import Path

import pytest
from toys import Counter, quick, train

from paceline.runs.status import known_state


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
