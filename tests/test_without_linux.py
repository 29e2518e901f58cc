"""The main commands, with `/proc`, cgroups and affinity taken away from every process."""

import json
import os
import urllib.request
from pathlib import Path

import pytest
from toys import bits, wait_until

from benchmarks.browser import viewer
from paceline import PPO
from paceline.report import report

# Python runs this at start-up, in workers too. psutil is left with nothing to read.
BARE = """
import errno, os, sys

def refuse(path):
    is_name = isinstance(path, (str, bytes, os.PathLike))
    if is_name and os.fsdecode(path).split("/")[:2] in (["", "proc"], ["", "sys"]):
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)

def guarded(function, otherwise=None):
    def call(path, *args, **kwargs):
        try:
            refuse(path)
        except FileNotFoundError:
            if otherwise is None:
                raise
            return otherwise
        return function(path, *args, **kwargs)
    return call

EVENTS = {"open", "os.listdir", "os.scandir"}
sys.addaudithook(lambda event, arguments: event in EVENTS and refuse(arguments[0]))
os.stat, os.lstat, os.access = guarded(os.stat), guarded(os.lstat), guarded(os.access, False)
del os.sched_getaffinity, os.sched_setaffinity
"""
OTHER_SYSTEM = "import paceline.timing.system; paceline.timing.system.IS_LINUX = False"
TRAIN = ("-m", "paceline", "train", "CartPole-v1", "--seed=1", "--n-envs=2", "--n-steps=256")


@pytest.fixture
def bare(tmp_path):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(BARE)
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(Path(__file__).parent)])}


@pytest.fixture
def run(spawn, bare):
    def finish(*arguments, code=0):
        process = spawn(*arguments, variables=bare)
        _, errors = process.communicate(timeout=300)
        assert process.returncode == code, errors
        return errors

    return finish


def test_they_are_gone(run):
    assert "FileNotFoundError" in run("-c", "import psutil; psutil.virtual_memory()", code=1)
    assert "AttributeError" in run("-c", "import os; os.sched_getaffinity(0)", code=1)


def test_training_with_and_without_workers(run):
    for workers in "02":
        errors = run(*TRAIN, "--steps=2048", "--workers", workers, "--out", workers)
        assert "Traceback" not in errors
    assert bits(PPO.load("0")) == bits(PPO.load("2"))


def test_a_hung_worker_is_ended(run):
    hanging = ("toys:Slow", "--env-kwargs=step_s=999", "--workers=1", "--step-timeout=0.2")
    errors = run("-m", "paceline", "train", *hanging, code=1)
    assert "hung" in errors
    assert "Traceback" not in errors


@pytest.mark.parametrize("more", ["", OTHER_SYSTEM], ids=["linux", "other"])
def test_profiling_a_program_and_its_children(run, more):
    Path("site/sitecustomize.py").write_text(BARE + more)
    arguments = (*TRAIN, "--steps=4096", "--workers=2", "--out=run")
    assert "Traceback" not in run("-m", "paceline", "profile", "--out=profile", *arguments)
    found = report("profile").to_dict()
    assert (found["steps"], found["lanes"][0]["ready_s"]) == (4096, None)
    assert not any("lost" in note for note in found["notes"])


def test_watching_tells_a_living_run_from_a_killed_one(spawn, bare):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with viewer("runs", env=os.environ | bare) as server:

        def states():
            entries = json.load(opener.open(f"{server.address}api/entries"))["result"]["entries"]
            return [each["state"] for each in entries]

        trainer = spawn("-m", "paceline", "train", "toys:Slow", variables=bare)
        wait_until(lambda: states() == ["running"])
        trainer.kill()
        trainer.wait()
        wait_until(lambda: states() == ["dead"], 30)
