"""The time account as HTML, for notebooks and pages."""

import html
from collections.abc import Iterable

from paceline.base.text import printable
from paceline.timing.account import Account
from paceline.timing.evidence import Finding
from paceline.timing.sections import Row, Section, Table, finding_title, sections

_STYLE = """<style>
.paceline table {border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums}
.paceline th, .paceline td {padding: .2em .7em; text-align: right; white-space: pre}
.paceline th {border-bottom: 1px solid #8886}
.paceline tr > :first-child, .paceline tr > :last-child {text-align: left}
.paceline tr > :last-child {white-space: normal; min-width: 10em}
.paceline .bar {height: .8em; background: #4c78a8}
.paceline .finding {border-left: 4px solid #e45756; padding: .1em 1em; margin: 1em 0}
.paceline .finding p {margin: .4em 0}
.paceline pre {background: #8882; padding: .6em; overflow-x: auto}
</style>"""


def account_html(account: Account) -> str:
    return as_html(sections(account))


def as_html(parts: Iterable[Section]) -> str:
    # The last two classes keep a notebook from reading dollar signs as maths.
    classes = "paceline tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">{_STYLE}{"".join(map(_section, parts))}</div>'


def _section(part: Section) -> str:
    if isinstance(part, Table):
        body = "".join(_row(row, "td") for row in part.rows)
        return f"<table><thead>{_row(part.head, 'th')}</thead><tbody>{body}</tbody></table>"
    return _finding(part) if isinstance(part, Finding) else _element("p", part)


def _row(row: Row, tag: str) -> str:
    cells = "".join(_element(tag, each) for each in (row.name, *row.numbers))
    bar = f'<td><div class="bar" style="width: {10 * min(row.share, 1):.2f}em"></div></td>'
    return f"<tr>{cells}{bar if row.share else _element(tag, row.text)}</tr>"


def _finding(finding: Finding) -> str:
    parts = [f"<p>{_element('strong', finding_title(finding))}</p>"]
    parts.append(_element("p", finding.measured))
    parts += [f"<p>Where: {_element('code', finding.where)}</p>"] if finding.where else []
    parts.append(_element("p", f"Fix: {finding.fix}"))
    parts += [_element("pre", *finding.code.splitlines())] if finding.code else []
    parts += ["<p>Prove it:</p>", _element("pre", finding.race)] if finding.race else []
    return f'<div class="finding">{"".join(parts)}</div>'


def _element(tag: str, *lines: str) -> str:
    text = "\n".join(html.escape(printable(line)) for line in lines)
    return f"<{tag}>{text}</{tag}>"
