"""From typing the command to a solved CartPole: a mean return of 475 over 100 episodes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import spread, verdict
from paceline.runs.metrics import last_row

_SOLVED, _BUDGET = 475, 200_000
_SB3 = f"""
import os, sys
from stable_baselines3 import PPO

def until_solved(variables, _):
    episodes = model.ep_info_buffer
    if variables["n_steps"] == 0 and len(episodes) == 100:
        if sum(each["r"] for each in episodes) / 100 >= {_SOLVED}:
            print(model.num_timesteps - 1, flush=True)
            os._exit(0)
    return True

model = PPO("MlpPolicy", "CartPole-v1", seed=int(sys.argv[1]), device="cpu")
model.learn({_BUDGET}, until_solved)
"""


def paceline(seed, cache):
    """The seconds until the run's metrics say so, and its steps by then."""
    command = [Path(sys.executable).with_name("paceline"), "train", "CartPole-v1", f"--seed={seed}"]
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryDirectory() as out:
        start, row = time.perf_counter(), {}
        with subprocess.Popen([*command, "--out", out], **options) as process:
            while row.get("episodes", 0) < 100 or row["mean_return"] < _SOLVED:
                if process.poll() is not None:
                    raise RuntimeError(f"Seed {seed} ended unsolved, at {row}")
                time.sleep(0.02)
                row = last_row(Path(out, "metrics.jsonl"))
            seconds = time.perf_counter() - start
            process.terminate()
    return seconds, row["steps"]


def sb3(seed):
    """On one thread, which is its best here."""
    start, variables = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": "1"}
    steps = subprocess.check_output([sys.executable, "-c", _SB3, str(seed)], env=variables)
    return time.perf_counter() - start, int(steps)


def run(_only, rounds):
    results = {"paceline, cold": [], "paceline, warm": [], "SB3": []}
    for seed in range(1, rounds + 1):
        with tempfile.TemporaryDirectory() as cache:
            results["paceline, cold"].append(paceline(seed, cache))
            results["paceline, warm"].append(paceline(seed, cache))
        results["SB3"].append(sb3(seed))
    print("\nFrom the command to a solved CartPole, each with its defaults")
    medians = {}
    for name, runs in results.items():
        seconds, steps = zip(*runs, strict=True)
        medians[name] = statistics.median(seconds)
        print(f"  {name:<16}{spread(seconds, '{:.1f}')} s, at {spread(steps, '{:,.0f}')} steps")
    yield verdict("  Sooner than SB3, even cold", medians["paceline, cold"] < medians["SB3"])
