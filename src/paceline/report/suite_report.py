"""The report on a suite's scores, and the formats that it can be written in."""

import csv
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError
from paceline.base.text import printable
from paceline.bench.planning.plan import read_plan
from paceline.bench.results.scoring import score
from paceline.bench.results.summaries import RunSummaries
from paceline.bench.results.tables import Scores, sections, variants_of
from paceline.report.files import write_report
from paceline.settings.references import label
from paceline.timing.display.sections import Row, Table

_SCORE_COLUMNS = (
    "mean_return",
    "std_return",
    "steps_per_s",
    "published",
    "published_std",
    "human_normalized",
    "rllib_target",
)
_CSV_HEADER = (
    "env",
    "variant",
    "steps",
    "seeds",
    "planned",
    *_SCORE_COLUMNS,
    "returns",
    "is_complete",
    "notes",
    "algo",
    "unfinished",
)


class SuiteReport(Scores):
    """A suite's scores, with the same methods as `Report` so that one command serves both."""

    @classmethod
    def read(cls, home: Path) -> "SuiteReport":
        plan = read_plan(home)
        summaries = list(map(RunSummaries(home).of, plan.jobs()))
        return cls({"out": str(home), **score(plan, summaries)})

    def occurrences(self) -> Iterator[float]:
        return iter(())

    def html(self, file: str | os.PathLike[str]) -> None:
        """Write a page with the tables, and each environment's learning curves."""
        # This is imported late, because plotly is slow to import.
        from paceline.report.suite_page import page

        write_report(file, "html", page(self.to_dict()))

    def csv(self, file: str | os.PathLike[str]) -> None:
        """Write a row for each environment and variant."""
        data = self.to_dict()
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_CSV_HEADER)
        for variant_name, variant in variants_of(data).items():
            for env, scores in variant["envs"].items():
                row = (
                    _csv_text(label(env)),
                    _csv_text(variant_name),
                    data["steps"],
                    len(scores["seeds"]),
                    scores["planned"],
                    *(scores[key] for key in _SCORE_COLUMNS),
                    f"[{', '.join(map(repr, scores['returns']))}]",
                    str(data["is_complete"]).lower(),
                    _csv_text(" ".join(data["notes"])),
                    variant["algo"],
                    _csv_text(_unfinished_runs(data, env, variant_name)),
                )
                writer.writerow(row)
        write_report(file, "csv", text.getvalue())

    def markdown(self, file: str | os.PathLike[str]) -> None:
        """Write what the terminal shows."""
        parts = (
            _markdown_table(section) if isinstance(section, Table) else _markdown_text(section)
            for section in sections(self.to_dict())
        )
        write_report(file, "markdown", "\n\n".join(parts) + "\n")

    def trace(self, _file: Any) -> None:
        raise InputError("A suite has no trace of its own. Name one of its runs.")


def _unfinished_runs(data: dict[str, Any], env: str, variant: str) -> str:
    """Give the seed, the state and any cause of each run of a row that has not finished."""
    return " ".join(
        f"Seed {run['seed']}: {run['state']}. {run['cause'] or ''}".strip()
        for run in data["runs"]
        if (run["env"], run["variant"] or "") == (env, variant) and run["state"] != "finished"
    )


def _csv_text(text: str) -> str:
    """Put a quote before text that a spreadsheet would otherwise run as a formula."""
    prefix = "'" if text.startswith(("=", "+", "-", "@")) else ""
    return prefix + printable(text)


def _markdown_text(text: str) -> str:
    """Put a backslash before each character that Markdown would read as formatting."""
    return re.sub(
        r"[\\`*\[\]<>|&~$]|^[#+=-](?![\d,.]|$)|(?<!\w)_|_(?!\w)", r"\\\g<0>", printable(text)
    )


def _markdown_table(table: Table) -> str:
    has_text_column = any(row.text for row in table.rows)

    def line(row: Row) -> str:
        cells = [row.name, *row.numbers]
        if has_text_column:
            cells.append(row.text)
        return f"| {' | '.join(_markdown_text(cell).replace(' +/- ', ' ± ') for cell in cells)} |"

    rule = "|---|" + "--:|" * len(table.head.numbers)
    if has_text_column:
        rule += "---|"
    return "\n".join([line(table.head), rule, *map(line, table.rows)])
