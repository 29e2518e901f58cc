"""The time account: where a program's wall time went, by lane and phase."""

import dataclasses
from typing import Annotated, Any, get_args

import msgspec

from paceline.timing.evidence import Cost, Finding, Process, Usage
from paceline.timing.evidence import Phase as Phase
from paceline.timing.hotspots import costliest_functions, costliest_lines
from paceline.timing.stats import Count, Seconds, Series, Stats

PHASES: tuple[Phase, ...] = get_args(Phase)

MAX_SPAN_NAMES = 1000
OTHER_SPANS = "(other spans)"
_TIMELINE_POINTS, _HOTSPOTS = 256, 15


class Lane(msgspec.Struct):
    """One thread of one process. Its phases are disjoint, and add up to its wall time."""

    name: str
    phases: dict[Phase, Stats] = {}
    spans: dict[str, Stats] = {}
    hidden_resets: Count = 0
    """Resets that a vector environment made inside `step`, whose own time is unknown."""
    process: str = "main"
    """The name of its process, and of that process's first lane."""
    usage: Usage | None = None
    costs: list[Cost] = []
    """Where sampling found it. Only a profile has these."""
    is_lock_step: bool = False
    """Whether it takes each step on another process's order."""

    @property
    def wall_s(self) -> float:
        return sum(stats.total_s for stats in self.phases.values())

    def seconds(self, *phases: Phase) -> float:
        return sum(self.phases[name].total_s for name in phases if name in self.phases)

    def count(self, phase: Phase) -> int:
        return self.phases[phase].count if phase in self.phases else 0

    def phase(self, name: Phase) -> Stats:
        return self.phases.get(name) or self.phases.setdefault(name, Stats())

    def span(self, name: str) -> Stats:
        if name not in self.spans and len(self.spans) >= MAX_SPAN_NAMES:
            name = OTHER_SPANS
        return self.spans.get(name) or self.spans.setdefault(name, Stats())

    def relabel(self, old: Phase, new: Phase) -> None:
        if old in self.phases:
            self.phase(new).merge(self.phases.pop(old))
        self.costs = [
            msgspec.structs.replace(cost, phase=new) if cost.phase == old else cost
            for cost in self.costs
        ]

    def merge(self, other: "Lane") -> None:
        for phase, stats in list(other.phases.items()):
            self.phase(phase).merge(stats)
        for name, stats in list(other.spans.items()):
            self.span(name).merge(stats)
        self.hidden_resets += other.hidden_resets
        self.usage = self.usage if other.usage is None else other.usage.plus(self.usage)
        self.costs += other.costs

    def summary(self) -> dict[str, Any]:
        phases = {name: self.phases.get(name, Stats()).summary() for name in PHASES}
        phases["env_reset"]["hidden"] = self.hidden_resets
        for name in {cost.phase for cost in self.costs}:
            costs = [cost for cost in self.costs if cost.phase == name]
            for key, rank in (("functions", costliest_functions), ("lines", costliest_lines)):
                phases[name][key] = [dataclasses.asdict(each) for each in rank(costs)[:_HOTSPOTS]]
        return {
            "name": self.name,
            "process": self.process,
            "wall_s": self.wall_s,
            **{key: getattr(self.usage, key, None) for key in ("cpu_s", "off_cpu_s", "ready_s")},
            "phases": phases,
            "spans": {name: stats.summary() for name, stats in self.spans.items()},
        }


class Moment(msgspec.Struct):
    """A point of the timeline: the steps so far, and the main lane's seconds in each phase."""

    steps: Count
    phases_s: dict[Phase, Seconds]


class Account(msgspec.Struct):
    """Where the time went. `print` it for a table; `to_dict` gives what `--json` prints."""

    steps: Count = 0
    lanes: Annotated[list[Lane], msgspec.Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: [Lane("main")]
    )
    timeline: list[Moment] = []
    minibatches: Series = msgspec.field(default_factory=Series)
    processes: list[Process] = []
    command: list[str] = []
    """What runs the program again."""
    parents: dict[str, str] = {}
    """The span that each span lies in, where a file of timers says so."""
    findings: list[Finding] = []
    notes: list[str] = []

    @property
    def wall_s(self) -> float:
        return self.lanes[0].wall_s

    @property
    def steps_per_s(self) -> float | None:
        """Steps a second, set-up left out."""
        return self.steps / self.working_s if self.steps and self.working_s > 0 else None

    @property
    def working_s(self) -> float:
        return self.wall_s - self.lanes[0].seconds("setup")

    @property
    def phases(self) -> dict[Phase, Stats]:
        """The main lane's phases."""
        return {name: self.lanes[0].phases.get(name, Stats()) for name in PHASES}

    @property
    def spans(self) -> dict[str, Stats]:
        """The spans of all lanes together, costliest first."""
        together = Lane("all")
        for lane in self.lanes:
            together.merge(Lane(lane.name, spans=lane.spans))
        return dict(sorted(together.spans.items(), key=lambda item: -item[1].total_s))

    def to_dict(self) -> dict[str, Any]:
        lanes = [lane.summary() for lane in self.lanes]
        return {
            "wall_s": self.wall_s if self.lanes[0].phases else None,
            "steps": self.steps,
            "steps_per_s": self.steps_per_s,
            "phases": lanes[0]["phases"],
            "spans": {name: stats.summary() for name, stats in self.spans.items()},
            "findings": msgspec.to_builtins(self.findings),
            "notes": self.notes,
            "lanes": lanes,
            "processes": [_process_summary(each) for each in self.processes],
        }

    def __repr__(self) -> str:
        from paceline.timing.table import account_table  # The table imports this module.

        return account_table(self)

    def _repr_html_(self) -> str:
        from paceline.timing.markup import account_html

        return account_html(self)


def _process_summary(process: Process) -> dict[str, Any]:
    keys = ("name", "wall_s", "cpu_s", "cores", "compute_threads", "gc_s")
    resident = max((each.resident for each in process.memory), default=None)
    return {**{key: getattr(process, key) for key in keys}, "peak_resident_bytes": resident}


def add_lane(account: Account, lane: Lane) -> None:
    """Merge a lane into the one of its name, which is added if it is new."""
    if all(each.name != lane.name for each in account.lanes):
        account.lanes.append(Lane(lane.name, process=lane.process, is_lock_step=lane.is_lock_step))
    next(each for each in account.lanes if each.name == lane.name).merge(lane)


def add_process(account: Account, process: Process) -> None:
    if all(each.name != process.name for each in account.processes):
        account.processes.append(Process(process.name))
    next(each for each in account.processes if each.name == process.name).add(process)


def mark_timeline(account: Account) -> None:
    """Add the present moment. The last point is always the newest; older ones thin out evenly."""
    timeline = account.timeline
    if len(timeline) > _TIMELINE_POINTS // 2:
        spacing = (timeline[-2].steps - timeline[0].steps) / (len(timeline) - 2)
        if timeline[-1].steps - timeline[-2].steps < spacing:
            timeline.pop()
    totals = {name: stats.total_s for name, stats in account.lanes[0].phases.items()}
    timeline.append(Moment(account.steps, totals))
    if len(timeline) > _TIMELINE_POINTS:
        timeline[:] = timeline[::2]
