"""One offline HTML file for a record."""

from collections.abc import Iterator
from pathlib import Path

from paceline.report import figures
from paceline.report.figures import Figure
from paceline.report.record import Run, is_users
from paceline.report.trace import throughput
from paceline.runs.curves import Curves
from paceline.timing.account import PHASES, Account
from paceline.timing.markup import as_html
from paceline.timing.sections import headline, measurements

_MAX_CURVES, _MAX_BARS = 64, 16
_FIRST_CURVES = ("mean_return", "eval_mean_return", "mean_length")
_COLOURS = ("#bab0ac", "#54a24b", "#b6d99f", "#4c78a8", "#f58518", "#b279a2", "#eeca3b", "#79706e")


def page(label: str, account: Account, run: Run | None) -> str:
    return figures.render(
        label,
        summary=as_html([*(run.sentences() if run else ()), headline(account)]),
        findings=as_html(account.findings) if account.findings else None,
        has_steps=bool(account.steps),
        tables=as_html(measurements(account)),
        timing=list(_timing_figures(account)),
        learning=list(_curves(run.metrics_file)) if run else [],
    )


def _timing_figures(account: Account) -> Iterator[Figure]:
    if account.steps:
        yield _phases(account)
    elif account.spans:
        spans = list(account.spans.items())[:_MAX_BARS][::-1]
        totals = [stats.total_s for _, stats in spans]
        yield _bars("Spans", [_bar("total", [name for name, _ in spans], totals, _COLOURS[3])])
    if points := throughput(account):
        yield _line("Throughput", "seconds", "steps/s", points, from_zero=True)
    series = account.minibatches
    if series.means_s:
        points = [(1 + n * series.stride, 1000 * each) for n, each in enumerate(series.means_s)]
        unit = "ms" if series.stride == 1 else f"ms, mean of {series.stride:,}"
        yield _line("Time of each minibatch update", "update number", unit, points, from_zero=True)


def _phases(account: Account) -> Figure:
    lanes = [lane for lane in account.lanes if lane.phases][:_MAX_BARS][::-1]
    bars = [
        _bar(phase, [lane.name for lane in lanes], [lane.seconds(phase) for lane in lanes], colour)
        for phase, colour in zip(PHASES, _COLOURS, strict=True)
    ]
    return _bars("Phases", [bar for bar in bars if any(bar["x"])])


def _bar(name: str, labels: list[str], seconds: list[float], colour: str) -> Figure:
    data = {"name": name, "x": seconds, "y": [figures.text(each) for each in labels]}
    return {"type": "bar", "orientation": "h", "marker": {"color": colour}, **data}


def _bars(title: str, bars: list[Figure]) -> Figure:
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


def _line(
    title: str, x: str, y: str, points: list[tuple[float, float]], from_zero: bool = False
) -> Figure:
    xs, ys = zip(*points, strict=True)
    mode = "lines" if len(points) > 20 else "lines+markers"
    trace = {"x": xs, "y": ys, "mode": mode, "line": {"color": _COLOURS[3], "width": 1.5}}
    layout = figures.layout(title, x, y)
    layout["yaxis"]["rangemode"] = "tozero" if from_zero else "normal"
    return {"data": [trace], "layout": layout}


def _curves(metrics_file: Path) -> Iterator[Figure]:
    """Each number that changes in a run."""
    curves = Curves(metrics_file).read()
    first = [*_FIRST_CURVES, *filter(is_users, curves)]
    names = dict.fromkeys([*first, *curves])
    for name in [name for name in names if name != "steps_per_s"][:_MAX_CURVES]:
        points = [(x, y) for x, _, y in curves[name].tolist()] if name in curves else []
        if len({value for _, value in points}) > (name not in first):
            yield _line(name, "steps", "", points)
