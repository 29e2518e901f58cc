"""Draw docs/speed.svg from the latest races of the tables `training` and `torch`."""

import json
import statistics

from benchmarks.harness import RACES, ROOT, verdict

# The start of each race's title, and its panel's.
_PANELS = {
    "CartPole-v1 (1,": "CartPole, SB3's defaults",
    "HalfCheetah-v5 (1,": "HalfCheetah, SB3's defaults",
    "Pendulum-v1 (1,": "Pendulum, SB3's defaults",
    "CartPole-v1 (8,": "CartPole, 8 copies",
    "HalfCheetah-v5 (16,": "HalfCheetah, 256-wide networks",
    "ALE/Pong-v5": "Atari Pong",
}
_COLOURS = {"paceline": "#2f6db5", **dict.fromkeys(("SB3", "SBX", "rl-tools"), "#a5a9ae")}


def save(figure, name):
    from matplotlib import pyplot

    with pyplot.rc_context({"svg.fonttype": "none", "svg.hashsalt": "paceline"}):
        figure.savefig(ROOT / "docs" / name, metadata={"Date": None, "Creator": None})


def run(_only, _rounds):
    from matplotlib import pyplot

    races = [json.loads(line) for line in RACES.read_text().splitlines()]
    figure, grid = pyplot.subplots(2, 3, figsize=(9, 2.9), layout="constrained")
    for axes, (start, title) in zip(grid.flat, _PANELS.items(), strict=True):
        *_, latest = (each["rates"] for each in races if each["title"].startswith(start))
        _panel(axes, title, {name: latest[name] for name in _COLOURS if name in latest})
    figure.suptitle(
        "PPO steps a second at equal settings, on two CPU cores: the median and the range. "
        "Each panel has its own scale.",
        fontsize=9.5,
    )
    save(figure, "speed.svg")
    yield verdict("\nWrote docs/speed.svg", True)


def _panel(axes, title, rates):
    top = max(map(max, rates.values()))
    for row, (name, own) in enumerate(rates.items()):
        middle = statistics.median(own)
        axes.barh(row, middle, 0.7, color=_COLOURS[name])
        axes.hlines(row, min(own), max(own), color="#222", linewidth=1)
        axes.text(max(own) + 0.03 * top, row, f"{middle:,.0f}", va="center", fontsize=9)
    axes.set_title(title, loc="left", fontsize=9.5, fontweight="bold")
    axes.set(xlim=(0, 1.3 * top), ylim=(2.5, -0.5), xticks=[])
    axes.set_yticks(range(len(rates)), rates, fontsize=9)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
