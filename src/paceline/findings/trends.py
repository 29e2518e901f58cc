"""Rules about how a run changes as it goes on. They compare equal windows of the run."""

import bisect
from collections.abc import Sequence
from itertools import pairwise

from paceline.findings.view import AccountView, in_phase
from paceline.timing.account import PHASES, Moment
from paceline.timing.data.evidence import Finding, Phase, Process
from paceline.timing.display.sections import duration

_N_WINDOWS = 4
_PHASES_AFTER_SETUP: list[Phase] = [phase for phase in PHASES if phase != "setup"]

_WARM_UP_SHARE = 0.1
"""This share of the steps, at the start of the run, belongs to no window."""
_MIN_TIMELINE_POINTS = 8
_MIN_PHASE_COUNT = 30
_MIN_RISE_PER_WINDOW = 1.05
_MIN_TOTAL_RISE = 1.6
_MIN_REFERENCE_RATIO = 0.1
"""The other phases show the machine's speed only if they cost this much, relative to the phase."""

_MIN_MEMORY_RUN_S = 1.5
_MIN_GROWTH_BYTES = 30_000_000
_STEADY_RATIO = 0.3
"""Memory grows steadily if the least growth in a window is above this share of the greatest."""


def slowing_down(view: AccountView) -> Finding | None:
    """A phase's cost per step rises in every window.

    It also has to rise more than that of the other phases, because a busy machine slows them all.
    """
    timeline = view.account.timeline
    if len(timeline) < _MIN_TIMELINE_POINTS or timeline[-1].steps <= timeline[0].steps:
        return None
    costs = {phase: _cost_per_step(timeline, phase) for phase in _PHASES_AFTER_SETUP}
    phase = max(costs, key=lambda name: costs[name][-1] - costs[name][0])
    phase_costs = costs[phase]
    totals = [sum(window) for window in zip(*costs.values(), strict=True)]
    other_costs = [total - cost for total, cost in zip(totals, phase_costs, strict=True)]
    phase_count = sum(lane.count(phase) for lane in view.account.lanes)
    if phase_count < _MIN_PHASE_COUNT or not _slows_by_itself(phase_costs, other_costs):
        return None

    if _is_only_more_frequent(view, phase, phase_costs):
        return None

    # The cost at step 0 is extrapolated from the middles of the first two windows.
    windows_to_start = 0.5 + _N_WINDOWS * _WARM_UP_SHARE / (1 - _WARM_UP_SHARE)
    initial_cost = max(0, phase_costs[0] - (phase_costs[1] - phase_costs[0]) * windows_to_start)
    waits_for_workers = phase == "wait" and bool(view.workers)
    subject = "waiting for the workers" if waits_for_workers else f"the phase {phase}"
    return Finding(
        id="slowing-down",
        measured=f"Over the run, {subject} went from {duration(phase_costs[0])} to "
        f"{duration(phase_costs[-1])} a step.",
        cost_s=timeline[-1].phases_s.get(phase, 0) - initial_cost * timeline[-1].steps,
        where=view.where(in_phase("env_step" if waits_for_workers else phase)),
        fix="Look there for something that grows and is scanned, copied or saved whole each time, "
        "and bound it.",
        code="history = collections.deque(maxlen=1000)",
    )


def _is_only_more_frequent(view: AccountView, phase: Phase, costs: list[float]) -> bool:
    """Whether the rise is what learning brings, as episodes change in length.

    Shorter episodes mean more resets, and more of whatever follows each one. Longer episodes make
    each evaluation longer.
    """
    timeline = view.account.timeline
    if phase == "other" and "evaluation" in view.account.spans:
        return view.account.spans["evaluation"].total_s > view.main_lane.seconds("other") / 2
    if phase == "wait" and view.workers:
        resets_s = view.mean_over_simulators(lambda lane: lane.seconds("env_reset"))
        return resets_s > (costs[-1] - costs[0]) * view.steps / _N_WINDOWS
    if not timeline[0].counts:  # An older profile has none.
        return phase == "env_reset"
    if phase == "env_step" and view.main_lane.hidden_resets:
        phase = "env_reset"  # The steps include the resets' time.
    calls = _per_step(timeline, [moment.counts.get(phase, 0) for moment in timeline])
    return calls[-1] > calls[0] and costs[-1] * calls[0] < _MIN_TOTAL_RISE * costs[0] * calls[-1]


def _cost_per_step(timeline: list[Moment], phase: Phase) -> list[float]:
    return _per_step(timeline, [moment.phases_s.get(phase, 0) for moment in timeline])


