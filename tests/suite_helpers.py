"""Helpers for the tests that run a suite."""

import contextlib
import json
from pathlib import Path

import psutil
from toys import QUICK

SETTINGS = {name: value for name, value in QUICK.items() if name != "seed"}


def write_suite(envs=("CartPole-v1",), steps=64, seeds=1, **other_keys):
    """Write `mine.yaml` in the current folder, and return its name."""
    data = {"envs": envs, "steps": steps, "seeds": seeds, "settings": SETTINGS, **other_keys}
    Path("mine.yaml").write_text(json.dumps(data))
    return "mine.yaml"


def has_ended(process):
    """Whether a `psutil.Process` has exited, even if no parent has collected it yet."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
