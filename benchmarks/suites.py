"""`paceline bench` itself: its scaling, every Atari game, and learning against published scores."""

import csv
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ROOT, verdict
from paceline.bench import bench

RESULTS = ROOT / "docs/benchmark_runs.csv"
EVIDENCE = {
    "classic": "CartPole,Acrobot",
    "mujoco": "HalfCheetah,Hopper,Walker2d,InvertedPendulum",
    "dmc": "cartpole-balance,cartpole-swingup,ball_in_cup-catch,finger-spin,reacher-easy,"
    "cheetah-run,walker-walk",
}


def jobs():
    seconds, returns = {}, {}
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            scores = bench("classic", jobs=count, out=out, progress=False).to_dict()
            seconds[count] = time.perf_counter() - start
        returns[count] = [run["mean_return"] for run in scores["runs"]]
    ratio = seconds[1] / seconds[2]
    print(f"\nclassic takes {seconds[1]:.0f} s with one job, and {seconds[2]:.0f} s with two")
    print("  returns:", *returns[1])
    yield verdict(f"  {ratio:.2f}x, floor 1.7x", ratio >= 1.7 and returns[1] == returns[2])


def atari():
    with tempfile.TemporaryDirectory() as out:
        runs = bench("atari", seeds=1, steps=2048, out=out, progress=False).to_dict()["runs"]
    rates = [run["steps_per_s"] for run in runs if run["state"] == "finished"]
    hours = 3 * sum(10**7 / rate for rate in rates) / 3600
    print(f"\nAtari on one core: {statistics.median(rates):.0f} steps/s", end=" ")
    print(f"({min(rates):.0f} to {max(rates):.0f}), so the suite needs {hours:,.0f} core-hours")
    yield verdict(f"  {len(rates)} of {len(runs)} games trained", len(rates) == len(runs))


def evidence():
    """It goes on from what is in `runs/`, and rewrites the table of each seed's result."""
    rows, relative = [], []
    for suite, envs in EVIDENCE.items():
        scores = bench(suite, env=envs, out=Path("runs", suite)).to_dict()
        rows += [
            (run["env"], run["seed"], run["steps"], run["mean_return"]) for run in scores["runs"]
        ]
        for env, each in scores["envs"].items():
            ours, published = each["mean_return"], each["published"]
            least = published - max(2 * each["published_std"], 0.1 * abs(published))
            relative.append(1 + (ours - published) / abs(published))
            figures = f"{ours:.1f} +/- {each['std_return']:.1f}, published {published:.1f}"
            yield verdict(f"{env}: {figures}, least {least:.1f}", ours >= least)
    with RESULTS.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows([("env", "seed", "steps", "mean_return"), *sorted(rows)])
    mean, median = statistics.mean(relative), statistics.median(relative)
    text = f"Relative to the published: mean {mean:.3f}, median {median:.3f}"
    yield verdict(text, min(mean, median) >= 1)


def run(only, _rounds):
    for row in (jobs, atari, evidence):
        if only in row.__name__:
            yield from row()
