"""Choose what to show of an account, as sections that can be rendered as text or as HTML."""

from collections.abc import Iterator
from typing import NamedTuple

from paceline.timing.data.account_data import AccountData
from paceline.timing.data.evidence import PHASES, Finding, Phase, Usage
from paceline.timing.data.hotspots import charged_lines
from paceline.timing.data.lane import Lane
from paceline.timing.data.stats import Stats

_STATS_COLUMNS = ("total", "share", "count", "mean", "p50", "p99")
_ENV_PHASES: tuple[Phase, ...] = ("env_step", "env_reset", "render")
_MAX_SPANS = 40
_MAX_LANES = 9
_MAX_THREADS = 16
_MAX_LINES_PER_PHASE = 20
_MAX_LINES_OF_SETUP = 2
_COVERED_SHARE = 0.9
"""A phase's lines are listed until they cover this share of it."""
_NOTABLE_LINE_SHARE = 0.04
"""A line that has this share of its phase is listed even after that."""
_MIN_LINE_SHARE = 0.004
"""No line is listed that has less than this share of the wall time."""
_MIN_SHARE = 0.01
"""A thread or the lines of a phase are shown only if they take this share of the time."""
_BUSY_SHARE = 0.05
"""A thread counts as busy if it is on a CPU for this share of the time."""


class Row(NamedTuple):
    name: str
    numbers: tuple[str, ...]
    share: float = 0.0
    """The length of the bar in the last column, from 0 to 1."""
    text: str = ""
    """The text of the last column, for a row that has no bar."""


class Table(NamedTuple):
    head: Row
    rows: list[Row]


Section = str | Table | Finding


