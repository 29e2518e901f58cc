"""With no settings given, Breakout must reach a mean score of 10 within 1M steps.

The run is kept in runs/breakout, and goes on from there. Its curve replaces docs/breakout.svg.
"""

import json

from benchmarks.chart import save
from benchmarks.harness import ROOT, verdict

_TARGET, _STEPS = 10, 1_000_000
_FOLDER = ROOT / "runs/breakout"


def run(_only, _rounds):
    from paceline import PPO

    result = PPO("ALE/Breakout-v5", seed=1).learn(_STEPS, out=_FOLDER, resume=True)
    rows = map(json.loads, (_FOLDER / "metrics.jsonl").read_text().splitlines())
    curve = {row["steps"]: row["mean_return"] for row in rows if row["episodes"] >= 100}
    _draw(curve)
    reached = min((steps for steps in curve if curve[steps] >= _TARGET), default=None)
    yield verdict(
        f"\nBreakout: {_TARGET} reached at {reached} steps, {result.mean_return:.1f} at the end",
        reached is not None,
    )


def _draw(curve):
    from matplotlib import pyplot, ticker

    figure, axes = pyplot.subplots(figsize=(7, 3.2), layout="constrained")
    axes.plot(list(curve), list(curve.values()))
    axes.axhline(_TARGET, color="grey", linestyle=":")
    axes.set(xlabel="steps", ylabel="mean score of the last 100 games", xlim=0, ylim=0)
    axes.set_title("ALE/Breakout-v5, recipe atari, seed 1")
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    save(figure, "breakout.svg")
