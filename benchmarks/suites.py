"""`paceline bench` itself: its scaling, every Atari game, and learning against published scores."""

import csv
import functools
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ROOT, verdict
from paceline.bench import bench

RESULTS = ROOT / "docs/benchmark_runs.csv"
EVIDENCE = {
    "ppo": {
        "classic": "CartPole,Acrobot",
        "mujoco": "HalfCheetah,Hopper,Walker2d,InvertedPendulum",
        "dmc": "cartpole-balance,cartpole-swingup,ball_in_cup-catch,finger-spin,reacher-easy,"
        "cheetah-run,walker-walk",
    },
    "sac": {"mujoco": "HalfCheetah,Hopper,Walker2d,InvertedPendulum"},
    "td3": {"mujoco": "HalfCheetah,Hopper"},
    "dqn": {"classic": "CartPole,Acrobot"},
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


def evidence(algo):
    """It goes on from what is in `runs/`, and rewrites this algorithm's rows of the results."""
    rows, relative = [], []
    for suite, envs in EVIDENCE[algo].items():
        out = Path("runs", suite if algo == "ppo" else f"{suite}-{algo}")
        scores = bench(suite, algo=algo, env=envs, out=out).to_dict()
        rows += [
            [algo, run["env"], run["seed"], run["steps"], run["mean_return"]]
            for run in scores["runs"]
        ]
        for env, each in scores["envs"].items():
            ours, published = each["mean_return"], each["published"]
            least = published - max(2 * each["published_std"], 0.1 * abs(published))
            relative.append(1 + (ours - published) / abs(published))
            figures = f"{ours:.1f} +/- {each['std_return']:.1f}, published {published:.1f}"
            yield verdict(f"{algo} on {env}: {figures}, least {least:.1f}", ours >= least)
    header, *stored = csv.reader(RESULTS.read_text().splitlines())
    rows += [row for row in stored if row[0] != algo]
    with RESULTS.open("w", newline="") as file:
        in_order = sorted(rows, key=lambda row: (row[0], row[1], int(row[2])))
        csv.writer(file, lineterminator="\n").writerows([header, *in_order])
    mean, median = statistics.mean(relative), statistics.median(relative)
    text = f"Relative to the published: mean {mean:.3f}, median {median:.3f}"
    if algo == "ppo":  # Only PPO runs with the published settings.
        yield verdict(text, min(mean, median) >= 1)
    else:
        print(text)


def recipes():
    """The recipes that are tuned for speed, on the suites for tuning and those held back."""
    for suite in sorted((ROOT / "benchmarks/recipes").glob("*.yaml")):
        result = bench(suite, out=Path("runs", suite.stem))
        print(result)
        yield verdict(f"Every run of {suite.stem} finished", not result.failed)


def run(only, _rounds):
    rows = {"jobs": jobs, "atari": atari, "recipes": recipes}
    rows |= {f"evidence {algo}": functools.partial(evidence, algo) for algo in EVIDENCE}
    for name, row in rows.items():
        if only in name:
            yield from row()
