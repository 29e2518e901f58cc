"""A record that was read, and the forms that it can take."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError
from paceline.report.files import write_report
from paceline.report.occurrences import Occurrences
from paceline.report.trace import trace_events
from paceline.runs import metrics
from paceline.runs.episodes import WINDOW
from paceline.settings.config import Config
from paceline.timing.account import Account
from paceline.timing.markup import as_html
from paceline.timing.sections import sections
from paceline.timing.table import as_text

_SHOWN = (
    "policy_loss",
    "value_loss",
    "entropy",
    "approx_kl",
    "clip_fraction",
    "explained_variance",
)


class Run:
    """What a run folder adds to its time account."""

    def __init__(self, config: Config, metrics_file: Path) -> None:
        self.config, self.metrics_file = config, metrics_file
        self.last_row: dict[str, Any] = {}
        self._last_update: dict[str, Any] = {}
        self.best: dict[str, Any] = {}
        """The `steps` and the `mean_return` of the best evaluation."""
        for self.last_row in metrics.read_rows(metrics_file):
            if self.last_row.get("value_loss") is not None:
                self._last_update = self.last_row
            score = _number(self.last_row.get("eval_mean_return"))
            if score is not None and (not self.best or score > self.best["mean_return"]):
                self.best = {"steps": self.last_row["steps"], "mean_return": score}

    def sentences(self) -> list[str]:
        config, row = self.config, self.last_row or {"steps": 0}
        of_total = f" of {config.steps:,}" if config.steps and row["steps"] < config.steps else ""
        lines = [f"{config.env}: {row['steps']:,}{of_total} steps"]
        mean, length, episodes = (
            _number(row.get(key)) for key in ("mean_return", "mean_length", "episodes")
        )
        if mean is None or length is None or episodes is None:
            lines.append(
                "Mean return unknown: no episode has finished. If none can, set max_episode_steps."
            )
        else:
            lines.append(
                f"Mean return {mean:.5g} and length {length:.5g}, "
                f"over the last {min(episodes, WINDOW):.0f} of {episodes:,.0f} episodes"
            )
        if self.best:
            score, steps = self.best["mean_return"], self.best["steps"]
            lines.append(f"Best evaluation: mean return {score:.5g}, at step {steps:,}")
        own = {name: _number(row[name]) for name in row if is_users(name)}
        if own := {name: value for name, value in own.items() if value is not None}:
            lines.append(", ".join(f"{name} {value:.4g}" for name, value in own.items()))
        losses = {name: _number(self._last_update.get(name)) for name in _SHOWN}
        shown = [f"{name} {value:.3g}" for name, value in losses.items() if value is not None]
        return lines + [", ".join(part) for part in (shown[:3], shown[3:]) if part]


def is_users(metric: str) -> bool:
    """Whether it came from the environment's `info`."""
    return metric.startswith("info/") or metric.endswith("success_rate")


def _number(value: Any) -> float | None:
    return value if isinstance(value, int | float) else None


@dataclass(frozen=True, repr=False)
class Report:
    """`print` it for the table of `paceline report`; `to_dict` gives what `--json` prints."""

    _account: Account
    _label: str
    _run: Run | None = None
    _broken_lines: int | None = None
    _occurrences: Occurrences | None = None

    def occurrences(self) -> Iterator[float]:
        """The seconds of each occurrence of the name that `each` gave, in the log's order."""
        return iter(self._occurrences or ())

    def to_dict(self) -> dict[str, Any]:
        data = self._account.to_dict()
        if self._broken_lines is not None:
            data["broken_lines"] = self._broken_lines
        if self._run is None:
            return data
        row = self._run.last_row
        summary = {"env": self._run.config.env, "mean_return": row.get("mean_return")}
        summary["best_eval"] = self._run.best or None
        return {**summary, **data, "metrics": row}

    def html(self, file: str | os.PathLike[str]) -> None:
        """Write a page with the findings, the tables and the plots, which needs no network."""
        from paceline.report.page import page  # Loaded late: plotly takes a while.

        self._write(file, "html", page(self._label, self._account, self._run))

    def trace(self, file: str | os.PathLike[str]) -> None:
        """Write Chrome trace JSON, for Perfetto."""
        self._write(file, "trace", json.dumps({"traceEvents": trace_events(self._account)}))

    def csv(self, _file: object) -> None:
        raise InputError(f"{self._label} is not a suite, and only those have CSV or Markdown.")

    markdown = csv

    def _write(self, file: object, name: str, text: str) -> None:
        write_report(file, name, text, source=Path(self._label))

    def __repr__(self) -> str:
        if self._run is None:
            return str(self._account)
        learning = (as_text([each]) for each in self._run.sentences())
        return "\n".join([*learning, "", str(self._account)])

    def _repr_html_(self) -> str:
        return as_html([*(self._run.sentences() if self._run else ()), *sections(self._account)])
