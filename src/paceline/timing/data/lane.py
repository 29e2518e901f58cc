"""A lane: the part of a time account that covers one thread."""

import dataclasses
from typing import Any

import msgspec

from paceline.timing.data.evidence import PHASES, Cost, Phase, TracedLine, Usage
from paceline.timing.data.hotspots import (
    ChargedLine,
    Hotspot,
    charged_lines,
    costliest_functions,
    costliest_lines,
)
from paceline.timing.data.stats import Count, Stats

MAX_SPAN_NAMES = 1000
OTHER_SPANS = "(other spans)"
_HOTSPOTS_IN_SUMMARY = 15


class Lane(msgspec.Struct):
    """One thread of one process. Its phases are disjoint, and add up to its wall time."""

    name: str
    phases: dict[Phase, Stats] = {}
    spans: dict[str, Stats] = {}
    hidden_resets: Count = 0
    """The number of resets that a vector environment made inside `step`. Their time is unknown."""
    process: str = "main"
    """The name of the lane's process, which is also the name of that process's first lane."""
    usage: Usage | None = None
    costs: list[Cost] = []
    """The lane's time by sampled stack. Only the profiler samples stacks."""
    is_lock_step: bool = False
    """Whether the lane waits for another process before each step, as in `SubprocVecEnv`."""
    traced_lines: list[TracedLine] = []

    @property
    def wall_s(self) -> float:
        return sum(stats.total_s for stats in self.phases.values())

    def seconds(self, *phases: Phase) -> float:
        """The total time in these phases."""
        return sum(self.phases[name].total_s for name in phases if name in self.phases)

    def count(self, phase: Phase) -> int:
        """How many durations were recorded for a phase."""
        return self.phases[phase].count if phase in self.phases else 0

    def phase(self, name: Phase) -> Stats:
        """The statistics of a phase, which are created on first use."""
        return self.phases.get(name) or self.phases.setdefault(name, Stats())

    def span(self, name: str) -> Stats:
        """The statistics of a span. Names beyond `MAX_SPAN_NAMES` share one entry."""
        if name not in self.spans and len(self.spans) >= MAX_SPAN_NAMES:
            name = OTHER_SPANS
        return self.spans.get(name) or self.spans.setdefault(name, Stats())

    def relabel(self, old: Phase, new: Phase) -> None:
        """Move all the time and the samples of one phase to another."""
        if old in self.phases:
            self.phase(new).merge(self.phases.pop(old))
        self.costs = [
            msgspec.structs.replace(cost, phase=new) if cost.phase == old else cost
            for cost in self.costs
        ]

    def merge(self, other: "Lane") -> None:
        # The dicts are copied because the other lane's thread may still be adding to them.
        for phase, stats in list(other.phases.items()):
            self.phase(phase).merge(stats)
        for name, stats in list(other.spans.items()):
            self.span(name).merge(stats)
        self.hidden_resets += other.hidden_resets
        if other.usage is not None:
            self.usage = other.usage.plus(self.usage)
        self.costs += other.costs
        self.traced_lines += other.traced_lines

    def summary(self) -> dict[str, Any]:
        """The lane's entry in the JSON report."""
        phases = {name: self.phases.get(name, Stats()).summary() for name in PHASES}
        phases["env_reset"]["hidden"] = self.hidden_resets
        for name in {cost.phase for cost in self.costs}:
            costs = [cost for cost in self.costs if cost.phase == name]
            phases[name]["functions"] = _summarise_hotspots(costliest_functions(costs))
            phases[name]["lines"] = _summarise_hotspots(costliest_lines(costs))
            phases[name]["user_lines"] = [_summarise_line(each) for each in charged_lines(costs)]
        usage = self.usage
        return {
            "name": self.name,
            "process": self.process,
            "wall_s": self.wall_s,
            "cpu_s": usage.cpu_s if usage else None,
            "off_cpu_s": usage.off_cpu_s if usage else None,
            "ready_s": usage.ready_s if usage else None,
            "phases": phases,
            "spans": {name: stats.summary() for name, stats in self.spans.items()},
        }


def _summarise_hotspots(hotspots: list[Hotspot]) -> list[dict[str, Any]]:
    return [dataclasses.asdict(hotspot) for hotspot in hotspots[:_HOTSPOTS_IN_SUMMARY]]


def _summarise_line(line: ChargedLine) -> dict[str, Any]:
    location = line.location
    return {
        "function": location.function,
        "file": location.file,
        "line": location.line,
        "source": location.source,
        "call": line.call,
        "total_s": line.seconds,
    }
