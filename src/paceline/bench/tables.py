"""What is shown of a suite's scores, as sentences and tables for any medium."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from paceline.bench.job import run_name
from paceline.bench.statistics import CONFIDENCE
from paceline.settings.references import label
from paceline.timing.markup import as_html
from paceline.timing.sections import Row, Table, more
from paceline.timing.table import as_text

_MAX_FAILURES = 50
_INTERVAL = f"{CONFIDENCE:.0%} interval"
_NAMES = {"iqm": "IQM", "median": "median", "mean": "mean"}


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
        return list((listing if self._is_dry_run else sections)(self._data))

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        return as_html(self._sections())


def variants_of(data: dict[str, Any]) -> dict[str, Any]:
    return data["variants"] or {"": data}


def _name_of(run: dict[str, Any]) -> str:
    return run_name(run["env"], run["variant"], run["seed"])


def listing(data: dict[str, Any]) -> Iterator[str | Table]:
    runs = data["runs"]
    left = sum(run["budget"] - run["steps"] for run in runs if run["state"] != "finished")
    rows = [
        Row(
            _name_of(run),
            (f"{run['budget']:,}", f"{run['steps']:,}", run["state"]),
            text=run["path"],
        )
        for run in runs
    ]
    yield Table(Row("run", ("budget", "done", "state"), text=f"in {data['out']}"), rows)
    yield f"{len(runs):,} run{'s' * (len(runs) != 1)}, with {left:,} steps to go. Nothing was run."


def headline(data: dict[str, Any]) -> str:
    done = sum(run["state"] == "finished" for run in data["runs"])
    runs = f"{done:,} of {len(data['runs']):,} runs finished, of {data['steps']:,} steps each"
    caveat = "" if data["is_complete"] else " This is not the full benchmark: see the notes."
    return f"{data['suite']}: {runs}.{caveat}"


def sections(data: dict[str, Any]) -> Iterator[str | Table]:
    yield headline(data)
    for name, variant in variants_of(data).items():
        yield _envs(name, variant["envs"])
    yield from aggregates(data)
    yield from data["notes"]
    yield from failures(data)


def failures(data: dict[str, Any]) -> Iterator[str]:
    for run in data["failed"][:_MAX_FAILURES]:
        yield f"Failed: {_name_of(run)}. {run['cause']}"
    yield from more(len(data["failed"]) - _MAX_FAILURES, "failures")


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 2}f}"


def _spread(mean: float | None, std: float | None) -> str:
    return figure(mean) if std is None else f"{figure(mean)} +/- {figure(std)}"


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1%}"


def _envs(name: str, envs: dict[str, dict[str, Any]]) -> Table:
    scores = envs.values()
    columns = {
        "seeds": [f"{len(each['seeds'])}/{each['planned']}" for each in scores],
        "return": [_spread(each["mean_return"], each["std_return"]) for each in scores],
        "steps/s": [f"{rate:,.0f}" if (rate := each["steps_per_s"]) else "-" for each in scores],
        "published PPO": [_spread(each["published"], each["published_std"]) for each in scores],
        "of human": [_share(each["human_normalized"]) for each in scores],
        "RLlib's target": [figure(each["rllib_target"]) for each in scores],
    }
    columns = {k: cells for k, cells in columns.items() if k == "return" or set(cells) != {"-"}}
    rows = [
        Row(label(env), tuple(cells)) for env, *cells in zip(envs, *columns.values(), strict=True)
    ]
    return Table(Row(name or "environment", tuple(columns)), rows)


def _estimate(found: dict[str, Any]) -> tuple[str, str]:
    interval = "none" if found["low"] is None else f"{found['low']:.3f} to {found['high']:.3f}"
    return f"{found['value']:.3f}", interval


def aggregates(data: dict[str, Any]) -> Iterator[str | Table]:
    scored = {
        name: each["aggregate"] for name, each in variants_of(data).items() if each["aggregate"]
    }
    rows = []
    for name, aggregate in scored.items():
        for key, words in _NAMES.items():
            published = aggregate[key]["published"]
            cells = (*_estimate(aggregate[key]), "-" if published is None else f"{published:.3f}")
            partial = f"partial: {aggregate['runs']} of {aggregate['planned']} runs"
            rows.append(
                Row(f"{name} {words}".strip(), cells, text=partial * aggregate["is_partial"])
            )
    if rows:
        yield f"Aggregates of {next(iter(scored.values()))['of']}:"
        count = 2 + any(row.numbers[2] != "-" for row in rows)
        head = Row("aggregate", ("ours", _INTERVAL, "published PPO")[:count])
        yield Table(head, [row._replace(numbers=row.numbers[:count]) for row in rows])
    if data["improvements"]:
        rows = [
            Row(f"{e['variant']} over {e['over']}", _estimate(e), text="partial" * e["is_partial"])
            for e in data["improvements"]
        ]
        yield Table(Row("improvement", ("probability", _INTERVAL)), rows)
