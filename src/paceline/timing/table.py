"""The time account as plain text."""

from paceline.base.text import printable
from paceline.timing.account import PHASES, Account, Lane
from paceline.timing.stats import Stats

_COLUMNS = ("total", "share", "count", "mean", "p50", "p99")
_BAR_WIDTH = 16
_MAX_SPANS, _MAX_LANES, _MAX_NAME = 20, 9, 40


def duration(seconds: float | None) -> str:
    """Three significant digits, in the unit that suits."""
    if seconds is None:
        return "-"
    if seconds >= 600:
        minutes, second = divmod(round(seconds), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def account_table(account: Account) -> str:
    headline = f"{account.steps:,} steps in {duration(account.wall_s)}"
    if account.steps_per_s is not None:
        rate = account.steps_per_s
        headline += f": {rate:,.{0 if rate >= 100 else 1}f} steps/s, set-up left out"
    lanes = [lane for lane in account.lanes if lane.phases]
    sections: list[list[tuple[str, ...]] | str] = [headline]
    for lane in lanes[:_MAX_LANES]:
        sections += _lane_sections(lane, "phase" if len(lanes) == 1 else lane.name)
    if len(lanes) > _MAX_LANES:
        sections.append(f"{len(lanes) - _MAX_LANES} more lanes are in the JSON report.")
    spans = list(account.spans.items())
    if spans:
        sections.append(_rows("span", spans[:_MAX_SPANS], account.wall_s))
    if len(spans) > _MAX_SPANS:
        sections.append(f"{len(spans) - _MAX_SPANS} more spans are in the JSON report.")
    return _align(sections)


def _lane_sections(lane: Lane, title: str) -> list[list[tuple[str, ...]] | str]:
    used: list[tuple[str, Stats]] = [
        (name, lane.phases[name]) for name in PHASES if lane.phases.get(name, Stats()).count
    ]
    sections: list[list[tuple[str, ...]] | str] = [_rows(title, used, lane.wall_s)]
    if lane.hidden_resets:
        sections.append(
            f"The time of {lane.hidden_resets:,} resets is unknown: "
            "the vector environment made them inside env_step."
        )
    return sections


def _rows(title: str, named: list[tuple[str, Stats]], wall_s: float) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [(_label(title), *_COLUMNS, "")]
    for name, stats in named:
        share = stats.total_s / wall_s if wall_s else 0
        typical = (stats.mean_s, stats.percentile(50), stats.percentile(99))
        cells = (
            duration(stats.total_s),
            f"{share:.1%}",
            f"{stats.count:,}",
            *map(duration, typical),
        )
        rows.append((_label(name), *cells, "#" * round(min(share, 1) * _BAR_WIDTH)))
    return rows


def _label(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _MAX_NAME else text[: _MAX_NAME - 3] + "..."


def _align(sections: list[list[tuple[str, ...]] | str]) -> str:
    rows = [row for section in sections if not isinstance(section, str) for row in section]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def line(row: tuple[str, ...]) -> str:
        numbers = (cell.rjust(width) for cell, width in zip(row[1:-1], widths[1:-1], strict=True))
        return "  ".join((row[0].ljust(widths[0]), *numbers, row[-1])).rstrip()

    return "\n\n".join(s if isinstance(s, str) else "\n".join(map(line, s)) for s in sections)
