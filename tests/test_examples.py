"""The scripts in examples/ do what they say. The viewer's tests run those that stream."""

import functools
import re
import runpy
import sys
from pathlib import Path

import pytest

from paceline import PPO

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"


def run_in_this_process(name, monkeypatch):
    """Run a script as `python` would, but without importing PyTorch and Numba again."""
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def mean_return_in(output):
    return float(re.search(r"ean return (?:of )?([\d.]+)", output)[1])


@pytest.fixture
def half_of_the_update_time_budget(monkeypatch):
    """The example trains for 20,000 steps, but its seeded runs have all learned by 8,000."""
    monkeypatch.setattr(PPO, "learn", functools.partialmethod(PPO.learn, 10_240))


@pytest.mark.usefixtures("half_of_the_update_time_budget")
def test_update_time_measures_every_variant_and_plots(monkeypatch, capfd):
    run_in_this_process("update_time.py", monkeypatch)
    assert len(re.findall(r"[\d.]+ ms", capfd.readouterr().out)) == 12
    assert "update number" in Path("update_time.html").read_text()


@pytest.mark.usefixtures("half_of_the_update_time_budget")
def test_update_time_fails_if_nothing_is_learned():
    example = runpy.run_path(str(EXAMPLES / "update_time.py"))
    with pytest.raises(SystemExit, match="frozen did not learn"):
        example["update_times_ms"]("frozen", {"learning_rate": 0})


def test_solve_cartpole_solves_it(monkeypatch, capfd):
    run_in_this_process("solve_cartpole.py", monkeypatch)
    output = capfd.readouterr().out
    assert "env_step" in output
    assert mean_return_in(output) >= 475


def test_own_environment_learns(spawn):
    """This one runs as a real script, because its workers must find a class in `__main__`."""
    output, errors = spawn(EXAMPLES / "own_environment.py").communicate(timeout=300)
    assert "env_step" in output, errors
    assert mean_return_in(output) >= 0.8
