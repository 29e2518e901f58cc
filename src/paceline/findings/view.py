"""The questions that several rules ask of an account."""

import shlex
import statistics
from collections.abc import Callable, Iterable

from paceline.timing.account import Account, Lane
from paceline.timing.data.evidence import Cost, Phase, Process
from paceline.timing.data.hotspots import charged_lines

CostFilter = Callable[[Cost], bool]

# The first of these that the program has imported counts. TorchRL comes before SB3 because it
# imports SB3 whenever that is installed, and CleanRL because it borrows SB3's buffers.
_LIBRARIES = ("paceline", "cleanrl", "torchrl", "stable_baselines3", "pettingzoo")
_AGENTS = ("PPO", "SAC", "TD3", "DQN")
_SECOND_LINE_SHARE = 0.2
"""A finding also names its second costliest line if that has this share of the samples."""


class AccountView:
    """An account whose lanes are sorted by their role."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self.steps = account.steps
        self.working_s = account.working_s
        self.has_samples = any(lane.costs for lane in account.lanes)
        self.main_process = account.processes[0] if account.processes else Process("main")
        self.main_lane = account.lanes[0]
        self.workers = [lane for lane in account.lanes[1:] if lane.count("env_step")]
        """The lanes that step an environment, other than the main lane."""
        self.lock_step_workers = [lane for lane in self.workers if lane.is_lock_step]
        # With lock-step workers, the main lane's `step` only sends and receives messages.
        main_lane_simulates = self.main_lane.count("env_step") and not self.lock_step_workers
        self.simulator_lanes = (
            [self.main_lane] if main_lane_simulates or not self.workers else self.workers
        )
        """The lanes in which the simulators run, in parallel."""

    @property
    def library(self) -> str | None:
        """The RL library for which the code of a fix is written."""
        if not self.has_samples:  # Only paceline's own training keeps an account without samples.
            return "paceline"
        if self.account.ceiling_steps_per_s:  # There was no program, only an environment.
            return "pettingzoo" if self.uses("pettingzoo") else "paceline"
        return next(filter(self.uses, _LIBRARIES), None)

    def uses(self, library: str) -> bool:
        return any(library in process.libraries for process in self.account.processes)

    @property
    def agent(self) -> str:
        """The class of paceline's that trains the program's algorithm. Without one, it is PPO."""
        training = self.account.training
        name = "" if training is None else training.algo.upper()
        return name if name in _AGENTS else "PPO"

    def is_past_setup(self, process: str) -> bool:
        """Whether a process has stepped or learned. If not, its measurements include its set-up."""
        lanes = (lane for lane in self.account.lanes if lane.process == process)
        return any(lane.count("env_step") or lane.count("update") for lane in lanes)

    def mean_over_simulators(self, seconds: Callable[[Lane], float]) -> float:
        """The mean of `seconds` over the simulator lanes.

        Those lanes run in parallel, so the mean is what the run loses in wall time.
        """
        return statistics.fmean(map(seconds, self.simulator_lanes))

    def main_plus_mean_worker(self, seconds: Callable[[Lane], float]) -> float:
        """The `seconds` of the main lane, plus their mean over the workers."""
        workers_s = statistics.fmean(map(seconds, self.workers)) if self.workers else 0.0
        return seconds(self.main_lane) + workers_s

    def sampled_s(self, matches: CostFilter) -> float:
        """The wall time of the samples that match, in the main lane and in an average worker."""
        return self.main_plus_mean_worker(lambda lane: sampled_s(lane, matches))

    def where(self, matches: CostFilter, lanes: Iterable[Lane] | None = None) -> str | None:
        """Describe the costliest code among the samples that match."""
        if lanes is None:
            lanes = (self.main_lane, *self.workers)
        lines = charged_lines(cost for lane in lanes for cost in _matching_costs(lane, matches))
        if not lines:
            return None
        total_s = sum(line.seconds for line in lines)
        shows_second = len(lines) > 1 and lines[1].seconds >= _SECOND_LINE_SHARE * total_s
        return "; ".join(line.with_callers() for line in lines[: 2 if shows_second else 1])

    def race_command(
        self, *, variable: str = "", python_flag: str = "", flags: str = ""
    ) -> str | None:
        """The `paceline race` command that compares the program with a changed copy of itself.

        Args:
            variable: An environment variable for the copy, as `NAME=VALUE`.
            python_flag: A flag for the copy's interpreter.
            flags: Flags to append to the copy's arguments.
        """
        command = self.account.command
        if not command or (python_flag and command[0] != "python"):
            return None
        parts = (variable, command[0], python_flag, shlex.join(command[1:]), flags)
        changed_command = " ".join(part for part in parts if part)
        return shlex.join(["paceline", "race", shlex.join(command), changed_command])


def in_phase(*phases: Phase) -> CostFilter:
    return lambda cost: cost.phase in phases


def sampled_s(lane: Lane, matches: CostFilter) -> float:
    """The time of a lane's samples that match, not counting set-up."""
    return sum(cost.seconds for cost in _matching_costs(lane, matches))


def off_cpu_s(lane: Lane, *phases: Phase) -> float:
    """A lane's time off the CPU in these phases. Without samples, this is an upper bound."""
    if lane.usage is None:
        return 0.0
    if lane.costs:
        return sum(cost.off_cpu_s for cost in _matching_costs(lane, in_phase(*phases)))
    return min(lane.seconds(*phases), max(0.0, lane.usage.off_cpu_s - lane.seconds("wait")))


def queued_s(lane: Lane) -> float:
    """How long a lane was ready to run but had no core, or 0 if that is unknown."""
    if lane.usage is None or lane.usage.ready_s is None:
        return 0.0
    return lane.usage.ready_s


def count_of_cores(cores: int) -> str:
    return "1 core" if cores == 1 else f"{cores} cores"


def _matching_costs(lane: Lane, matches: CostFilter) -> list[Cost]:
    return [cost for cost in lane.costs if cost.phase != "setup" and matches(cost)]
