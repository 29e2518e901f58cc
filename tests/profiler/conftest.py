import json
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

GAME = """
import gymnasium as gym

env = gym.make("Pendulum-v1")

def play(steps):
    env.reset(seed=0)
    for _ in range(steps):
        env.step([0.1])
"""
# These spare each program the time that idle BLAS threads spend spinning.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class FinishedProgram(NamedTuple):
    code: int
    output: str
    errors: str
    profile: dict


@pytest.fixture
def start_profile(spawn):
    """Save code as train.py, and start `paceline profile` on it. The code may import `game`."""

    def start(code, *arguments, flags=(), variables=(), **options):
        Path("game.py").write_text(GAME)
        Path("train.py").write_text(textwrap.dedent(code))
        command = ["-m", "paceline", "profile", "--out", "out", *flags, "train.py", *arguments]
        return spawn(*command, variables={**ONE_THREAD, **dict(variables)}, **options)

    return start


@pytest.fixture
def finish():
    """Wait for a profiled process that saves in `out`, and return a `FinishedProgram`."""

    def wait(process, typed=None):
        output, errors = process.communicate(typed, timeout=180)
        assert Path("out/profile.json").exists(), errors
        assert "samples were lost" not in errors
        profile = json.loads(Path("out/profile.json").read_text())
        return FinishedProgram(process.returncode, output, errors, profile)

    return wait


@pytest.fixture
def profiled(start_profile, finish):
    """Run code under `paceline profile` to its end."""
    return lambda *arguments, **options: finish(start_profile(*arguments, **options))
