"""Divide each phase's measured time among the stacks that were sampled in it."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import msgspec

from paceline.profiler.sampling.stacks import Sample, Stack
from paceline.timing.account import Lane
from paceline.timing.data.evidence import Cost, Phase, SourceLocation

_MAX_STACKS = 4000
_WHOLE_STACKS_PER_PHASE = 80
_COSTS_PER_PHASE = 250

_Places = tuple[SourceLocation, ...]
Correction = Callable[[dict[Stack, float]], dict[Stack, float]]
"""It takes and returns the seconds on a CPU of each stack that was sampled in a step."""


class SampledTime:
    """The sampled seconds on a CPU and off it, for each phase and stack."""

    def __init__(self) -> None:
        self.seconds: dict[tuple[Phase, Stack], tuple[float, float]] = {}

    def add_sample(self, phase: Phase, sample: Sample) -> None:
        self._accumulate(phase, sample.stack, sample.on_cpu_s, sample.off_cpu_s)
        if len(self.seconds) > _MAX_STACKS:
            self._shorten_rarest(_MAX_STACKS // 4, _innermost_users_line)
            self._shorten_rarest(_MAX_STACKS // 2, lambda _: ())

    def _accumulate(self, phase: Phase, stack: Stack, on_cpu_s: float, off_cpu_s: float) -> None:
        on_before_s, off_before_s = self.seconds.get((phase, stack), (0.0, 0.0))
        self.seconds[phase, stack] = (on_before_s + on_cpu_s, off_before_s + off_cpu_s)

    def _shorten_rarest(self, n_kept: int, places_of: Callable[[_Places], _Places]) -> None:
        """Bound the table's size: all but the costliest stacks keep only some of their lines."""
        rarest_first = sorted(self.seconds, key=lambda key: sum(self.seconds[key]))
        for phase, stack in rarest_first[:-n_kept]:
            on_cpu_s, off_cpu_s = self.seconds.pop((phase, stack))
            places = places_of(stack.places)
            shorter = stack._replace(places=places, call=stack.call if places else "")
            self._accumulate(phase, shorter, on_cpu_s, off_cpu_s)

    def copy(self) -> "SampledTime":
        copied = SampledTime()
        copied.seconds = self.seconds.copy()
        return copied

    def relabel(self, old: Phase, new_phase_of: Callable[[Stack], Phase]) -> "SampledTime":
        """Return a copy in which each stack of phase `old` has moved to `new_phase_of(stack)`."""
        relabelled = SampledTime()
        for (phase, stack), (on_cpu_s, off_cpu_s) in self.seconds.items():
            new_phase = new_phase_of(stack) if phase == old else phase
            relabelled._accumulate(new_phase, stack, on_cpu_s, off_cpu_s)
        return relabelled

    def scaled(self, phase: Phase, lane: Lane, correct: Correction = dict) -> dict[Stack, Cost]:
        """Return the cost of each of a phase's stacks. They add up to the phase's total.

        A thread that is queued for a core could have been stopped anywhere, though it is mostly
        seen where it releases the GIL. So that time is divided as the time on a CPU is.
        """
        rows = {stack: seconds for (own, stack), seconds in self.seconds.items() if own == phase}
        sampled_on_s = sum(on_cpu_s for on_cpu_s, _ in rows.values())
        sampled_off_s = sum(off_cpu_s for _, off_cpu_s in rows.values())
        total_s = lane.seconds(phase)
        queued_s, blocked_s = self._off_cpu_s(phase, lane) if sampled_on_s else (0.0, total_s)
        if sampled_off_s <= 0:
            blocked_s = 0.0
        running_s = max(0.0, total_s - queued_s - blocked_s)
        on_scale = running_s / (sampled_on_s or 1)
        on_cpu_s = correct({stack: on_s * on_scale for stack, (on_s, _) in rows.items()})
        costs = {}
        for stack, own_running_s in on_cpu_s.items():
            own_queued_s = queued_s * own_running_s / (running_s or 1)
            own_blocked_s = blocked_s * rows.get(stack, (0, 0))[1] / (sampled_off_s or 1)
            off_cpu_s = own_queued_s + own_blocked_s
            seconds = own_running_s + off_cpu_s
            if seconds > 0:
                details = (stack.cause, stack.wrapper, stack.call, max(0.0, own_queued_s))
                costs[stack] = Cost(phase, stack.places, seconds, max(0.0, off_cpu_s), *details)
        return costs

    def _off_cpu_s(self, phase: Phase, lane: Lane) -> tuple[float, float]:
        """Estimate how long a phase was queued for a core, and how long it was blocked otherwise.

        Its time off the CPU is its total less its samples on a CPU. If the estimates of all phases
        exceed what the lane measured, they are scaled down to that. Set-up is exempt, since that
        measurement leaves it out.
        """
        on_cpu_s: dict[Phase, float] = defaultdict(float)
        for (name, _), (seconds, _) in self.seconds.items():
            on_cpu_s[name] += seconds
        names = [name for name in lane.phases if name != "setup"]
        off_cpu_s = {name: max(0.0, lane.seconds(name) - on_cpu_s[name]) for name in lane.phases}
        usage = lane.usage
        if phase not in names or usage is None:
            return 0.0, off_cpu_s.get(phase, 0.0)
        phase_off_s = off_cpu_s[phase] * _fitting(
            usage.off_cpu_s, (off_cpu_s[name] for name in names)
        )
        # Waiting for a thread of the pool that is queued counts as being queued.
        lane_queued_s = min(usage.off_cpu_s, (usage.ready_s or 0.0) + usage.pool_ready_s)
        if phase == "wait" or not lane_queued_s:
            return 0.0, phase_off_s
        queued_per_cpu_s = lane_queued_s / (sum(on_cpu_s[name] for name in names) or 1)
        blocked_s = {
            name: max(0.0, off_cpu_s[name] - queued_per_cpu_s * on_cpu_s[name]) for name in names
        }
        scale = _fitting(usage.off_cpu_s - lane_queued_s, blocked_s.values())
        phase_blocked_s = min(phase_off_s, blocked_s[phase] * scale)
        return phase_off_s - phase_blocked_s, phase_blocked_s

    def costs(self, lane: Lane, correct_steps: Correction) -> list[Cost]:
        costs: list[Cost] = []
        for phase in lane.phases:
            correct = correct_steps if phase == "env_step" else dict
            costs += self.scaled(phase, lane, correct).values()
        return merge_costs(costs)


