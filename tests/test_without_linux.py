"""The main commands work in processes that have no `/proc`, no cgroups and no CPU affinity."""

import json
import os
import urllib.request
from pathlib import Path

import pytest
from browser import viewer
from toys import bits, wait_until

from paceline import PPO
from paceline.report import report

# Every Python that a test starts, workers included, runs this as its `sitecustomize` module.
HIDE_LINUX = """
import errno, os, sys

def raise_if_hidden(path):
    is_name = isinstance(path, (str, bytes, os.PathLike))
    if is_name and os.fsdecode(path).split("/")[:2] in (["", "proc"], ["", "sys"]):
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)

def hiding(function, result_if_hidden=None):
    def call(path, *args, **kwargs):
        try:
            raise_if_hidden(path)
        except FileNotFoundError:
            if result_if_hidden is None:
                raise
            return result_if_hidden
        return function(path, *args, **kwargs)
    return call

def audit(event, arguments):
    if event in ("open", "os.listdir", "os.scandir"):
        raise_if_hidden(arguments[0])

sys.addaudithook(audit)
os.stat = hiding(os.stat)
os.lstat = hiding(os.lstat)
os.access = hiding(os.access, False)
del os.sched_getaffinity, os.sched_setaffinity
"""
PRETEND_OTHER_SYSTEM = "import paceline.timing.system; paceline.timing.system.IS_LINUX = False"
TRAIN = ("-m", "paceline", "train", "CartPole-v1", "--seed=1", "--n-envs=2", "--n-steps=256")


@pytest.fixture
def variables(tmp_path):
    """The environment variables that make a Python run `HIDE_LINUX` when it starts."""
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(HIDE_LINUX)
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(Path(__file__).parent)])}


@pytest.fixture
def run(spawn, variables):
    def run_python(*arguments, code=0):
        """Check the exit code, and return the standard error."""
        process = spawn(*arguments, variables=variables)
        _, errors = process.communicate(timeout=300)
        assert process.returncode == code, errors
        return errors

    return run_python


def test_proc_and_affinity_are_really_hidden(run):
    assert "FileNotFoundError" in run("-c", "import psutil; psutil.virtual_memory()", code=1)
    assert "AttributeError" in run("-c", "import os; os.sched_getaffinity(0)", code=1)


@pytest.mark.slow
def test_training_with_and_without_workers(run):
    for workers in ("0", "2"):
        errors = run(*TRAIN, "--steps=2048", "--workers", workers, "--out", workers)
        assert "Traceback" not in errors
    assert bits(PPO.load("0")) == bits(PPO.load("2"))


@pytest.mark.slow
def test_a_hung_worker_is_ended(run):
    hanging = ("toys:Slow", "--env-kwargs=step_s=999", "--workers=1", "--step-timeout=0.2")
    errors = run("-m", "paceline", "train", *hanging, code=1)
    assert "hung" in errors
    assert "Traceback" not in errors


@pytest.mark.parametrize("extra_code", ["", PRETEND_OTHER_SYSTEM], ids=["linux", "other"])
@pytest.mark.slow
def test_profiling_a_program_and_its_children(run, extra_code):
    Path("site/sitecustomize.py").write_text(HIDE_LINUX + extra_code)
    arguments = (*TRAIN, "--steps=4096", "--workers=1", "--out=run")
    assert "Traceback" not in run("-m", "paceline", "profile", "--out=profile", *arguments)
    profile = report("profile").to_dict()
    assert profile["steps"] == 4096
    assert profile["lanes"][0]["ready_s"] is None  # Only Linux says how long we waited for a core.
    assert not any("lost" in note for note in profile["notes"])


@pytest.mark.slow
def test_watching_tells_a_living_run_from_a_killed_one(spawn, variables):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with viewer("runs", env=os.environ | variables) as server:

        def states():
            entries = json.load(opener.open(f"{server.address}api/entries"))["result"]["entries"]
            return [each["state"] for each in entries]

        trainer = spawn("-m", "paceline", "train", "toys:Slow", variables=variables)
        wait_until(lambda: states() == ["running"])
        trainer.kill()
        trainer.wait()
        wait_until(lambda: states() == ["dead"], 30)
