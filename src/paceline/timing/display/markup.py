"""Render a time account, or any other list of sections, as HTML for notebooks and pages."""

import html
from collections.abc import Iterable

from paceline.base.text import printable
from paceline.timing.data.account_data import AccountData
from paceline.timing.data.evidence import Finding
from paceline.timing.display.sections import Row, Section, Table, finding_title, sections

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


def account_html(account: AccountData) -> str:
    return as_html(sections(account))


def as_html(parts: Iterable[Section]) -> str:
    # The last two classes keep a notebook from reading dollar signs as maths.
    classes = "paceline tex2jax_ignore mathjax_ignore"
    body = "".join(_section_html(part) for part in parts)
    return f'<div class="{classes}">{_STYLE}{body}</div>'


def _section_html(part: Section) -> str:
    if isinstance(part, Table):
        head = _row_html(part.head, "th")
        body = "".join(_row_html(row, "td") for row in part.rows)
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    if isinstance(part, Finding):
        return _finding_html(part)
    return _element("p", part)


def _row_html(row: Row, tag: str) -> str:
    cells = [_element(tag, text) for text in (row.name, *row.numbers)]
    if row.share:
        width_em = 10 * min(row.share, 1)
        cells.append(f'<td><div class="bar" style="width: {width_em:.2f}em"></div></td>')
    else:
        cells.append(_element(tag, row.text))
    return f"<tr>{''.join(cells)}</tr>"


def _finding_html(finding: Finding) -> str:
    parts = [f"<p>{_element('strong', finding_title(finding))}</p>"]
    parts.append(_element("p", finding.measured))
    if finding.where:
        parts.append(f"<p>Where: {_element('code', finding.where)}</p>")
    parts.append(_element("p", f"Fix: {finding.fix}"))
    if finding.code:
        parts.append(_element("pre", *finding.code.splitlines()))
    if finding.race:
        parts += ["<p>Prove it:</p>", _element("pre", finding.race)]
    return f'<div class="finding">{"".join(parts)}</div>'


def _element(tag: str, *lines: str) -> str:
    """An element that holds these lines of text, escaped."""
    text = "\n".join(html.escape(printable(line)) for line in lines)
    return f"<{tag}>{text}</{tag}>"
