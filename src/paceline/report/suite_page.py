"""One offline HTML file for a suite."""

from pathlib import Path
from typing import Any

import numpy as np

from paceline.bench.tables import sections, variants_of
from paceline.report import figures
from paceline.runs.curves import Curves
from paceline.runs.folder import RunFolder
from paceline.settings.references import label
from paceline.timing.markup import as_html

_POINTS = 120
_COLOURS = ("#4c78a8", "#f58518", "#54a24b", "#e45756", "#b279a2", "#72b7b2", "#9d755d")


def page(data: dict[str, Any]) -> str:
    curves = [figure for env in data["envs"] if (figure := _curves(data, env))["data"]]
    return figures.render(data["suite"], summary=as_html(sections(data)), learning=curves)


def _curves(data: dict[str, Any], env: str) -> figures.Figure:
    """Each seed as a thin line, and the mean of those that finished as a thick one."""
    traces: list[figures.Figure] = []
    for number, variant in enumerate(variants_of(data)):
        colour, finished = _COLOURS[number % len(_COLOURS)], []
        for run in data["runs"]:
            is_ours = (run["env"], run["variant"] or "") == (env, variant) and run["steps"]
            path = RunFolder(Path(data["out"], run["path"])).metrics
            if is_ours and "mean_return" in (curves := Curves(path, _POINTS).read()):
                xs, _, ys = curves["mean_return"].T.tolist()
                thin = {"line": {"color": colour, "width": 1}, "opacity": 0.4, "showlegend": False}
                traces.append(
                    {
                        "x": xs,
                        "y": ys,
                        "mode": "lines" if len(xs) > 1 else "markers",
                        "name": f"seed {run['seed']}",
                        **thin,
                    }
                )
                finished += [(xs, ys)] * (run["state"] == "finished")
        if finished:
            grid = np.linspace(max(xs[0] for xs, _ in finished), data["steps"], _POINTS)
            mean = np.mean([np.interp(grid, *each) for each in finished], axis=0)
            thick = {
                "line": {"color": colour, "width": 2.5},
                "name": figures.text(variant or "mean"),
            }
            traces.append({"x": grid.tolist(), "y": mean.tolist(), "mode": "lines", **thick})
    if traces and (published := data["envs"][env]["published"]) is not None:
        dashed = {"line": {"color": "#888", "width": 1, "dash": "dash"}, "name": "published, final"}
        traces.append({"x": [0, data["steps"]], "y": [published] * 2, "mode": "lines", **dashed})
    layout = figures.layout(label(env), "steps", "mean return")
    layout |= {"height": 320, "showlegend": True, "legend": {"orientation": "h", "y": -0.25}}
    return {"data": traces, "layout": layout}
