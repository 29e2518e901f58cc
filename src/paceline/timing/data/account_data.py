"""The fields of a time account, and the totals that follow from them."""

from typing import Annotated

import msgspec

from paceline.timing.data.evidence import PHASES, Finding, Phase, Process, Training
from paceline.timing.data.lane import Lane
from paceline.timing.data.stats import Count, Seconds, Series, Stats


class Moment(msgspec.Struct):
    """A point of the timeline: the steps so far, and the main lane's seconds in each phase."""

    steps: Count
    phases_s: dict[Phase, Seconds]
    counts: dict[Phase, Count] = {}
    """The main lane's count in each phase. That of resets includes the hidden ones."""


class AccountData(msgspec.Struct):
    """Where a program's wall time went, by lane and phase.

    Code that only reads an account can take this class. Code that makes one makes an `Account`,
    the subclass that can also display itself.
    """

    steps: Count = 0
    lanes: Annotated[list[Lane], msgspec.Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: [Lane("main")]
    )
    """The first lane is the main lane: the main thread of the first process."""
    timeline: list[Moment] = []
    minibatches: Series = msgspec.field(default_factory=Series)
    """The durations of the minibatch updates, in order."""
    processes: list[Process] = []
    command: list[str] = []
    """The command line that runs the program again."""
    parents: dict[str, str] = {}
    """The name of each span's parent. Only ML-Agents' `timers.json` has this information."""
    findings: list[Finding] = []
    notes: list[str] = []
    """Sentences that tell the user what could not be measured or read."""
    training: Training | None = None
    evaluation_steps: Count = 0
    """The steps of evaluation episodes in a profiled program. They are not among `steps`."""
    ceiling_steps_per_s: Seconds | None = None
    """The rate of the environment's steps and resets alone, from `paceline profile --env`."""

    @property
    def wall_s(self) -> float:
        return self.lanes[0].wall_s

    @property
    def steps_per_s(self) -> float | None:
        """Steps per second, not counting set-up."""
        return self.steps / self.working_s if self.steps and self.working_s > 0 else None

    @property
    def working_s(self) -> float:
        """The wall time, not counting set-up."""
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
