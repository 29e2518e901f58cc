"""Draw docs/return_by_seconds.svg from the curves in docs/return_by_seconds.csv.

A run that the table `targets` has kept first replaces its trainer's curve in that file. Of several
seeds, it is the one with the median seconds to the target. As in that table, a peer is not charged
for time that it spent waiting for a core: its curve is scaled to end at its CPU seconds.
"""

import csv
import statistics

from benchmarks.chart import save
from benchmarks.harness import ROOT, verdict
from benchmarks.target_runs import TASKS, WINDOW
from benchmarks.targets import kept_runs, seconds_if_idle

_ENV = "HalfCheetah-v5"
_CSV = ROOT / "docs/return_by_seconds.csv"
_COLUMNS = ("trainer", "seed", "seconds", "steps", "mean_return")
_LINES = {
    "paceline-sac": ("paceline SAC", "#2f6db5"),
    "paceline-ppo": ("paceline PPO", "#d9822b"),
    "sb3-zoo": ("SB3 SAC, RL Zoo's settings", "#6b7076"),
}
_THINNING = 1.04  # Each point is at least this many times later than the one before.


def run(_only, _rounds):
    stored = list(csv.DictReader(_CSV.read_text().splitlines())) if _CSV.exists() else []
    curves = {}
    for trainer in _LINES:
        if groups := kept_runs(trainer, _ENV):
            curves[trainer] = list(_thinned(groups[0][len(groups[0]) // 2]))
        else:
            curves[trainer] = [row for row in stored if row["trainer"] == trainer]
    if missing := [trainer for trainer, rows in curves.items() if not rows]:
        yield verdict(f"\nNo curve of {', '.join(missing)}: run the table `targets` first", False)
        return
    with _CSV.open("w", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for rows in curves.values() for row in rows)
    _draw(curves)
    yield verdict("\nWrote docs/return_by_seconds.svg and its CSV", True)


def _thinned(result):
    """Yield rows up to the target, evenly spaced on a logarithmic axis of seconds."""
    curve, due = result["curve"], 0.0
    if result["at_target"]:
        curve = [episode for episode in curve if episode[1] <= result["at_target"]["steps"]]
        if not result["trainer"].startswith("paceline"):
            scale = seconds_if_idle(result) / result["at_target"]["seconds"]
            curve = [(seconds * scale, *rest) for seconds, *rest in curve]
    for count, (seconds, steps, _) in enumerate(curve, start=1):
        if count >= WINDOW and (seconds >= due or count == len(curve)):
            mean = statistics.fmean(episode[2] for episode in curve[count - WINDOW : count])
            values = (result["trainer"], result["seed"], round(seconds, 2), steps, round(mean))
            yield dict(zip(_COLUMNS, values, strict=True))
            due = seconds * _THINNING


def _draw(curves):
    from matplotlib import pyplot, ticker

    figure, axes = pyplot.subplots(figsize=(8, 3.4), layout="constrained")
    target = TASKS[_ENV][0]
    axes.axhline(target, color="grey", linestyle=":", linewidth=1)
    for trainer, (label, colour) in _LINES.items():
        seconds, returns = (
            [float(row[column]) for row in curves[trainer]] for column in ("seconds", "mean_return")
        )
        axes.plot(seconds, returns, color=colour, label=label)
        if returns[-1] >= target:
            place = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
            axes.annotate(f"{seconds[-1]:,.0f} s", (seconds[-1], returns[-1]), c=colour, **place)
    axes.set(xscale="log", xlabel="seconds since Python started (logarithmic)")
    axes.set(ylabel=f"mean return of {WINDOW} training episodes", ylim=(None, 1.15 * target))
    axes.set_title(f"{_ENV} on a CPU, until {target:,}", loc="left", fontweight="bold")
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(_LINES), frameon=False)
    save(figure, "return_by_seconds.svg")
