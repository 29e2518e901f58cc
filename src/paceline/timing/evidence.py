"""What an account holds beside durations: CPU time, costly code, and facts about each process."""

from typing import Literal

import msgspec

from paceline.timing.stats import Count, Seconds

Phase = Literal["setup", "env_step", "env_reset", "policy", "update", "render", "wait", "other"]
Cause = Literal["", "logging", "checks", "network", "library"]
"""What a stack was doing: printing or saving, validating a distribution's arguments, a network's
arithmetic, or anything else inside a learning library."""

_MEMORY_POINTS = 128


class Usage(msgspec.Struct):
    """A thread's time since its process's set-up ended."""

    wall_s: Seconds = 0.0
    cpu_s: Seconds = 0.0
    ready_s: Seconds | None = None
    """Ready to run, but waiting for a core. None where the system does not tell."""

    @property
    def off_cpu_s(self) -> float:
        return max(0.0, self.wall_s - self.cpu_s)

    def plus(self, other: "Usage | None") -> "Usage":
        other = other or Usage()
        ready_s = _sum(self.ready_s, other.ready_s)
        return Usage(self.wall_s + other.wall_s, self.cpu_s + other.cpu_s, ready_s)


class Place(msgspec.Struct, frozen=True, array_like=True):
    function: str
    file: str
    line: int
    is_users: bool
    """False in an installed package or the standard library."""


class Cost(msgspec.Struct, omit_defaults=True):
    """The part of a phase that sampling found at one stack."""

    phase: Phase
    stack: tuple[Place, ...]
    """The running line, then the user's lines that led to it. Empty for the pooled remainder."""
    seconds: Seconds
    off_cpu_s: Seconds = 0.0
    cause: Cause = ""
    wrapper: str = ""
    """The class of the environment wrapper whose own work this was."""


class Networks(msgspec.Struct):
    """The PyTorch modules that were seen to run."""

    parameters: Count = 0
    float64_parameters: Count = 0
    arithmetic_share: Seconds = 0.0
    """Of their time, by the sizes of their batches. The rest is the overhead of calls."""


class Memory(msgspec.Struct, array_like=True):
    wall_s: Seconds
    resident: Count
    reserved: Count
    """With the pages that were asked for and not yet touched."""


class Process(msgspec.Struct, omit_defaults=True):
    """One process since its set-up ended. None is what was not measured."""

    name: str
    wall_s: Seconds = 0.0
    cpu_s: Seconds = 0.0
    cores: Count = 1
    machine_cpu_s: Seconds | None = None
    """What all programs used of the cores that this one may run on."""
    compute_threads: Count = 1
    """The most PyTorch or BLAS threads that were at work."""
    gil_held_s: Seconds | None = None
    gc_s: Seconds = 0.0
    gc_count: Count = 0
    memory: list[Memory] = []
    is_filling_buffer: bool = False
    is_rendering_for_human: bool = False
    networks: Networks | None = None
    libraries: list[str] = []

    def add(self, later: "Process") -> None:
        """Take in the measurements of a later stretch of time."""
        self.memory += [
            msgspec.structs.replace(each, wall_s=self.wall_s + each.wall_s) for each in later.memory
        ]
        self._thin_memory()
        self.wall_s += later.wall_s
        self.cpu_s += later.cpu_s
        self.gc_s += later.gc_s
        self.gc_count += later.gc_count
        self.machine_cpu_s = _sum(self.machine_cpu_s, later.machine_cpu_s)
        self.gil_held_s = _sum(self.gil_held_s, later.gil_held_s)
        self.cores = later.cores
        self.compute_threads = max(self.compute_threads, later.compute_threads)

    def _thin_memory(self) -> None:
        if len(self.memory) > _MEMORY_POINTS:
            first, last = self.memory[0], self.memory[-1]
            slot_s = 2 * (last.wall_s - first.wall_s) / _MEMORY_POINTS or 1
            slots = {(each.wall_s - first.wall_s) // slot_s: each for each in self.memory[1:]}
            self.memory = [first, *slots.values()]


class Finding(msgspec.Struct, kw_only=True):
    """A cause of slowness, with its fix."""

    id: str
    measured: str
    cost_s: Seconds | None
    """The wall time that it costs, or None if its cost is not time."""
    share: Seconds | None = None
    """`cost_s` over the wall time, set-up left out."""
    where: str | None = None
    fix: str
    code: str | None = None
    race: str | None = None
    """The command that would prove the gain."""


def _sum(first: float | None, second: float | None) -> float | None:
    return second if first is None else first + (second or 0)
