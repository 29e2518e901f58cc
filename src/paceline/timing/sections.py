"""What is shown of an account, as sentences, tables and findings, for any medium."""

from collections.abc import Iterator
from typing import NamedTuple

from paceline.timing.account import PHASES, Account, Lane
from paceline.timing.evidence import Finding, Usage
from paceline.timing.hotspots import costliest_stacks
from paceline.timing.stats import Stats

_COLUMNS = ("total", "share", "count", "mean", "p50", "p99")
_MAX_SPANS, _MAX_LANES, _MAX_THREADS, _STACKS_A_PHASE = 40, 9, 16, 4
_WORTH_SHOWING = 0.01


class Row(NamedTuple):
    name: str
    numbers: tuple[str, ...]
    share: float = 0.0
    text: str = ""


class Table(NamedTuple):
    head: Row
    rows: list[Row]


Section = str | Table | Finding


def duration(seconds: float | None, digits: int = 3) -> str:
    """That many significant digits, in the unit that suits."""
    if seconds is None:
        return "-"
    if seconds >= 600:
        minutes, second = divmod(round(seconds), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.{digits}g} {unit}"
    return f"{seconds * 1e9:.0f} ns" if seconds else "0 s"


def rate(steps_per_s: float) -> str:
    return f"{steps_per_s:,.{0 if steps_per_s >= 100 else 1}f} steps/s"


def headline(account: Account) -> str:
    if not account.lanes[0].phases:
        spans = account.spans.values()
        count, names = sum(each.count for each in spans), len(spans)
        return f"{count:,} timing{'s' * (count != 1)} of {names:,} name{'s' * (names != 1)}"
    if account.steps_per_s is None:
        return f"{duration(account.wall_s)} in all"
    steps = f"{account.steps:,} steps in {duration(account.working_s)}"
    setup_s = account.lanes[0].seconds("setup")
    after = f", after {duration(setup_s)} of set-up" if setup_s else ""
    return f"{steps}: {rate(account.steps_per_s)}{after}"


def measurements(account: Account) -> Iterator[str | Table]:
    yield from account.notes
    yield from _phases(account)
    yield from _spans(account)
    yield from _usage(account)
    yield from _stacks(account)


def sections(account: Account) -> list[Section]:
    return [headline(account), *measurements(account), *account.findings]


def _has_phases(account: Account, lane: Lane) -> bool:
    is_main = lane is account.lanes[0] and not account.parents
    return bool(lane.phases) and (is_main or lane.seconds("other", "setup", "wait") < lane.wall_s)


def _phases(account: Account) -> Iterator[str | Table]:
    lanes = [lane for lane in account.lanes if _has_phases(account, lane)]
    for lane in lanes[:_MAX_LANES]:
        used = [name for name in PHASES if lane.count(name) or lane.seconds(name)]
        rows = [_row(name, lane.phases[name], lane.wall_s) for name in used]
        yield Table(Row("phase" if len(lanes) == 1 else lane.name, _COLUMNS), rows)
        if lane.hidden_resets:
            yield (
                f"The time of {lane.hidden_resets:,} resets is unknown: "
                "the vector environment made them inside env_step."
            )
    yield from more(len(lanes) - _MAX_LANES, "lanes")


def _spans(account: Account) -> Iterator[str | Table]:
    spans = account.spans
    shown = dict(list(spans.items())[:_MAX_SPANS])
    order, rows = [(name, 0) for name in shown if account.parents.get(name) not in shown], []
    while order:  # Each span is followed by those within it.
        (name, depth), *order = order
        own = _own_name(name, account.parents[name]) if depth else name
        rows.append(_row("  " * depth + own, shown[name], account.wall_s))
        order[:0] = [(each, depth + 1) for each in shown if account.parents.get(each) == name]
    if rows:
        yield Table(Row("span", _COLUMNS), rows)
    yield from more(len(spans) - _MAX_SPANS, "spans")


def _own_name(name: str, parent: str) -> str:
    """Without the parents' names that tell it apart, which a tree shows anyway."""
    before, _, own = name.rpartition("/")
    return own if before.rpartition("/")[2] == parent.rpartition("/")[2] else name


def _row(name: str, stats: Stats, wall_s: float) -> Row:
    share = stats.total_s / wall_s if wall_s else 0
    typical = map(duration, (stats.mean_s, stats.percentile(50), stats.percentile(99)))
    counted = f"{stats.count:,}" if stats.count else "-"
    return Row(
        name, (duration(stats.total_s), f"{share:.1%}" if wall_s else "-", counted, *typical), share
    )


def _usage(account: Account) -> Iterator[str | Table]:
    rows, least_s = [], _WORTH_SHOWING * account.working_s
    by_process: dict[str, dict[str, Usage]] = {}
    for lane in account.lanes:
        if lane.usage is not None:
            by_process.setdefault(lane.process, {})[lane.name] = lane.usage
    for process in account.processes:
        usages = by_process.pop(process.name, {})
        for name, usage in usages.items():
            if name == process.name or usage.cpu_s >= least_s:
                ready = "unknown" if usage.ready_s is None else duration(usage.ready_s)
                rows.append(Row(name, (duration(usage.cpu_s), duration(usage.off_cpu_s), ready)))
        rest_s = process.cpu_s - sum(each.cpu_s for each in usages.values())
        if rest_s >= 5 * least_s:
            name = f"{process.name}, {'other' if usages else 'all'} threads"
            rows.append(Row(name, (duration(rest_s), "-", "-")))
    if rows:
        head = Row("after set-up", ("on a CPU", "off it", "of that, queued for one"))
        yield Table(head, rows[:_MAX_THREADS])
    yield from more(len(rows) - _MAX_THREADS, "threads")


def _stacks(account: Account) -> Iterator[Table]:
    """Workers do the same work, so theirs are shown together, as the mean of one."""
    groups: dict[str, list[Lane]] = {}
    for lane in account.lanes:
        is_worker = lane is not account.lanes[0] and lane.count("env_step") > 0
        is_busy = lane.usage is not None and lane.usage.cpu_s > 0.05 * account.working_s
        if lane.costs and (is_worker or is_busy or lane is account.lanes[0]):
            groups.setdefault("a worker" if is_worker else lane.name, []).append(lane)
    for name, lanes in list(groups.items())[:_MAX_LANES]:
        wall_s, rows = sum(lane.wall_s for lane in lanes), []
        for phase in PHASES:
            costs = [cost for lane in lanes for cost in lane.costs if cost.phase == phase]
            stacks = costliest_stacks(costs)[: 1 if phase == "setup" else _STACKS_A_PHASE]
            rows += [
                Row(phase, (duration(seconds / len(lanes)), f"{seconds / wall_s:.1%}"), text=text)
                for text, seconds in stacks
                if seconds >= _WORTH_SHOWING * wall_s > 0
            ]
        if rows:
            title = "code" if len(groups) == 1 else f"code of {name}"
            yield Table(
                Row(title, ("total", "share"), text="costliest lines, and yours that led there"),
                rows,
            )


def more(count: int, what: str) -> Iterator[str]:
    if count > 0:
        yield f"{count:,} more {what} are in the JSON report."


def finding_title(finding: Finding) -> str:
    if finding.cost_s is None or finding.share is None:
        return finding.id
    share = f"{finding.share:.0%} of the time after set-up"
    return f"{finding.id}: about {duration(finding.cost_s)}, {share}"
