"""The time account: where a program's wall time went, by lane and phase."""

from typing import Annotated, Any, Literal, get_args

import msgspec

from paceline.timing.stats import Count, Seconds, Series, Stats

Phase = Literal["setup", "env_step", "env_reset", "policy", "update", "render", "wait", "other"]
PHASES: tuple[Phase, ...] = get_args(Phase)

MAX_SPAN_NAMES = 1000
_OTHER_SPANS = "(other spans)"
_TIMELINE_POINTS = 256


class Lane(msgspec.Struct):
    """One thread of one process. Its phases are disjoint, and add up to its wall time."""

    name: str
    phases: dict[Phase, Stats] = {}
    spans: dict[str, Stats] = {}
    hidden_resets: Count = 0
    """Resets that a vector environment made inside `step`, whose own time is unknown."""

    @property
    def wall_s(self) -> float:
        return sum(stats.total_s for stats in self.phases.values())

    def phase(self, name: Phase) -> Stats:
        return self.phases.get(name) or self.phases.setdefault(name, Stats())

    def span(self, name: str) -> Stats:
        if name not in self.spans and len(self.spans) >= MAX_SPAN_NAMES:
            name = _OTHER_SPANS
        return self.spans.get(name) or self.spans.setdefault(name, Stats())

    def merge(self, other: "Lane") -> None:
        for phase, stats in list(other.phases.items()):
            self.phase(phase).merge(stats)
        for name, stats in list(other.spans.items()):
            self.span(name).merge(stats)
        self.hidden_resets += other.hidden_resets

    def summary(self) -> dict[str, Any]:
        phases = {name: self.phases.get(name, Stats()).summary() for name in PHASES}
        phases["env_reset"]["hidden"] = self.hidden_resets
        spans = {name: stats.summary() for name, stats in self.spans.items()}
        return {"name": self.name, "wall_s": self.wall_s, "phases": phases, "spans": spans}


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

    @property
    def wall_s(self) -> float:
        return self.lanes[0].wall_s

    @property
    def steps_per_s(self) -> float | None:
        """Steps a second, set-up left out."""
        working = self.wall_s - self.phases["setup"].total_s
        return self.steps / working if self.steps and working > 0 else None

    @property
    def phases(self) -> dict[Phase, Stats]:
        """The main lane's phases."""
        return {name: self.lanes[0].phases.get(name, Stats()) for name in PHASES}

    @property
    def spans(self) -> dict[str, Stats]:
        """The spans of all lanes together, costliest first."""
        together = Lane("all")
        for lane in self.lanes:
            together.merge(lane)
        return dict(sorted(together.spans.items(), key=lambda item: -item[1].total_s))

    def to_dict(self) -> dict[str, Any]:
        lanes = [lane.summary() for lane in self.lanes]
        return {
            "wall_s": self.wall_s,
            "steps": self.steps,
            "steps_per_s": self.steps_per_s,
            "phases": lanes[0]["phases"],
            "spans": {name: stats.summary() for name, stats in self.spans.items()},
            "findings": [],
            "lanes": lanes,
        }

    def __repr__(self) -> str:
        from paceline.timing.table import account_table  # The table imports this module.

        return account_table(self)


def lane_named(account: Account, name: str) -> Lane:
    """Find a lane, adding it if it is new."""
    for lane in account.lanes:
        if lane.name == name:
            return lane
    account.lanes.append(Lane(name))
    return account.lanes[-1]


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
