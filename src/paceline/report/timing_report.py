"""The report on a run, a profile or a timing file, and the formats that it can be written in."""

import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from paceline.base.errors import InputError
from paceline.report.files import write_report
from paceline.report.occurrences import Occurrences
from paceline.report.run_summary import RunSummary
from paceline.report.trace import trace_events
from paceline.runs.status import Status
from paceline.timing.account import Account
from paceline.timing.display.markup import as_html
from paceline.timing.display.sections import sections
from paceline.timing.display.table import as_text


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """Print it for the table of `paceline report`. `to_dict` returns what `--json` prints."""

    _account: Account
    _source: str
    """The path that was read, or "standard input"."""
    _run: RunSummary | None = None
    _broken_lines: int | None = None
    _occurrences: Occurrences | None = None
    _status: Status | None = None
    """How the run or the profiled program ended. A timing file does not say."""

    def occurrences(self) -> Iterator[float]:
        """Yield the seconds that each occurrence of the name given as `each` took, in order."""
        return iter(self._occurrences or ())

    def to_dict(self) -> dict[str, Any]:
        data = self._status_summary() | self._account.to_dict()
        if self._broken_lines is not None:
            data["broken_lines"] = self._broken_lines
        if self._run is None:
            return data
        row = self._run.last_row
        summary = {"env": self._run.config.env, "mean_return": row.get("mean_return")}
        summary["algo"] = self._run.config.schema.algorithm
        summary["best_eval"] = self._run.best_eval or None
        return {**summary, **data, "metrics": row}

    def html(self, file: str | os.PathLike[str]) -> None:
        """Write a page with the findings, the tables and the plots, which needs no network."""
        # This is imported late, because plotly is slow to import.
        from paceline.report.timing_page import page

        self._write(file, "html", page(self._source, self._account, self._run, self._opening()))

    def trace(self, file: str | os.PathLike[str]) -> None:
        """Write Chrome trace JSON, for Perfetto."""
        events = trace_events(self._account, self._status_lines())
        self._write(file, "trace", json.dumps({"traceEvents": events}))

    def csv(self, _file: object) -> None:
        raise InputError(f"{self._source} is not a suite, and only those have CSV or Markdown.")

    markdown = csv

    def _write(self, file: object, name: str, text: str) -> None:
        write_report(file, name, text, source=Path(self._source))

    def _status_summary(self) -> dict[str, Any]:
        return {} if self._status is None else self._status.summary()

    def _status_lines(self) -> list[str]:
        if self._status is None:
            return []
        if self._status.state == "finished" and self._run is not None:
            steps, budget = self._run.last_row.get("steps"), self._run.config.steps
            if steps and budget and steps < budget:
                return [f"It was stopped early, at {steps:,} of its {budget:,} steps."]
        return self._status.lines()

    def _opening(self) -> list[str]:
        """The lines that come before the time account."""
        return [*self._status_lines(), *(self._run.lines() if self._run else ())]

    def __repr__(self) -> str:
        opening = [as_text([line]) for line in self._opening()]
        return "\n".join([*opening, "", str(self._account)]) if opening else str(self._account)

    def _repr_html_(self) -> str:
        return as_html([*self._opening(), *sections(self._account)])


def without_findings(report: Report) -> Report:
    account = msgspec.structs.replace(report._account, findings=[])
    return dataclasses.replace(report, _account=account)
