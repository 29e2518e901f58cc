"""The HTML page of a suite. It is one file, and needs no network."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from paceline.bench.results.tables import sections, variants_of
from paceline.report import figures
from paceline.runs.curves import Curves, extremes, means
from paceline.runs.folder import RunFolder
from paceline.settings.references import label
from paceline.timing.display.markup import as_html

_POINTS_PER_CURVE = 120
_DASHES = ("dash", "dot", "dashdot", "longdash")
_COLOURS = ("#4c78a8", "#f58518", "#54a24b", "#e45756", "#b279a2", "#72b7b2", "#9d755d")


def page(data: dict[str, Any]) -> str:
    charts = [_learning_chart(data, env) for env in data["envs"]]
    charts = [chart for chart in charts if chart["data"]]
    return figures.render(data["suite"], summary=as_html(sections(data)), learning=charts)


def _learning_chart(data: dict[str, Any], env: str) -> figures.Figure:
    """Chart the mean return of every variant on one environment, with the published scores."""
    traces: list[figures.Figure] = []
    for number, variant in enumerate(variants_of(data)):
        traces += _variant_traces(data, env, variant, _COLOURS[number % len(_COLOURS)])
    published = {
        variant["algo"]: variant["envs"][env]["published"] for variant in variants_of(data).values()
    }
    for (algo, score), dash in zip(published.items(), itertools.cycle(_DASHES)):
        if traces and score is not None:
            line = {"color": "#888", "width": 1, "dash": dash}
            style = {"mode": "lines", "line": line, "name": f"published {algo.upper()}, final"}
            traces.append({"x": [0, data["steps"]], "y": [score] * 2, **style})
    layout = figures.layout(label(env), "steps", "mean return")
    layout |= {"height": 320, "showlegend": True, "legend": {"orientation": "h", "y": -0.25}}
    return {"data": traces, "layout": layout}


def _variant_traces(
    data: dict[str, Any], env: str, variant: str, colour: str
) -> Iterator[figures.Figure]:
    """Yield a thin line for each seed, and a thick one for the mean of the seeds that finished."""
    finished = []
    for run in data["runs"]:
        if (run["env"], run["variant"] or "") != (env, variant) or not run["steps"]:
            continue
        metrics_file = RunFolder(Path(data["out"], run["path"])).metrics
        curves = Curves(metrics_file).read(["mean_return"])
        if "mean_return" not in curves:
            continue
        steps, _, returns = extremes(curves["mean_return"], _POINTS_PER_CURVE).T.tolist()
        yield {
            "x": steps,
            "y": returns,
            "mode": "lines" if len(steps) > 1 else "markers",
            "name": f"seed {run['seed']}",
            "line": {"color": colour, "width": 1},
            "opacity": 0.4,
            "showlegend": False,
        }
        if run["state"] == "finished":
            steps, _, returns = means(curves["mean_return"], _POINTS_PER_CURVE).T.tolist()
            finished.append((steps, returns))
    if finished:
        # The seeds log at different steps, so each is interpolated to one grid.
        start = max(steps[0] for steps, _ in finished)
        grid = np.linspace(start, data["steps"], _POINTS_PER_CURVE)
        mean = np.mean([np.interp(grid, steps, returns) for steps, returns in finished], axis=0)
        yield {
            "x": grid.tolist(),
            "y": mean.tolist(),
            "mode": "lines",
            "line": {"color": colour, "width": 2.5},
            "name": figures.plot_label(variant or "mean"),
        }
