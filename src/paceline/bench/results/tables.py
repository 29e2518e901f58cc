"""Lay out a suite's scores as sentences and tables, which can become text, HTML or Markdown.

`data` is always the dictionary that `scoring.score` returns.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from paceline.bench.planning.job import run_name
from paceline.bench.results.statistics import CONFIDENCE
from paceline.settings.references import label
from paceline.settings.schema import UNNAMED_ALGORITHM
from paceline.timing.display.markup import as_html
from paceline.timing.display.sections import Row, Table, left_out_note
from paceline.timing.display.table import as_text

_MAX_FAILURES = 50
_MISSING = "-"
_INTERVAL_HEADING = f"{CONFIDENCE:.0%} interval"
_AGGREGATE_LABELS = {"iqm": "IQM", "median": "median", "mean": "mean"}


@dataclass(frozen=True, repr=False)
class Scores:
    """`print` it for the table of `paceline bench`; `to_dict` gives what `--json` prints."""

    _data: dict[str, Any]
    _is_dry_run: bool = False

    @property
    def failed(self) -> list[dict[str, Any]]:
        """The runs that this call could not finish, each with its `cause`."""
        return list(self._data["failed"])

    def to_dict(self) -> dict[str, Any]:
        return self._data

    def _sections(self) -> list[str | Table]:
        if self._is_dry_run:
            return list(_dry_run_sections(self._data))
        return list(sections(self._data))

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        return as_html(self._sections())


def sections(data: dict[str, Any]) -> Iterator[str | Table]:
    """Yield the parts of a suite's report, in the order in which they are shown."""
    yield _headline(data)
    for name, variant in variants_of(data).items():
        title = name or "environment"
        if _sole_algorithm(data) is None and name.lower() != variant["algo"]:
            title += f" ({variant['algo'].upper()})"
        yield _env_table(title, variant["envs"], variant["algo"])
    yield from _aggregate_sections(data)
    if data["improvements"]:
        yield _improvement_table(data["improvements"])
    yield from data["notes"]
    for run in data["failed"][:_MAX_FAILURES]:
        yield f"Failed: {_name_of(run)}. {run['cause']}"
    yield from left_out_note(len(data["failed"]) - _MAX_FAILURES, "failures")
    failed_paths = {run["path"] for run in data["failed"]}
    cut_short = [
        run
        for run in data["runs"]
        if run["state"] in ("stopped", "dead") and run["path"] not in failed_paths
    ]
    for run in cut_short[:_MAX_FAILURES]:
        yield f"{run['state'].capitalize()}: {_name_of(run)}. {run['cause'] or ''}".strip()
    yield from left_out_note(len(cut_short) - _MAX_FAILURES, "unfinished runs")


def variants_of(data: dict[str, Any]) -> dict[str, Any]:
    """Return the scores by variant. A suite without variants has one, with an empty name."""
    return data["variants"] or {"": data}


def _sole_algorithm(data: dict[str, Any]) -> str | None:
    """The algorithm of all the variants, or None if they differ."""
    is_shared = all(variant["algo"] == data["algo"] for variant in variants_of(data).values())
    return data["algo"] if is_shared else None


def format_score(value: float | None) -> str:
    """Format a return with two decimals, or with fewer if it is large."""
    if value is None:
        return _MISSING
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    if abs(value) >= 10:
        return f"{value:,.1f}"
    return f"{value:,.2f}"


def _dry_run_sections(data: dict[str, Any]) -> Iterator[str | Table]:
    runs = data["runs"]
    rows = []
    for run in runs:
        cells = (f"{run['budget']:,}", f"{run['steps']:,}", run["state"])
        rows.append(Row(_name_of(run), cells, text=run["path"]))
    yield Table(Row("run", ("budget", "done", "state"), text=f"in {data['out']}"), rows)
    steps_left = sum(run["budget"] - run["steps"] for run in runs if run["state"] != "finished")
    noun = "run" if len(runs) == 1 else "runs"
    yield f"{len(runs):,} {noun}, with {steps_left:,} steps to go. Nothing was run."


def _name_of(run: dict[str, Any]) -> str:
    return run_name(run["env"], run["variant"], run["seed"])


