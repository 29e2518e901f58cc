"""Rules about how a run changes as it goes on."""

import bisect
from collections.abc import Sequence
from itertools import pairwise

from paceline.findings.view import View, in_phase
from paceline.timing.account import PHASES, Moment
from paceline.timing.evidence import Finding, Phase, Process
from paceline.timing.sections import duration

_WINDOWS, _WARM_UP, _LEAST_MOMENTS, _LEAST_EVENTS = 4, 0.1, 8, 30
_GROWTH, _RISE = 1.6, 1.05
_LEAST_GROWTH_BYTES, _LEAST_GROWTH_S = 30_000_000, 1.5
_WORKING: list[Phase] = [phase for phase in PHASES if phase != "setup"]


def slowing_down(view: View) -> Finding | None:
    """A phase that grows in every window, and faster than the rest, which a busy machine slows."""
    timeline = view.account.timeline
    if len(timeline) < _LEAST_MOMENTS or timeline[-1].steps <= timeline[0].steps:
        return None
    costs = {phase: _per_step(timeline, phase) for phase in _WORKING}
    phase = max(costs, key=lambda name: costs[name][-1] - costs[name][0])
    own = costs[phase]
    rest = [sum(window) - mine for *window, mine in zip(*costs.values(), own, strict=True)]
    drift = max(1, rest[-1] / rest[0]) if rest[0] > 0.1 * own[0] else 1
    events = sum(lane.count(phase) for lane in view.account.lanes)
    # A machine that changes its speed can hide a rise, which then shows against the rest.
    against_rest = [
        mine / other for mine, other in zip(own, rest, strict=True) if other > 0.1 * mine > 0
    ]
    if (
        not (_rises(own) or _rises(against_rest))
        or own[-1] < _GROWTH * drift * own[0]
        or events < _LEAST_EVENTS
    ):
        return None
    # Back from the first window's middle to the start of the run.
    at_start = max(0, own[0] - (own[1] - own[0]) * (0.5 + _WINDOWS * _WARM_UP / (1 - _WARM_UP)))
    is_workers = phase == "wait" and bool(view.workers)
    subject = "waiting for the workers" if is_workers else f"the phase {phase}"
    return Finding(
        id="slowing-down",
        measured=f"Over the run, {subject} went from {duration(own[0])} to {duration(own[-1])} a "
        "step.",
        cost_s=timeline[-1].phases_s.get(phase, 0) - at_start * timeline[-1].steps,
        where=view.where(in_phase("env_step" if is_workers else phase)),
        fix="Look there for something that grows and is scanned, copied or saved whole each time, "
        "and bound it.",
        code="history = collections.deque(maxlen=1000)",
    )


def _rises(costs: list[float]) -> bool:
    return len(costs) == _WINDOWS and all(0 < _RISE * a < b for a, b in pairwise(costs))


def _per_step(timeline: list[Moment], phase: Phase) -> list[float]:
    """The phase's seconds a step in windows of equal steps, after the warm-up."""
    steps = [each.steps for each in timeline]
    seconds = [each.phases_s.get(phase, 0) for each in timeline]
    first = max(steps[0], _WARM_UP * steps[-1])
    width = (steps[-1] - first) / _WINDOWS
    edges = [_between(steps, seconds, first + n * width) for n in range(_WINDOWS + 1)]
    return [(end - start) / width for start, end in pairwise(edges)]


def _between(xs: Sequence[float], ys: Sequence[float], x: float) -> float:
    after = min(max(bisect.bisect_left(xs, x), 1), len(xs) - 1)
    part = (x - xs[after - 1]) / (xs[after] - xs[after - 1] or 1)
    return ys[after - 1] + part * (ys[after] - ys[after - 1])


def memory_growth(view: View) -> Finding | None:
    growths = [(_steady_growth(process), process) for process in view.account.processes]
    growth, process = max(growths, key=lambda pair: pair[0], default=(0, view.process))
    if not growth:
        return None
    first, last = process.memory[0], process.memory[-1]
    return Finding(
        id="memory-growth",
        measured=f"The memory of {process.name} rose from {first.resident / 1e6:,.0f} to "
        f"{last.resident / 1e6:,.0f} MB, and was still rising by {growth * 60 / 1e6:,.0f} MB a "
        "minute.",
        cost_s=None,
        fix="Bound what is kept for each step, and detach tensors before keeping them. This finds "
        "the lines that allocate it:",
        code="tracemalloc.start()  # Before the loop. After it:\n"
        'print(*tracemalloc.take_snapshot().statistics("lineno")[:5], sep="\\n")',
    )


def _steady_growth(process: Process) -> float:
    """Bytes a second at the end, or 0 if the memory levels off or only fills what was reserved."""
    memory = process.memory
    times = [each.wall_s for each in memory]
    if len(memory) <= _WINDOWS or times[-1] - times[0] < _LEAST_GROWTH_S:
        return 0
    width = (times[-1] - times[0]) / _WINDOWS

    def rises(sizes: list[int]) -> list[float]:
        # The very last reading may be from after the program freed it all.
        sizes = [*sizes[:-1], max(sizes[-2:])]
        edges = [_between(times, sizes, times[0] + n * width) for n in range(_WINDOWS + 1)]
        return [end - start for start, end in pairwise(edges)][1:]

    resident, reserved = rises([e.resident for e in memory]), rises([e.reserved for e in memory])
    is_steady = min(resident) > 0.3 * max(resident) and sum(resident) > _LEAST_GROWTH_BYTES
    is_new = sum(reserved) > sum(resident) / 2 and not process.is_filling_buffer
    return resident[-1] / width if is_steady and is_new else 0
