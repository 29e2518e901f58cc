"""A suite's folder that was read, and the forms that its scores can take."""

import csv
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError
from paceline.base.text import printable
from paceline.bench.plan import read_plan
from paceline.bench.scoring import score
from paceline.bench.standings import Standings
from paceline.bench.tables import Scores, sections, variants_of
from paceline.report.files import write_report
from paceline.settings.references import label
from paceline.timing.sections import Row, Table

_COLUMNS = (
    *("mean_return", "std_return", "steps_per_s", "published", "published_std"),
    *("human_normalized", "rllib_target"),
)


class SuiteReport(Scores):
    """It has the methods of a run's report, so that one command serves both."""

    @classmethod
    def read(cls, home: Path) -> "SuiteReport":
        plan = read_plan(home)
        return cls({"out": str(home), **score(plan, list(map(Standings(home).of, plan.jobs())))})

    def occurrences(self) -> Iterator[float]:
        return iter(())

    def html(self, file: str | os.PathLike[str]) -> None:
        """Write a page with the tables, and each environment's learning curves."""
        from paceline.report.suite_page import page  # Loaded late: plotly takes a while.

        write_report(file, "html", page(self._data))

    def csv(self, file: str | os.PathLike[str]) -> None:
        """Write a row for each environment and variant."""
        text, data = io.StringIO(), self._data
        writer = csv.writer(text, lineterminator="\n")
        head = (
            "env",
            "variant",
            "steps",
            "seeds",
            "planned",
            *_COLUMNS,
            "returns",
            "is_complete",
            "notes",
        )
        writer.writerow(head)
        for name, variant in variants_of(data).items():
            for env, each in variant["envs"].items():
                counts = (data["steps"], len(each["seeds"]), each["planned"])
                returns = f"[{', '.join(map(repr, each['returns']))}]"
                figures = (
                    *(each[key] for key in _COLUMNS),
                    returns,
                    str(data["is_complete"]).lower(),
                )
                notes = _inert(" ".join(data["notes"]))
                writer.writerow((_inert(label(env)), _inert(name), *counts, *figures, notes))
        write_report(file, "csv", text.getvalue())

    def markdown(self, file: str | os.PathLike[str]) -> None:
        """Write what the terminal shows."""
        parts = (
            _table(each) if isinstance(each, Table) else _escaped(each)
            for each in sections(self._data)
        )
        write_report(file, "markdown", "\n\n".join(parts) + "\n")

    def trace(self, _file: Any) -> None:
        raise InputError("A suite has no trace of its own. Name one of its runs.")


def _inert(text: str) -> str:
    """A spreadsheet would take some texts for formulas."""
    return "'" * text.startswith(("=", "+", "-", "@")) + printable(text)


def _escaped(text: str) -> str:
    return re.sub(
        r"[\\`*\[\]<>|&~$]|^[#+=-](?![\d,.]|$)|(?<!\w)_|_(?!\w)", r"\\\g<0>", printable(text)
    )


def _table(table: Table) -> str:
    has_text = any(row.text for row in table.rows)

    def line(row: Row) -> str:
        cells = (row.name, *row.numbers, *[row.text] * has_text)
        return f"| {' | '.join(_escaped(each).replace(' +/- ', ' ± ') for each in cells)} |"

    rule = f"|---|{'--:|' * len(table.head.numbers)}{'---|' * has_text}"
    return "\n".join([line(table.head), rule, *map(line, table.rows)])
