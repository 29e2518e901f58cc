"""What an account holds besides durations: CPU time, sampled stacks, processes and findings."""

from typing import Any, Literal, get_args

import msgspec

from paceline.timing.data.stats import Count, Seconds

Phase = Literal["setup", "env_step", "env_reset", "policy", "update", "render", "wait", "other"]
PHASES: tuple[Phase, ...] = get_args(Phase)

Cause = Literal["", "logging", "checks", "network", "library"]
"""What a sampled stack was doing.

- `logging`: printing or saving.
- `checks`: validating the arguments of a PyTorch distribution.
- `network`: a network's arithmetic.
- `library`: anything else inside a learning library.
"""

_MAX_MEMORY_POINTS = 128


class Usage(msgspec.Struct):
    """A thread's wall time and CPU time since the set-up of its process ended."""

    wall_s: Seconds = 0.0
    cpu_s: Seconds = 0.0
    ready_s: Seconds | None = None
    """The time that the thread was ready to run but had no core, if the system reports it."""
    pool_ready_s: Seconds = 0.0
    """For a main thread, the same time summed over the PyTorch or BLAS threads that work for it."""

    @property
    def off_cpu_s(self) -> float:
        return max(0.0, self.wall_s - self.cpu_s)

    def plus(self, other: "Usage | None") -> "Usage":
        other = other or Usage()
        ready_s = _add_optional(self.ready_s, other.ready_s)
        pool_ready_s = self.pool_ready_s + other.pool_ready_s
        return Usage(self.wall_s + other.wall_s, self.cpu_s + other.cpu_s, ready_s, pool_ready_s)


class SourceLocation(msgspec.Struct, frozen=True, array_like=True):
    """A line of source code."""

    function: str
    file: str
    line: int
    is_users: bool
    """Whether this is the user's own code. An installed package's environment counts as that."""
    source: str = ""
    """The text of the line, if it is the user's."""


class Cost(msgspec.Struct, omit_defaults=True):
    """The part of a phase's time that sampling attributes to one stack."""

    phase: Phase
    stack: tuple[SourceLocation, ...]
    """The running line, followed by the user's lines that called it, innermost first.

    A rare stack keeps only the innermost of the user's lines. The rarest are pooled in one `Cost`,
    whose stack is empty.
    """
    seconds: Seconds
    off_cpu_s: Seconds = 0.0
    cause: Cause = ""
    wrapper: str = ""
    """The class name of the environment wrapper that did this work itself, if one did."""
    call: str = ""
    """The library's function that the user's innermost line called, as `package.Class.method`."""
    queued_s: Seconds = 0.0
    """The part of `off_cpu_s` that was spent queued for a core."""

    @property
    def charged_line(self) -> SourceLocation | None:
        """The innermost of the user's lines. Without one, it is the library's running line."""
        own_lines = (location for location in self.stack if location.is_users)
        return next(own_lines, self.stack[0] if self.stack else None)


Operands = Literal["", "scalars", "arrays", "tensors"]
"""What a line works on, if that is all tiny: single numbers, NumPy vectors, or tensors."""


class TracedLine(msgspec.Struct, omit_defaults=True):
    """What tracing some of an environment's steps has shown about one of the user's lines."""

    file: str
    line: int
    operands: Operands = ""
    page_faults: Count = 0
    """The estimated number of page faults that the line caused, in all steps."""
    tables: dict[str, str] = {}
    """By its name, the class of each DataFrame and Series in the line that was never replaced."""


class Networks(msgspec.Struct):
    """Totals over the PyTorch modules that ran in a process."""

    parameters: Count = 0
    float64_parameters: Count = 0
    arithmetic_share: Seconds = 0.0
    """The share of the modules' time that is arithmetic, estimated from their batch sizes.

    The rest of their time is the overhead of calls.
    """


class Memory(msgspec.Struct, array_like=True):
    """A process's memory in bytes, `wall_s` seconds after its set-up ended."""

    wall_s: Seconds
    resident: Count
    reserved: Count
    """The virtual size, which includes pages that were allocated but never touched."""