def _per_step(timeline: list[Moment], totals: Sequence[float]) -> list[float]:
    """A total's rise per step in each window. The windows split the steps after the warm-up."""
    steps = [moment.steps for moment in timeline]
    first_step = max(steps[0], _WARM_UP_SHARE * steps[-1])
    width = (steps[-1] - first_step) / _N_WINDOWS
    return [rise / width for rise in _rise_per_window(steps, totals, first_step, width)]


def _slows_by_itself(phase_costs: list[float], other_costs: list[float]) -> bool:
    """Whether a phase's costs rise steadily, and by more than a slower machine would explain."""
    # A machine that gets faster can hide a rise, which then still shows relative to other phases.
    relative_costs = [
        cost / other
        for cost, other in zip(phase_costs, other_costs, strict=True)
        if other > _MIN_REFERENCE_RATIO * cost > 0
    ]
    if not (_rises_in_every_window(phase_costs) or _rises_in_every_window(relative_costs)):
        return False
    machine_slowdown = 1.0
    if other_costs[0] > _MIN_REFERENCE_RATIO * phase_costs[0]:
        machine_slowdown = max(1, other_costs[-1] / other_costs[0])
    return phase_costs[-1] >= _MIN_TOTAL_RISE * machine_slowdown * phase_costs[0]


def _rises_in_every_window(costs: list[float]) -> bool:
    if len(costs) != _N_WINDOWS:
        return False
    return all(0 < _MIN_RISE_PER_WINDOW * earlier < later for earlier, later in pairwise(costs))


def memory_growth(view: AccountView) -> Finding | None:
    """A process's resident memory rises steadily until the end of the run."""
    process = max(view.account.processes, key=_leak_rate, default=view.main_process)
    bytes_per_s = _leak_rate(process)
    if not bytes_per_s:
        return None
    first, last = process.memory[0], process.memory[-1]
    return Finding(
        id="memory-growth",
        measured=f"The memory of {process.name} rose from {first.resident / 1e6:,.0f} to "
        f"{last.resident / 1e6:,.0f} MB, and was still rising by {bytes_per_s * 60 / 1e6:,.0f} MB "
        "a minute.",
        cost_s=None,
        fix="Bound what is kept for each step, and detach tensors before keeping them. This finds "
        "the lines that allocate it:",
        code="tracemalloc.start()  # Before the loop. After it:\n"
        'print(*tracemalloc.take_snapshot().statistics("lineno")[:5], sep="\\n")',
    )


def _leak_rate(process: Process) -> float:
    """The growth of resident memory in the last window, in bytes per second.

    It is 0 if the memory levels off, or if the process is only filling a buffer.
    """
    memory = process.memory
    times = [point.wall_s for point in memory]
    if len(memory) <= _N_WINDOWS or times[-1] - times[0] < _MIN_MEMORY_RUN_S:
        return 0
    width = (times[-1] - times[0]) / _N_WINDOWS

    def growth_after_first_window(sizes: list[int]) -> list[float]:
        # The last reading may have been taken after the program freed its memory.
        sizes = [*sizes[:-1], max(sizes[-2:])]
        return _rise_per_window(times, sizes, times[0], width)[1:]

    resident = growth_after_first_window([point.resident for point in memory])
    reserved = growth_after_first_window([point.reserved for point in memory])
    is_steady = min(resident) > _STEADY_RATIO * max(resident) and sum(resident) > _MIN_GROWTH_BYTES
    # Filling a preallocated array raises the resident memory, but not the virtual size.
    is_allocating = sum(reserved) > sum(resident) / 2
    if is_steady and is_allocating and not process.is_filling_buffer:
        return resident[-1] / width
    return 0


def _rise_per_window(
    xs: Sequence[float], ys: Sequence[float], start: float, width: float
) -> list[float]:
    """How much y rises in each window of x. The first window begins at `start`."""
    edges = [_interpolate(xs, ys, start + n * width) for n in range(_N_WINDOWS + 1)]
    return [right - left for left, right in pairwise(edges)]


def _interpolate(xs: Sequence[float], ys: Sequence[float], x: float) -> float:
    """The value of y at x, by linear interpolation. `xs` must be sorted."""
    right = min(max(bisect.bisect_left(xs, x), 1), len(xs) - 1)
    left = right - 1
    fraction = (x - xs[left]) / (xs[right] - xs[left] or 1)
    return ys[left] + fraction * (ys[right] - ys[left])
