"""`paceline profile`: the program behaves as it does alone, and any ending gives a report."""

import json
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from paceline.report import report

pytestmark = pytest.mark.alone

ENV = """
import gymnasium as gym, os, sys, time

def play(steps):
    env = gym.make("Pendulum-v1")
    env.reset(seed=0)
    return sum(env.step([0.1])[1] for _ in range(steps))
"""
FOREVER = f"""{ENV}
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it as ignored.
play(10)
print(flush=True)
while True: play(10)"""


def test_the_program_cannot_tell(start_profile, finish, spawn):
    Path("helper.py").write_text("VALUE = 7")
    Path("statistics.py").write_text("OWN = True")  # The profiler imports the standard one.
    code = """
        import sys
        print(sorted({"numpy", "torch", "numba", "gymnasium"} & set(sys.modules)))
        import helper, pickle, statistics, threading, gymnasium, inspect

        class Own(gymnasium.Env):
            def step(self, action): return action

        print(sys.argv, __name__, __file__, __spec__, sys.path, helper.VALUE, statistics.OWN)
        print(input(), pickle.dumps(Own()), threading.enumerate()[1:], inspect.signature(Own.step))
        print(pickle.loads(pickle.dumps(Own().step))(5))
        sys.exit(3)
    """
    arguments = ("--help", "--out", "x", "--", "-m", "a b", "")
    done = finish(start_profile(code, *arguments, stdin=subprocess.PIPE), "typed\n")
    alone = spawn("train.py", *arguments, stdin=subprocess.PIPE).communicate("typed\n")[0]
    assert (done.code, done.output, done.profile["steps"]) == (3, alone, 1)
    assert alone.startswith("[]")
    assert {path.name for path in Path("out").iterdir()} == {"profile.json", "status.json"}


@pytest.mark.parametrize(
    ("ending", "code", "words"),
    [
        ("1 / 0", 1, "ZeroDivisionError"),
        ("sys.exit('enough')", 1, "enough"),
        ("os._exit(7)", 7, ""),
        ("sys.stdout.close(); sys.stderr = None; os.chdir('/')", 0, ""),
    ],
)
def test_any_ending_gives_the_report(profiled, ending, code, words):
    done = profiled(f"{ENV}\nplay(30)\n{ending}")
    assert (done.code, done.profile["steps"]) == (code, 30)
    assert words in done.errors
    assert "30 steps in" in done.errors
    assert "paceline/" not in done.errors.partition("30 steps in")[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_the_report(start_profile, finish, number):
    process = start_profile(FOREVER)
    process.stdout.readline()
    process.send_signal(number)
    done = finish(process)
    assert (done.code, "env_step" in done.errors) == (-number, True)
    assert done.profile["steps"] >= 10


def test_after_sigkill_the_last_saved_account_opens(start_profile):
    process, saved = start_profile(FOREVER), Path("out/profile.json")
    while not (saved.exists() and json.loads(saved.read_text())["steps"]):
        assert process.poll() is None
        time.sleep(0.05)
    process.kill()
    assert report("out").to_dict()["phases"]["env_step"]["count"] > 0


def test_seconds_stops_the_job_and_lets_it_clean_up(profiled):
    # Python 3.11 skips `finally` if it is interrupted at the jump of a loop that begins a `try`.
    loop = "def loop():\n    while True: play(10)"
    code = f"{ENV}\n{loop}\ntime.sleep(1)\ntry: loop()\nfinally: print('closed')"
    done = profiled(code, flags=["--seconds", "0.5"])
    assert (done.code, done.output) == (0, "closed\n")
    assert done.profile["steps"] / done.profile["steps_per_s"] >= 0.5


def test_seconds_also_stops_a_job_that_only_waits_for_its_children(profiled):
    code = f"""{ENV}
import multiprocessing
child = multiprocessing.get_context("fork").Process(target=play, args=(10**9,))
child.start()
print(child.pid, flush=True)
child.join()"""
    done = profiled(code, flags=["--seconds=0.3"])
    assert (done.code, done.profile["steps"] > 0) == (0, True)
    pid = int(done.output)
    time.sleep(0.2)  # A killed process closes its pipes before it is gone.
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_are_followed(profiled, method):
    code = f"""{ENV}
import multiprocessing, subprocess
if __name__ == "__main__":
    play(5)
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        pool.map(play, [100] * 4)
    subprocess.run([sys.executable, "-c", "import train; train.play(20)"], check=True)"""
    done = profiled(code)
    assert (done.code, done.profile["steps"]) == (0, 425)
    assert sum(lane["phases"]["env_step"]["count"] for lane in done.profile["lanes"]) == 425
    assert done.profile["phases"]["wait"]["total_s"] > 0


def test_many_children_are_pooled(profiled):
    fork = "os.wait() if os.fork() else os._exit(not play(2))"
    done = profiled(f"{ENV}\nplay(1)\nfor _ in range(70): {fork}")
    assert (done.profile["steps"], done.profile["lanes"][-1]["name"]) == (141, "other processes")


def test_a_program_that_never_steps_says_so_and_shows_its_functions(profiled):
    done = profiled("def crunch():\n    for _ in range(20_000_000): pass\ncrunch()")
    assert "No environment was stepped" in done.errors
    assert "crunch (train.py:2)" in done.errors
    assert done.profile["phases"]["other"]["lines"][0]["total_s"] > 0


def test_the_programs_finalisers_run_in_its_own_thread(profiled):
    done = profiled("""
        import gc, threading, time

        class Cycle:
            def __init__(self): self.own = self
            def __del__(self): print(threading.get_ident() == threading.main_thread().ident)

        for _ in range(30):
            gc.collect(0)
            gc.set_threshold(30)
            Cycle()
            time.sleep(0.025)
        for _ in range(50_000):  # Now collections fall due while the watching thread works.
            Cycle()
    """)
    assert set(done.output.split()) == {"True"}


def test_an_event_loop_that_is_kept_busy_still_gets_its_signals(profiled):
    done = profiled("""
        import asyncio, signal, time

        async def main():
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, print, "heard")
            while time.thread_time() < 1.6: pass
            signal.raise_signal(signal.SIGUSR1)
            await asyncio.sleep(0.01)

        asyncio.run(main())
    """)
    assert (done.output, "Exception" in done.errors) == ("heard\n", False)


def test_a_deque_that_is_filling_is_no_leak(profiled):
    done = profiled(f"""{ENV}
import collections
buffer = collections.deque(maxlen=10**6)
for _ in range(3000):
    buffer.append(b"x" * 30_000)
    play(1)""")
    assert done.profile["account"]["processes"][0]["is_filling_buffer"]
    assert "memory-growth" not in done.errors


def test_the_installations_own_sitecustomize_still_runs(profiled):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import os; os.mark = 7")
    assert profiled("import os; print(os.mark)", variables={"PYTHONPATH": "site"}).output == "7\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name a script"),
        (["trian.py"], "Did you mean 'train.py'"),
        (["python", "train.py"], "Leave out python"),
        (["-m", "no_such_module"], "no module 'no_such_module'"),
        (["--seconds", "0", "train.py"], "a number above 0"),
        (["--secnds", "3", "train.py"], "--seconds"),
        (["--out", "train.py", "train.py"], "a file is in the way"),
        (["--out", "old", "train.py"], "already holds"),
    ],
)
def test_bad_input_writes_nothing(cli, arguments, words):
    Path("old").mkdir()
    for name in ("train.py", "old/profile.json"):
        Path(name).touch()
    code, _, errors = cli("profile", *arguments)
    assert (code, words in errors) == (2, True), errors
    assert len(list(Path().rglob("*"))) == 3
