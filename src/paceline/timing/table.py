"""The time account as plain text."""

import textwrap
from collections.abc import Sequence

from paceline.base.text import printable, shortened
from paceline.timing.account import Account
from paceline.timing.evidence import Finding
from paceline.timing.sections import Row, Section, Table, finding_title, sections

_BAR_WIDTH, _MAX_NAME, _WIDTH = 16, 48, 100


def account_table(account: Account) -> str:
    return as_text(sections(account))


def as_text(parts: Sequence[Section]) -> str:
    """Tables with the same columns line up with each other."""
    rows: dict[tuple[str, ...], list[list[str]]] = {}
    for table in parts:
        if isinstance(table, Table):
            rows.setdefault(table.head.numbers, []).extend(map(_cells, (table.head, *table.rows)))
    widths = {
        columns: [max(map(len, column)) for column in zip(*cells, strict=True)]
        for columns, cells in rows.items()
    }

    def text(part: Section) -> str:
        if isinstance(part, Table):
            own = widths[part.head.numbers]
            return "\n".join(_line(row, own) for row in (part.head, *part.rows))
        return _finding(part) if isinstance(part, Finding) else _wrapped(part)

    return "\n\n".join(map(text, parts))


def _cells(row: Row) -> list[str]:
    name = printable(row.name).lstrip(" ")
    indent = " " * (len(row.name) - len(row.name.lstrip(" ")))
    return [indent + shortened(name, _MAX_NAME), *row.numbers]


def _line(row: Row, widths: list[int]) -> str:
    name, *numbers = _cells(row)
    tail = printable(row.text) or "#" * round(min(row.share, 1) * _BAR_WIDTH)
    return "  ".join((name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), tail)).rstrip()


def _finding(finding: Finding) -> str:
    lines = [f"Finding {printable(finding_title(finding))}", _wrapped(finding.measured, "  ")]
    lines += [f"  Where: {printable(finding.where)}"] if finding.where else []
    lines.append(_wrapped(f"Fix: {finding.fix}", "  "))
    lines += [f"      {printable(line)}".rstrip() for line in (finding.code or "").splitlines()]
    lines += [f"  Prove it: {printable(finding.race)}"] if finding.race else []
    return "\n".join(lines)


def _wrapped(text: str, indent: str = "") -> str:
    whole_words = {"break_long_words": False, "break_on_hyphens": False}
    wrapper = textwrap.TextWrapper(_WIDTH, indent, indent, **whole_words)  # type: ignore[arg-type]
    return wrapper.fill(printable(text))