class Process(msgspec.Struct, omit_defaults=True):
    """Measurements of one process since its set-up ended. A field is None if it is not measured."""

    name: str
    wall_s: Seconds = 0.0
    cpu_s: Seconds = 0.0
    cores: Count = 1
    machine_cpu_s: Seconds | None = None
    """The CPU time of all programs together, on the cores that this process may use."""
    compute_threads: Count = 1
    """The largest number of PyTorch or BLAS threads that were busy at once."""
    gil_held_s: Seconds | None = None
    """How long some thread held the GIL, estimated from how late the profiler's thread woke."""
    gc_s: Seconds = 0.0
    gc_count: Count = 0
    system_s: Seconds = 0.0
    """The part of `cpu_s` that was spent in the kernel."""
    memory: list[Memory] = []
    is_filling_buffer: bool = False
    """Whether a bounded buffer is still filling, which explains why memory grows."""
    is_rendering_for_human: bool = False
    """Whether an environment has `render_mode="human"`."""
    networks: Networks | None = None
    libraries: list[str] = []
    """The learning libraries that the process has imported."""

    def add(self, later: "Process") -> None:
        """Add the measurements of a later interval."""
        self.memory += [
            msgspec.structs.replace(point, wall_s=self.wall_s + point.wall_s)
            for point in later.memory
        ]
        if len(self.memory) > _MAX_MEMORY_POINTS:
            self._downsample_memory()
        self.wall_s += later.wall_s
        self.cpu_s += later.cpu_s
        self.system_s += later.system_s
        self.gc_s += later.gc_s
        self.gc_count += later.gc_count
        self.machine_cpu_s = _add_optional(self.machine_cpu_s, later.machine_cpu_s)
        self.gil_held_s = _add_optional(self.gil_held_s, later.gil_held_s)
        self.cores = later.cores
        self.compute_threads = max(self.compute_threads, later.compute_threads)

    def summary(self) -> dict[str, Any]:
        """The process's entry in the JSON report."""
        return {
            "name": self.name,
            "wall_s": self.wall_s,
            "cpu_s": self.cpu_s,
            "cores": self.cores,
            "compute_threads": self.compute_threads,
            "gc_s": self.gc_s,
            "peak_resident_bytes": max((point.resident for point in self.memory), default=None),
        }

    def _downsample_memory(self) -> None:
        """Halve the points: keep the first one, and the last one of each equal interval."""
        first, last = self.memory[0], self.memory[-1]
        interval_s = 2 * (last.wall_s - first.wall_s) / _MAX_MEMORY_POINTS or 1
        last_in_interval = {
            (point.wall_s - first.wall_s) // interval_s: point for point in self.memory[1:]
        }
        self.memory = [first, *last_in_interval.values()]


class Training(msgspec.Struct, omit_defaults=True):
    """What a program trained with, so that advice can fit it. A field is None if it is unknown."""

    algo: str
    recipe: str | None = None
    updates_per_step: Seconds | None = None
    """For an algorithm with a replay buffer, the updates for each transition that it collects."""
    env_arguments: list[str] = []
    """The arguments with which `paceline profile` makes the same environment."""
    is_unity: bool = False
    """Whether the environment is a Unity game, which steps in a process of its own."""


class Finding(msgspec.Struct, kw_only=True):
    """A cause of slowness, with its fix."""

    id: str
    measured: str
    """One or two sentences that say what was measured."""
    cost_s: Seconds | None
    """The wall time that the cause costs, or None if its cost is not time."""
    share: Seconds | None = None
    """`cost_s` as a share of the wall time, not counting set-up."""
    where: str | None = None
    """The costliest source lines, if stacks were sampled."""
    fix: str
    code: str | None = None
    """Lines for the user to paste."""
    race: str | None = None
    """The `paceline race` command that would prove the gain."""


def _add_optional(first: float | None, second: float | None) -> float | None:
    """The sum of the values that are known, or None if neither is."""
    if first is None:
        return second
    return first + (second or 0)