def _fitting(limit: float, parts: Iterable[float]) -> float:
    """The factor, at most 1, by which `parts` must shrink to add up to no more than `limit`."""
    total = sum(parts)
    return limit / total if total > limit else 1.0


def merge_costs(costs: list[Cost]) -> list[Cost]:
    """Add up the costs that share a stack, and shorten the rare stacks to bound their number."""
    merged: list[Cost] = []
    for phase in dict.fromkeys(cost.phase for cost in costs):
        ranked = _added_up(cost for cost in costs if cost.phase == phase)
        for cost in ranked[_WHOLE_STACKS_PER_PHASE:]:
            cost.stack = _innermost_users_line(cost.stack)
        ranked = _added_up(ranked)
        for cost in ranked[_COSTS_PER_PHASE:]:
            cost.stack, cost.call = (), ""
        merged += _added_up(ranked)
    return merged


def _added_up(costs: Iterable[Cost]) -> list[Cost]:
    """Return new costs, one for each stack of a phase, costliest first."""
    sums: dict[object, Cost] = {}
    for cost in costs:
        key = (cost.stack, cost.cause, cost.wrapper, cost.call)
        if key not in sums:
            sums[key] = msgspec.structs.replace(cost)
            continue
        sums[key].seconds += cost.seconds
        sums[key].off_cpu_s += cost.off_cpu_s
        sums[key].queued_s += cost.queued_s
    return sorted(sums.values(), key=lambda cost: -cost.seconds)


def _innermost_users_line(places: _Places) -> _Places:
    return tuple(place for place in places if place.is_users)[:1]
