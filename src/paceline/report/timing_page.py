"""The HTML page of a run, a profile or a timing file. It is one file, and needs no network."""

from collections.abc import Iterator
from pathlib import Path

from paceline.report import figures
from paceline.report.figures import Figure
from paceline.report.run_summary import RunSummary, is_env_metric, is_return_of_a_policy
from paceline.report.trace import throughput
from paceline.runs.curves import Curves, extremes
from paceline.timing.account import PHASES, Account
from paceline.timing.display.markup import as_html
from paceline.timing.display.sections import headline, measurements

_MAX_CURVES = 64
_MAX_POINTS = 1000
_MAX_BARS = 16
_FIRST_CURVES = ("mean_return", "eval_mean_return", "mean_length")
_PHASE_COLOURS = (
    "#bab0ac",
    "#54a24b",
    "#b6d99f",
    "#4c78a8",
    "#f58518",
    "#b279a2",
    "#eeca3b",
    "#79706e",
)
_BLUE = "#4c78a8"


def page(title: str, account: Account, run: RunSummary | None, opening: list[str]) -> str:
    return figures.render(
        title,
        summary=as_html([*opening, headline(account)]),
        findings=as_html(account.findings) if account.findings else None,
        has_steps=bool(account.steps),
        tables=as_html(measurements(account)),
        timing=list(_timing_figures(account)),
        learning=list(_learning_curves(run.metrics_file)) if run else [],
    )


def _timing_figures(account: Account) -> Iterator[Figure]:
    if account.steps:
        yield _phase_chart(account)
    elif account.spans:
        spans = list(account.spans.items())[:_MAX_BARS][::-1]
        totals = [stats.total_s for _, stats in spans]
        yield _bar_chart(
            "Spans", [_bar_series("total", [name for name, _ in spans], totals, _BLUE)]
        )
    points = throughput(account)
    if points:
        yield _line_chart("Throughput", "seconds", "steps/s", points, from_zero=True)
    series = account.minibatches
    if series.means_s:
        points = [(1 + n * series.stride, 1000 * mean_s) for n, mean_s in enumerate(series.means_s)]
        unit = "ms" if series.stride == 1 else f"ms, mean of {series.stride:,}"
        yield _line_chart(
            "Time of each minibatch update", "update number", unit, points, from_zero=True
        )


def _phase_chart(account: Account) -> Figure:
    lanes = [lane for lane in account.lanes if lane.phases][:_MAX_BARS][::-1]
    bars = [
        _bar_series(
            phase, [lane.name for lane in lanes], [lane.seconds(phase) for lane in lanes], colour
        )
        for phase, colour in zip(PHASES, _PHASE_COLOURS, strict=True)
    ]
    return _bar_chart("Phases", [bar for bar in bars if any(bar["x"])])


def _bar_series(name: str, labels: list[str], seconds: list[float], colour: str) -> Figure:
    data = {"name": name, "x": seconds, "y": [figures.plot_label(each) for each in labels]}
    return {"type": "bar", "orientation": "h", "marker": {"color": colour}, **data}


def _bar_chart(title: str, bars: list[Figure]) -> Figure:
    layout = figures.layout(title, "seconds", "")
    layout["yaxis"] |= {"type": "category", "ticksuffix": " "}
    layout |= {
        "barmode": "stack",
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "traceorder": "normal"},
    }
    layout["margin"]["t"] = 70 if len(bars) > 1 else 40
    layout["title"] |= {"y": 1, "yanchor": "top", "pad": {"t": 12}}
    layout["height"] = 190 + 26 * len(bars[0]["y"])
    return {"data": bars, "layout": layout, "is_wide": True}


def _line_chart(
    title: str,
    x_title: str,
    y_title: str,
    points: list[tuple[float, float]],
    from_zero: bool = False,
) -> Figure:
    xs, ys = zip(*points, strict=True)
    mode = "lines" if len(points) > 20 else "lines+markers"
    trace = {"x": xs, "y": ys, "mode": mode, "line": {"color": _BLUE, "width": 1.5}}
    layout = figures.layout(title, x_title, y_title)
    layout["yaxis"]["rangemode"] = "tozero" if from_zero else "normal"
    return {"data": [trace], "layout": layout}


def _learning_curves(metrics_file: Path) -> Iterator[Figure]:
    """Yield a chart for each of the main metrics, and for every other one whose value changes."""
    curves = Curves(metrics_file).read()
    main_names = [
        *_FIRST_CURVES,
        *filter(is_return_of_a_policy, curves),
        *filter(is_env_metric, curves),
    ]
    names = [name for name in dict.fromkeys([*main_names, *curves]) if name != "steps_per_s"]
    for name in names[:_MAX_CURVES]:
        if name not in curves:
            continue
        points = [
            (steps, value) for steps, _, value in extremes(curves[name], _MAX_POINTS).tolist()
        ]
        is_constant = len({value for _, value in points}) == 1
        if name in main_names or not is_constant:
            yield _line_chart(name, "steps", "", points)