def _headline(data: dict[str, Any]) -> str:
    finished = sum(run["state"] == "finished" for run in data["runs"])
    runs = f"{finished:,} of {len(data['runs']):,} runs finished, of {data['steps']:,} steps each"
    caveat = "" if data["is_complete"] else " This is not the full benchmark: see the notes."
    algo = _sole_algorithm(data)
    trained = "" if algo is None or algo == UNNAMED_ALGORITHM else f" with {algo.upper()}"
    return f"{data['suite']}{trained}: {runs}.{caveat}"


def _env_table(title: str, envs: dict[str, dict[str, Any]], algo: str) -> Table:
    """Make a row for each environment. A column without values is left out, except `return`."""
    columns: dict[str, list[str]] = {}
    for scores in envs.values():
        for heading, cell in _env_cells(scores, algo).items():
            columns.setdefault(heading, []).append(cell)
    shown = {
        heading: cells
        for heading, cells in columns.items()
        if heading == "return" or set(cells) != {_MISSING}
    }
    rows = [
        Row(label(env), tuple(cells)) for env, *cells in zip(envs, *shown.values(), strict=True)
    ]
    return Table(Row(title, tuple(shown)), rows)


def _env_cells(scores: dict[str, Any], algo: str) -> dict[str, str]:
    rate = scores["steps_per_s"]
    human_normalized = scores["human_normalized"]
    published = _format_mean_and_std(scores["published"], scores["published_std"])
    return {
        "seeds": f"{len(scores['seeds'])}/{scores['planned']}",
        "return": _format_mean_and_std(scores["mean_return"], scores["std_return"]),
        "steps/s": f"{rate:,.0f}" if rate else _MISSING,
        f"published {algo.upper()}": published,
        "of human": _MISSING if human_normalized is None else f"{human_normalized:,.1%}",
        "RLlib's target": format_score(scores["rllib_target"]),
    }


def _format_mean_and_std(mean: float | None, std: float | None) -> str:
    if std is None:
        return format_score(mean)
    return f"{format_score(mean)} +/- {format_score(std)}"


def _estimate_cells(estimate: dict[str, Any]) -> tuple[str, str]:
    """Format an estimate's value and its confidence interval."""
    value = f"{estimate['value']:.3f}"
    if estimate["low"] is None:
        return value, "none"
    return value, f"{estimate['low']:.3f} to {estimate['high']:.3f}"


def _aggregate_sections(data: dict[str, Any]) -> Iterator[str | Table]:
    aggregates = {
        name: variant["aggregate"]
        for name, variant in variants_of(data).items()
        if variant["aggregate"]
    }
    if not aggregates:
        return
    rows = []
    for name, aggregate in aggregates.items():
        remark = ""
        if aggregate["is_partial"]:
            remark = f"partial: {aggregate['runs']} of {aggregate['planned']} runs"
        for key, statistic in _AGGREGATE_LABELS.items():
            published = aggregate[key]["published"]
            published_cell = _MISSING if published is None else f"{published:.3f}"
            cells = (*_estimate_cells(aggregate[key]), published_cell)
            rows.append(Row(f"{name} {statistic}".strip(), cells, text=remark))

    algo = _sole_algorithm(data)
    published_heading = "published" if algo is None else f"published {algo.upper()}"
    headings: tuple[str, ...] = ("ours", _INTERVAL_HEADING, published_heading)
    if all(row.numbers[-1] == _MISSING for row in rows):
        headings = headings[:-1]
        rows = [row._replace(numbers=row.numbers[:-1]) for row in rows]
    scale_name = next(iter(aggregates.values()))["of"]  # All variants have the same scale.
    yield f"Aggregates of {scale_name}:"
    yield Table(Row("aggregate", headings), rows)


def _improvement_table(improvements: list[dict[str, Any]]) -> Table:
    rows = []
    for improvement in improvements:
        name = f"{improvement['variant']} over {improvement['over']}"
        remark = "partial" if improvement["is_partial"] else ""
        rows.append(Row(name, _estimate_cells(improvement), text=remark))
    return Table(Row("improvement", ("probability", _INTERVAL_HEADING)), rows)
