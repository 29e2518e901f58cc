import json
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest


class Done(NamedTuple):
    code: int
    output: str
    errors: str
    profile: dict


@pytest.fixture
def start_profile(spawn):
    """Save code as train.py, and start `paceline profile` on it."""

    def start(code, *arguments, flags=(), **options):
        Path("train.py").write_text(textwrap.dedent(code))
        command = ["-m", "paceline", "profile", "--out", "out", *flags, "train.py", *arguments]
        return spawn(*command, **options)

    return start


@pytest.fixture
def finish():
    def wait(process, given=None):
        output, errors = process.communicate(given, timeout=180)
        assert Path("out/profile.json").exists(), errors
        assert "samples were lost" not in errors
        profile = json.loads(Path("out/profile.json").read_text())
        return Done(process.returncode, output, errors, profile)

    return wait


@pytest.fixture
def profiled(start_profile, finish):
    return lambda *arguments, **options: finish(start_profile(*arguments, **options))
