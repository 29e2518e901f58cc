"""The accounts of child processes join that of the first process."""

from pathlib import Path

import pytest

from paceline.profiler.jobs.parts import PartsFolder
from paceline.timing.account import Account
from paceline.timing.data.evidence import Process


@pytest.mark.slow
def test_children_are_followed_however_they_start(profiled):
    """Each way of starting takes a different number of steps, so the total shows which was lost."""
    done = profiled("""
        import multiprocessing, os, subprocess, sys
        from game import play

        if __name__ == "__main__":
            play(1)
            if os.fork() == 0:
                play(2)
                os._exit(0)
            os.wait()
            subprocess.run([sys.executable, "-c", "import game; game.play(4)"], check=True)
            for method, workers, steps in ("fork", 2, 8), ("spawn", 1, 16), ("forkserver", 1, 32):
                with multiprocessing.get_context(method).Pool(workers) as pool:
                    pool.map(play, [steps // 4] * 4)
    """)
    assert (done.code, done.profile["steps"]) == (0, 1 + 2 + 4 + 8 + 16 + 32)
    assert sum(lane["phases"]["env_step"]["count"] for lane in done.profile["lanes"]) == 63
    assert done.profile["phases"]["wait"]["total_s"] > 0


@pytest.mark.slow
def test_an_environment_class_from_main_is_hooked_in_the_worker_that_unpickles_it(profiled):
    done = profiled("""
        import gymnasium as gym

        class Own(gym.Env):
            observation_space = action_space = gym.spaces.Discrete(2)
            def reset(self, **_): return 0, {}
            def step(self, action): return 0, 1.0, False, False, {}

        if __name__ == "__main__":
            envs = gym.vector.AsyncVectorEnv([Own], context="spawn", shared_memory=False)
            envs.reset()
            for _ in range(20):
                envs.step([0])
            envs.close()
    """)
    steps = [lane["phases"]["env_step"]["count"] for lane in done.profile["lanes"]]
    assert (done.code, done.profile["steps"]) == (0, 20)
    assert [count for count in steps if count] == [20, 20]


def account_of(steps):
    account = Account(steps, processes=[Process("main")])
    account.lanes[0].phase("env_step").extend([0.001] * steps)
    return account


def test_children_beyond_64_share_one_lane():
    for _ in range(70):
        PartsFolder(Path()).write(account_of(steps=2), is_final=True)
    leaders_view = PartsFolder(Path())
    leaders_view.read()
    whole = leaders_view.join(account_of(steps=1))
    assert whole.steps == 1 + 70 * 2
    assert len(whole.lanes) == 1 + 64 + 1
    assert (whole.lanes[-1].name, whole.lanes[-1].count("env_step")) == ("other processes", 6 * 2)