def duration(seconds: float | None, digits: int = 3) -> str:
    """Format seconds with `digits` significant digits in a suitable unit, or as H:MM:SS if long."""
    if seconds is None:
        return "-"
    if seconds >= 600:
        minutes, second = divmod(round(seconds), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size * 0.9995:  # From here on, the smaller unit would round to 1000.
            return f"{seconds / size:.{digits}g} {unit}"
    return f"{seconds * 1e9:.0f} ns" if seconds else "0 s"


def rate(steps_per_s: float) -> str:
    decimals = 0 if steps_per_s >= 100 else 1
    return f"{steps_per_s:,.{decimals}f} steps/s"


def left_out_note(count: int, what: str) -> Iterator[str]:
    """Yield a sentence that says how many items were left out, if any were."""
    if count > 0:
        yield f"{count:,} more {what} are in the JSON report."


def sections(account: AccountData) -> list[Section]:
    """Everything that is shown of an account, in order."""
    return [headline(account), *measurements(account), *account.findings]


def headline(account: AccountData) -> str:
    if not account.lanes[0].phases:  # The account was read from a log, which has only spans.
        spans = account.spans
        count = sum(stats.count for stats in spans.values())
        timings = "timing" if count == 1 else "timings"
        names = "name" if len(spans) == 1 else "names"
        return f"{count:,} {timings} of {len(spans):,} {names}"
    if account.steps_per_s is None:
        return f"{duration(account.wall_s)} in all"
    steps = f"{account.steps:,} steps in {duration(account.working_s)}"
    setup_s = account.lanes[0].seconds("setup")
    after_setup = f", after {duration(setup_s)} of set-up" if setup_s else ""
    return f"{steps}: {rate(account.steps_per_s)}{after_setup}"


def measurements(account: AccountData) -> Iterator[str | Table]:
    """The sections between the headline and the findings."""
    yield from account.notes
    if account.evaluation_steps:
        yield f"Evaluation took {account.evaluation_steps:,} steps, which are not counted above."
    if account.ceiling_steps_per_s:
        yield (
            f"Its steps and resets alone make {rate(account.ceiling_steps_per_s)}. No trainer can "
            "exceed that without more copies in parallel."
        )
    yield from _phase_tables(account)
    yield from _span_table(account)
    yield from _cpu_table(account)
    yield from _code_tables(account)


def finding_title(finding: Finding) -> str:
    if finding.cost_s is None or finding.share is None:
        return finding.id
    share = f"{finding.share:.0%} of the time after set-up"
    return f"{finding.id}: about {duration(finding.cost_s)}, {share}"


def _phase_tables(account: AccountData) -> Iterator[str | Table]:
    lanes = [lane for lane in account.lanes if _shows_phases(account, lane)]
    for lane in lanes[:_MAX_LANES]:
        used = [name for name in PHASES if lane.count(name) or lane.seconds(name)]
        rows = [_stats_row(name, lane.phases[name], lane.wall_s) for name in used]
        yield Table(Row("phase" if len(lanes) == 1 else lane.name, _STATS_COLUMNS), rows)
        if lane.hidden_resets:
            yield (
                f"The time of {lane.hidden_resets:,} resets is unknown: "
                "the vector environment made them inside env_step."
            )
    yield from left_out_note(len(lanes) - _MAX_LANES, "lanes")


def _shows_phases(account: AccountData, lane: Lane) -> bool:
    """Whether a lane gets a table: it does if it is a run's main lane, or if it did RL work."""
    if not lane.phases:
        return False
    is_from_timers_file = bool(account.parents)
    if lane is account.lanes[0] and not is_from_timers_file:
        return True
    return lane.seconds("other", "setup", "wait") < lane.wall_s


def _span_table(account: AccountData) -> Iterator[str | Table]:
    """The costliest spans. Each is followed by its children, which are indented."""
    spans = account.spans
    shown = dict(list(spans.items())[:_MAX_SPANS])

    def subtree(name: str, depth: int) -> Iterator[Row]:
        label = _name_below_parent(name, account.parents[name]) if depth else name
        yield _stats_row("  " * depth + label, shown[name], account.wall_s)
        for child in shown:
            if account.parents.get(child) == name:
                yield from subtree(child, depth + 1)

    roots = [name for name in shown if account.parents.get(name) not in shown]
    rows = [row for root in roots for row in subtree(root, depth=0)]
    if rows:
        yield Table(Row("span", _STATS_COLUMNS), rows)
    yield from left_out_note(len(spans) - _MAX_SPANS, "spans")


def _name_below_parent(name: str, parent: str) -> str:
    """Shorten `parent/child` to `child`, since the row above it already names the parent."""
    prefix, _, last_part = name.rpartition("/")
    return last_part if prefix.rpartition("/")[2] == parent.rpartition("/")[2] else name


def _stats_row(name: str, stats: Stats, wall_s: float) -> Row:
    share = stats.total_s / wall_s if wall_s else 0
    numbers = (
        duration(stats.total_s),
        f"{share:.1%}" if wall_s else "-",
        f"{stats.count:,}" if stats.count else "-",
        duration(stats.mean_s),
        duration(stats.percentile(50)),
        duration(stats.percentile(99)),
    )
    return Row(name, numbers, share)


def _cpu_table(account: AccountData) -> Iterator[str | Table]:
    """Each thread's time on a CPU and off it."""
    usages_by_process: dict[str, dict[str, Usage]] = {}
    for lane in account.lanes:
        if lane.usage is not None:
            usages_by_process.setdefault(lane.process, {})[lane.name] = lane.usage
    min_cpu_s = _MIN_SHARE * account.working_s
    rows = []
    for process in account.processes:
        usages = usages_by_process.pop(process.name, {})
        for name, usage in usages.items():
            if name == process.name or usage.cpu_s >= min_cpu_s:
                ready = "unknown" if usage.ready_s is None else duration(usage.ready_s)
                rows.append(Row(name, (duration(usage.cpu_s), duration(usage.off_cpu_s), ready)))
        # The rest of the process's CPU time is that of threads without a lane, such as PyTorch's.
        remaining_s = process.cpu_s - sum(usage.cpu_s for usage in usages.values())
        if remaining_s >= _BUSY_SHARE * account.working_s:
            name = f"{process.name}, {'other' if usages else 'all'} threads"
            rows.append(Row(name, (duration(remaining_s), "-", "-")))
    if rows:
        head = Row("after set-up", ("on a CPU", "off it", "of that, queued for one"))
        yield Table(head, rows[:_MAX_THREADS])
    yield from left_out_note(len(rows) - _MAX_THREADS, "threads")


def _code_tables(account: AccountData) -> Iterator[Table]:
    """The costliest lines of each lane. Workers share one table, which has their mean."""
    # When an environment is profiled alone, the rest is only paceline's choosing of actions.
    phases = _ENV_PHASES if account.ceiling_steps_per_s else PHASES
    groups: dict[str, list[Lane]] = {}
    for lane in account.lanes:
        is_main = lane is account.lanes[0]
        is_worker = not is_main and lane.count("env_step") > 0
        is_busy = lane.usage is not None and lane.usage.cpu_s > _BUSY_SHARE * account.working_s
        if lane.costs and (is_main or is_worker or is_busy):
            groups.setdefault("a worker" if is_worker else lane.name, []).append(lane)
    for name, lanes in list(groups.items())[:_MAX_LANES]:
        if rows := _code_rows(lanes, phases):
            title = "code" if len(groups) == 1 else f"code of {name}"
            head = Row(title, ("share", "total"), text="your line -> the library call beneath it")
            yield Table(head, rows)


def _code_rows(lanes: list[Lane], phases: tuple[Phase, ...]) -> list[Row]:
    wall_s = sum(lane.wall_s for lane in lanes)
    return [
        Row(phase, (f"{seconds / wall_s:.1%}", duration(seconds / len(lanes))), text=text)
        for phase in phases
        for text, seconds in _lines_of_phase(lanes, phase, wall_s)
    ]


def _lines_of_phase(lanes: list[Lane], phase: Phase, wall_s: float) -> Iterator[tuple[str, float]]:
    """Yield the text and the seconds of a phase's costliest lines, and then of what is left."""
    phase_s = sum(lane.seconds(phase) for lane in lanes)
    if phase_s <= _MIN_SHARE * wall_s:
        return
    lines = charged_lines(cost for lane in lanes for cost in lane.costs if cost.phase == phase)
    left_s = phase_s
    n_shown = 0
    for line in lines[: _MAX_LINES_OF_SETUP if phase == "setup" else _MAX_LINES_PER_PHASE]:
        is_covered = left_s <= (1 - _COVERED_SHARE) * phase_s
        is_notable = line.seconds >= _NOTABLE_LINE_SHARE * phase_s
        if (is_covered and not is_notable) or line.seconds < _MIN_LINE_SHARE * wall_s:
            break
        yield line.with_source(), line.seconds
        left_s -= line.seconds
        n_shown += 1
    if left_s > (1 - _COVERED_SHARE) * phase_s and (lines or phase != "setup"):
        n_left = len(lines) - n_shown
        what = f"{n_left:,} other {'line' if n_left == 1 else 'lines'}"
        yield f"left over: {what if n_left else 'time that no sample fell in'}", left_s
