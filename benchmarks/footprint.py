"""Start-up time, memory, and the cost of the time account."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from time import perf_counter

from benchmarks.harness import ROOT, Program, spread, verdict

_COMMAND = Path(sys.executable).with_name("paceline")


def first_step_env():
    """CartPole, which prints the time of its first step and ends the process."""
    import gymnasium as gym

    class Tell(gym.Wrapper):
        def step(self, action):
            print(time.time(), flush=True)
            os._exit(0)

    return Tell(gym.make("CartPole-v1"))


def _seconds_to_first_step(cache, *flags):
    with tempfile.TemporaryDirectory() as scratch:
        variables = {**os.environ, "NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(ROOT)}
        command = [_COMMAND, "train", f"{__name__}:first_step_env", *flags]
        start = time.time()
        done = subprocess.run(command, cwd=scratch, env=variables, capture_output=True, check=True)
    return float(done.stdout) - start


def _seconds(*arguments):
    start = perf_counter()
    subprocess.run([_COMMAND, *arguments], capture_output=True, check=True)
    return perf_counter() - start


def _start_up(rounds):
    with tempfile.TemporaryDirectory() as cache:
        cold = _seconds_to_first_step(cache)
        yield verdict(f"\nFirst run, to its first step: {cold:.1f} s, limit 30", cold <= 30)
        wide = _seconds_to_first_step(
            cache, "--net-arch=300,200,9", "--activation=silu", "--threads=2"
        )
        yield verdict(f"Then another network, on two threads: {wide:.2f} s, limit 2", wide <= 2)
        timings = {
            ("Later runs, to their first step", 2): [
                _seconds_to_first_step(cache) for _ in range(rounds)
            ],
            ("--help", 0.3): [_seconds("--help") for _ in range(rounds)],
            ("train --help", 0.3): [_seconds("train", "--help") for _ in range(rounds)],
        }
    for (name, limit), seconds in timings.items():
        yield verdict(
            f"{name}: {spread(seconds, '{:.2f}')} s, limit {limit}",
            statistics.median(seconds) <= limit,
        )


def memory_over_ten_million_steps():
    import psutil

    from paceline import PPO

    agent, resident = PPO("CartPole-v1", seed=0), []
    for steps in (1_000_000, 9_000_000):
        agent.learn(steps, out="run", progress=False)
        resident.append(psutil.Process().memory_info().rss / 1e6)
    return {"resident_mb": resident}


def _memory():
    with tempfile.TemporaryDirectory() as cache:  # Cold, so that the peak includes compiling.
        result = Program(memory_over_ten_million_steps, {}, "", {"NUMBA_CACHE_DIR": cache}).run()
    (early, late), peak = result["resident_mb"], result["peak_mb"]
    yield verdict(
        f"\nCartPole's peak memory, with compiling: {peak:.0f} MB, limit 400", peak <= 400
    )
    yield verdict(
        f"Resident at 1M and 10M steps: {early:.1f} and {late:.1f} MB", late <= early * 1.02
    )


def account_share(seed):
    """The binning, timed in a real run, and the hot loops' clock readings, timed alone."""
    from paceline import PPO
    from paceline.algorithms.ppo import updating
    from paceline.envs.stepping import single_batch
    from paceline.timing.data.stats import Series
    from paceline.timing.recording.recorder import Recorder
    from paceline.training import run

    binning = []

    def timed(function):
        def call(*arguments):
            start = perf_counter()
            function(*arguments)
            binning.append(perf_counter() - start)

        return call

    for owner, name in (
        (single_batch, "charge_readings"),
        (updating, "add_durations"),
        (Series, "extend"),
        (run, "mark_timeline"),
        (Recorder, "charge"),
    ):
        setattr(owner, name, timed(getattr(owner, name)))
    account = PPO("CartPole-v1", seed=seed).learn(100_000, progress=False).profile
    readings = 2 * account.steps + account.spans["minibatch"].count
    stamps, clock = memoryview(bytearray(8 * readings)).cast("d"), perf_counter
    start = perf_counter()
    for slot in range(readings):
        stamps[slot] = clock()
    seconds = perf_counter() - start + sum(binning)
    return {"percent": 100 * seconds * account.steps_per_s / account.steps}


def run(only, rounds):
    if only in "start-up":
        yield from _start_up(rounds)
    if only in "account":
        shares = [Program(account_share, {"seed": seed}).run()["percent"] for seed in range(rounds)]
        text = f"\nThe time account: {spread(shares, '{:.2f}%')} of a CartPole run, limit 2%"
        yield verdict(text, statistics.median(shares) < 2)
    if only in "memory":
        yield from _memory()
