"""`paceline profile`: the program behaves as it does unprofiled, and any ending gives a report."""

import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from toys import wait_until

from paceline.report import report

ENDLESS = """
    import signal
    from game import play

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    play(10)
    print(flush=True)
    while True:
        play(10)
"""


@pytest.mark.slow
def test_the_program_sees_no_difference(start_profile, finish, spawn):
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
    plain_output, _ = spawn("train.py", *arguments, stdin=subprocess.PIPE).communicate("typed\n")
    assert (done.code, done.output, done.profile["steps"]) == (3, plain_output, 1)
    assert plain_output.startswith("[]")
    assert {path.name for path in Path("out").iterdir()} == {"profile.json", "status.json"}


def test_the_installations_own_sitecustomize_still_runs(profiled):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import os; os.mark = 7")
    assert profiled("import os; print(os.mark)", variables={"PYTHONPATH": "site"}).output == "7\n"


@pytest.mark.slow
def test_a_program_that_never_steps_says_so_and_shows_its_functions(profiled):
    done = profiled("def crunch():\n    for _ in range(5_000_000): pass\ncrunch()")
    assert "No environment was stepped" in done.errors
    assert "crunch (train.py:2)" in done.errors
    assert done.profile["phases"]["other"]["lines"][0]["total_s"] > 0


@pytest.mark.slow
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
    done = profiled(f"import game, os, sys\ngame.play(30)\n{ending}")
    assert (done.code, done.profile["steps"]) == (code, 30)
    assert words in done.errors
    assert "30 steps in" in done.errors
    before_report = done.errors.partition("30 steps in")[0]
    assert "paceline/" not in before_report


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_the_report(start_profile, finish, signal_number):
    process = start_profile(ENDLESS)
    process.stdout.readline()
    process.send_signal(signal_number)
    done = finish(process)
    assert done.code == -signal_number
    assert "env_step" in done.errors
    assert done.profile["steps"] >= 10


@pytest.mark.slow
def test_after_sigkill_the_last_saved_account_opens(start_profile):
    process = start_profile(ENDLESS)
    saved = Path("out/profile.json")

    def finished_steps():
        # `steps` would not do here, since it also counts a step that is still in progress.
        return report("out").to_dict()["phases"]["env_step"]["count"]

    def has_saved_steps():
        assert process.poll() is None
        return saved.exists() and finished_steps() > 0

    wait_until(has_saved_steps)
    saved_steps = finished_steps()
    process.kill()
    process.wait()
    assert finished_steps() >= saved_steps


@pytest.mark.slow
def test_seconds_counts_from_the_first_step_and_lets_the_program_clean_up(profiled):
    code = """
        import time
        from game import play

        # Python 3.11 skips `finally` if it is interrupted at the jump of a loop that begins a
        # `try`, so the loop has a function of its own.
        def play_forever():
            while True:
                play(10)

        time.sleep(0.4)
        try:
            play_forever()
        finally:
            print("closed")
    """
    done = profiled(code, flags=["--seconds", "0.2"])
    assert (done.code, done.output) == (0, "closed\n")
    assert done.profile["steps"] / done.profile["steps_per_s"] >= 0.2


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_seconds_also_stops_a_program_that_only_waits_for_its_child(profiled):
    code = """
        import multiprocessing
        from game import play
        from paceline.profiler import program

        assert program._CLEAN_UP_S > 1
        program._CLEAN_UP_S = 0.1
        child = multiprocessing.get_context("fork").Process(target=play, args=(10**9,))
        child.start()
        print(child.pid, flush=True)
        child.join()
    """
    done = profiled(code, flags=["--seconds=0.1"])
    assert done.code == 0
    assert done.profile["steps"] > 0
    wait_until(lambda: not is_running(int(done.output)), seconds=10)
