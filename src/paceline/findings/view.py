"""An account in the terms that the rules use."""

import shlex
import statistics
from collections.abc import Callable, Iterable

from paceline.timing.account import Account, Lane
from paceline.timing.evidence import Cost, Phase, Process
from paceline.timing.hotspots import costliest_stacks

Pick = Callable[[Cost], bool]


class View:
    def __init__(self, account: Account) -> None:
        self.account, self.steps, self.working_s = account, account.steps, account.working_s
        self.main, *others = account.lanes
        self.workers = [lane for lane in others if lane.count("env_step")]
        self.lock_step = [lane for lane in self.workers if lane.is_lock_step]
        is_relay = bool(self.lock_step) or not self.main.count("env_step")
        self.simulating = self.workers if is_relay and self.workers else [self.main]
        """The lanes in which the simulators run, side by side."""
        self.process = account.processes[0] if account.processes else Process("main")
        self.is_sampled = any(lane.costs for lane in account.lanes)

    @property
    def library(self) -> str | None:
        """The one in whose terms a fix is given."""
        used = {name for process in self.account.processes for name in process.libraries}
        used |= set() if self.is_sampled else {"paceline"}
        names = ("paceline", "torchrl", "stable_baselines3")  # TorchRL imports SB3 if it can.
        return next((name for name in names if name in used), None)

    def has_started(self, process: str) -> bool:
        """The figures of a process that has neither stepped nor learned include its set-up."""
        lanes = (lane for lane in self.account.lanes if lane.process == process)
        return any(lane.count("env_step") + lane.count("update") for lane in lanes)

    def in_simulators(self, seconds: Callable[[Lane], float]) -> float:
        """What the run loses to something that each simulating lane spends time on."""
        return statistics.fmean(map(seconds, self.simulating))

    def across(self, seconds: Callable[[Lane], float]) -> float:
        """The same, for something that may be in the main lane too."""
        return seconds(self.main) + statistics.fmean([*map(seconds, self.workers)] or [0])

    def sampled_s(self, pick: Pick) -> float:
        return self.across(lambda lane: sampled_s(lane, pick))

    def where(self, pick: Pick, lanes: Iterable[Lane] | None = None) -> str | None:
        """The costliest code among the picked samples."""
        lanes = (self.main, *self.workers) if lanes is None else lanes
        stacks = costliest_stacks(cost for lane in lanes for cost in _costs(lane, pick))
        total_s = sum(seconds for _, seconds in stacks)
        shown = [text for text, seconds in stacks[1:2] if seconds >= 0.2 * total_s]
        return "; ".join([stacks[0][0], *shown]) if stacks else None

    def race(self, *, before: str = "", python_flag: str = "", after: str = "") -> str | None:
        """The command that races the program against itself with one change."""
        command = self.account.command
        if not command or (python_flag and command[0] != "python"):
            return None
        parts = (before, command[0], python_flag, shlex.join(command[1:]), after)
        return shlex.join(["paceline", "race", shlex.join(command), " ".join(filter(None, parts))])


def in_phase(*phases: Phase) -> Pick:
    return lambda cost: cost.phase in phases


def sampled_s(lane: Lane, pick: Pick) -> float:
    return sum(cost.seconds for cost in _costs(lane, pick))


def off_cpu_s(lane: Lane, *phases: Phase) -> float:
    """A lane's time off the CPU in these phases. Without samples, the most that it can be."""
    if lane.usage is None:
        return 0.0
    if lane.costs:
        return sum(cost.off_cpu_s for cost in _costs(lane, in_phase(*phases)))
    return min(lane.seconds(*phases), max(0.0, lane.usage.off_cpu_s - lane.seconds("wait")))


def ready_s(lane: Lane) -> float:
    return (lane.usage and lane.usage.ready_s) or 0.0


def _costs(lane: Lane, pick: Pick) -> list[Cost]:
    return [cost for cost in lane.costs if cost.phase != "setup" and pick(cost)]
