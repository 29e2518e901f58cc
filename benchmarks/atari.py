"""The recipe `atari-fast`: its time to solve Pong, and its scores beside the published ones.

The scores take three core-hours. Their runs are kept in runs/atari-fast, and go on from there.
They rewrite docs/atari_runs.csv and docs/atari.svg.
"""

import csv
import json
import statistics
import time
import timeit

from benchmarks.chart import save
from benchmarks.harness import ROOT, Program, verdict

_FOLDER = ROOT / "runs/atari-fast"
_RESULTS = ROOT / "docs/atari_runs.csv"
_SUITES = {
    "breakout": {"suite": "atari", "env": "Breakout", "steps": "10M"},
    "atari5": {"suite": "atari5", "steps": "2M"},
}
_POINTS_PER_CURVE = 50
_ENCODERS = {
    "atari-fast": ([(16, 8, 4), (32, 4, 2)], 84),
    "atari": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 84),
    "atari-rllib": ([(channels, 4, 2, 1) for channels in (16, 32, 64, 128)], 64),
}


def solve_pong(seed, launched):
    """Train until the mean of the last 20 games is 18, with the schedule of a full budget."""
    from paceline import PPO

    def is_unsolved(agent, _metrics):
        scores = agent._session.state.episodes.returns[-20:]
        return len(scores) < 20 or statistics.fmean(scores) < 18

    with PPO("ALE/Pong-v5", recipe="atari-fast", seed=seed) as agent:
        agent.learn("10M", callback=is_unsolved, progress=False)
        return {"seconds": time.time() - launched, "steps": agent.steps}


def pong(rounds):
    for seed in range(1, rounds + 1):
        result = Program(solve_pong, {"seed": seed, "launched": time.time()}).run()
        minutes = result["seconds"] / 60
        text = f"Pong, seed {seed}: a mean of 18 after {minutes:.1f} min, {result['steps']:,} steps"
        yield verdict(f"{text}; limit 45 min, goal 15", minutes <= 45)


def convolutions(game, layers, side, own_kernels):
    """The microseconds for one image's two passes through an encoder, at best in five tries."""
    import numpy as np
    import torch

    from paceline import make, rollout
    from paceline.networks.torch.convolutions import ConvolutionStack
    from paceline.settings.structures import Convolution

    torch.set_num_threads(1)
    env = make(f"ALE/{game}-v5", img_height=side, img_width=side)
    frames = rollout(env, steps=1024, seed=0).observations
    images = torch.from_numpy(frames[np.random.default_rng(0).permutation(1024)[:256]])
    encoder = ConvolutionStack((4, side, side), [Convolution(*each) for each in layers], 256, False)
    encoder.to(memory_format=torch.channels_last)
    if own_kernels:
        encoder.use_own_kernels()
    arranged = encoder.arrange(images)
    seconds = timeit.repeat(lambda: encoder(arranged).sum().backward(), number=1, repeat=5)
    return min(seconds) / len(images) * 1e6


def kernels(_rounds):
    print("\nMicroseconds an image: PyTorch's convolutions, and ours")
    for name, (layers, side) in _ENCODERS.items():
        for game in ("Pong", "BattleZone"):
            theirs, ours = (convolutions(game, layers, side, own) for own in (False, True))
            yield verdict(f"  {name} on {game}: {theirs:.0f}, {ours:.0f}", ours < theirs)


def scores(_rounds):
    from paceline.bench import bench

    curves = {}
    for name, arguments in _SUITES.items():
        result = bench(**arguments, recipe="atari-fast", seeds=1, out=_FOLDER / name)
        print(result)
        yield verdict(f"Every run of {name} finished", not result.failed)
        summary = result.to_dict()
        for each in summary["runs"]:
            published = summary["envs"][each["env"]]["published"]
            curves[each["env"]] = (_curve(_FOLDER / name / each["path"]), published)
    with _RESULTS.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["env", "steps", "mean_return"])
        writer.writerows([env, *point] for env, (curve, _) in curves.items() for point in curve)
    _draw(curves)


def _curve(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    points = [(row["steps"], row["mean_return"]) for row in rows if row["episodes"]]
    evenly = points[:: -max(1, len(points) // _POINTS_PER_CURVE)][::-1]
    return [(steps, round(score, 2)) for steps, score in evenly]


def _draw(curves):
    from matplotlib import pyplot, ticker

    figure, grid = pyplot.subplots(2, 3, figsize=(9, 4.8), layout="constrained")
    for axes, (env, (curve, published)) in zip(grid.flat, curves.items(), strict=True):
        axes.plot(*zip(*curve, strict=True), label="atari-fast, seed 1")
        axes.axhline(published, color="grey", linestyle=":", label="published, at 10M steps")
        axes.set(title=env.removeprefix("ALE/").removesuffix("-v5"), xlim=0)
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.supxlabel("steps")
    figure.supylabel("mean score of the last 100 games")
    save(figure, "atari.svg")


def run(only, rounds):
    for name, row in {"pong": pong, "kernels": kernels, "scores": scores}.items():
        if only in name:
            yield from row(rounds)
