"""Training under a broken terminal, a memory limit or an ASCII locale, and with forks."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from toys import quick, rows_in, wait_until

from paceline.base.errors import InputError
from paceline.report import report
from paceline.timing import system

TRAIN = f"{sys.executable} -m paceline train CartPole-v1 --steps 4096 --out run"


def shell(command):
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True, check=False
    )


@pytest.mark.slow
@pytest.mark.parametrize("output", ["2>&1 | true", "&>/dev/full", ">&-", "<&- >&- 2>&-"])
def test_training_succeeds_when_nothing_can_be_printed(output):
    assert shell(f"{TRAIN} {output}").returncode == 0
    assert report("run").to_dict()["state"] == "finished"
    assert rows_in("run")[-1]["steps"] == 4096
    assert Path("run/.lock").read_text() == ""


@pytest.mark.slow
def test_a_result_that_cannot_be_printed_is_an_error_without_a_traceback():
    result = shell(f"{TRAIN} --json >/dev/full")
    assert result.returncode == 1
    assert result.stderr.endswith("Cannot write to standard output: No space left on device.\n")
    assert report("run").to_dict()["state"] == "finished"


def test_learning_goes_on_with_a_closed_stream(monkeypatch):
    with Path("log").open("w") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
    assert quick().learn(64).steps == 64


@pytest.mark.slow
def test_learning_goes_on_when_its_terminal_hangs_up(spawn):
    script = """
import pathlib, time, toys
def wait(agent, _):
    pathlib.Path("drawn").touch()
    toys.wait_until(pathlib.Path("hung-up").exists)
    time.sleep(0.1)
print(toys.quick().learn(320, callback=wait).steps)
"""
    ours, theirs = pty.openpty()
    process = spawn("-c", script, stderr=theirs, variables={"TERM": "xterm"})
    os.close(theirs)
    wait_until(Path("drawn").exists)
    os.close(ours)
    Path("hung-up").touch()
    assert process.communicate()[0] == "320\n"
    assert process.returncode == 0


@pytest.mark.slow
def test_a_forked_simulator_that_is_busy_in_c_can_be_terminated(spawn):
    script = """
import multiprocessing, time, toys
def terminate_simulators(*_):
    for wait_s in (0, 0.2):
        simulator = multiprocessing.get_context("fork").Process(target=sum, args=[range(10**13)])
        simulator.start()
        time.sleep(wait_s)
        simulator.terminate()
        simulator.join(20)
        print(simulator.exitcode)
        simulator.kill()
toys.quick().learn(32, out="run", callback=terminate_simulators)
"""
    assert spawn("-c", script).communicate()[0].split() == [str(-signal.SIGTERM)] * 2


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-v", "-d"])
def test_a_rollout_beyond_ulimit_is_refused(flag):
    result = shell(f"ulimit {flag} 3000000; {TRAIN} --n-envs 64 --n-steps 500k")
    assert result.returncode == 2
    assert f"ulimit {flag} leaves" in result.stderr


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/jobs/7\n", "jobs/memory.max"),
        ("5:cpu,cpuacct:/\n4:memory:/jobs/7\n", "memory/jobs/7/memory.limit_in_bytes"),
    ],
)
def test_a_rollout_beyond_a_cgroups_limit_is_refused(monkeypatch, membership, file):
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text("500000000\n")
    Path("memory.max").write_text("max\n")
    read = system._read
    monkeypatch.setattr(system, "_CGROUPS", Path.cwd())
    monkeypatch.setattr(
        system, "_read", lambda path: membership if path == "/proc/self/cgroup" else read(path)
    )
    with pytest.raises(InputError, match=r"this job's cgroup allows 0\.5 GB"):
        quick(n_steps=10**7)


@pytest.mark.slow
def test_an_accented_variant_has_the_same_folder_in_an_ascii_locale(spawn):
    suite = {"envs": ["CartPole-v1"], "steps": 64, "seeds": 1, "variants": {"légère": {}}}
    Path("suite.yaml").write_text(json.dumps(suite))
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    for arguments in (["bench", "suite.yaml", "--out", "out"], ["report", "out", "--csv", "a.csv"]):
        process = spawn("-m", "paceline", *arguments, variables=ascii_only)
        _, errors = process.communicate()
        assert process.returncode == 0, errors
    assert list(Path("out").glob("**/légère/**/policy.safetensors"))
    assert "1 of 1 runs finished" in str(report("out"))
