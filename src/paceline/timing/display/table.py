"""Render a time account, or any other list of sections, as plain text."""

import re
import textwrap
from collections.abc import Sequence

from paceline.base.text import printable, shortened
from paceline.timing.data.account_data import AccountData
from paceline.timing.data.evidence import Finding
from paceline.timing.display.sections import Row, Section, Table, finding_title, sections

_LINE_WIDTH = 100
_MAX_NAME_WIDTH = 48
_BAR_WIDTH = 16


def account_table(account: AccountData) -> str:
    return as_text(sections(account))


def as_text(parts: Sequence[Section]) -> str:
    """Render sections as paragraphs. Tables with the same headings get the same column widths."""
    widths = _column_widths([part for part in parts if isinstance(part, Table)])
    paragraphs = []
    for part in parts:
        if isinstance(part, Table):
            paragraphs.append(_table_text(part, widths[part.head.numbers]))
        elif isinstance(part, Finding):
            paragraphs.append(_finding_text(part))
        else:
            paragraphs.append(_wrapped(part))
    return "\n\n".join(paragraphs)


def _column_widths(tables: list[Table]) -> dict[tuple[str, ...], list[int]]:
    """The width of every column, for each set of headings that the tables have."""
    rows_by_headings: dict[tuple[str, ...], list[list[str]]] = {}
    for table in tables:
        rows = rows_by_headings.setdefault(table.head.numbers, [])
        rows.extend(_cells(row) for row in (table.head, *table.rows))
    return {
        headings: [max(map(len, column)) for column in zip(*rows, strict=True)]
        for headings, rows in rows_by_headings.items()
    }


def _cells(row: Row) -> list[str]:
    """A row's name and numbers. A long name is shortened, but keeps its indentation."""
    name = printable(row.name).lstrip(" ")
    indent = " " * (len(row.name) - len(row.name.lstrip(" ")))
    return [indent + shortened(name, _MAX_NAME_WIDTH), *row.numbers]


def _table_text(table: Table, widths: list[int]) -> str:
    return "\n".join(_row_text(row, widths) for row in (table.head, *table.rows))


def _row_text(row: Row, widths: list[int]) -> str:
    name, *numbers = _cells(row)
    aligned = [name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])]
    last_column = printable(row.text) or "#" * round(min(row.share, 1) * _BAR_WIDTH)
    return "  ".join([*aligned, last_column]).rstrip()


def _finding_text(finding: Finding) -> str:
    lines = [f"Finding {printable(finding_title(finding))}", _wrapped(finding.measured, "  ")]
    if finding.where:
        lines.append(f"  Where: {printable(finding.where)}")
    lines.append(_wrapped(f"Fix: {finding.fix}", "  "))
    if finding.code:
        lines += [f"      {printable(line)}".rstrip() for line in finding.code.splitlines()]
    if finding.race:
        lines.append(f"  Prove it: {printable(finding.race)}")
    return "\n".join(lines)


def _wrapped(text: str, indent: str = "") -> str:
    """Wrap a paragraph. A command between backticks stays on one line, so that it can be copied."""
    protected = re.sub(r"`.*?`", lambda match: match[0].replace(" ", "\0"), printable(text))
    wrapped = textwrap.fill(
        protected,
        _LINE_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapped.replace("\0", " ")
