"""Share each phase's measured time out among the stacks that were sampled in it."""

from collections.abc import Callable, Iterator

from paceline.profiler.gaps import Sample
from paceline.profiler.stacks import Stack
from paceline.timing.account import Lane
from paceline.timing.evidence import Cause, Cost, Phase

_MAX_STACKS, _KEPT_A_PHASE = 4000, 80


def pooled(costs: list[Cost]) -> list[Cost]:
    """One for each stack, and of a bounded number, however many lanes were merged."""
    weights = Weights()
    for each in costs:
        stack = Stack(each.stack, each.cause, each.wrapper, 0)
        on_s = each.seconds - each.off_cpu_s
        weights.add(each.phase, Sample(0, "", 0, stack, on_s, each.off_cpu_s))
    return [
        Cost(phase, stack.places, on_s + off_s, off_s, stack.cause, stack.wrapper)
        for (phase, stack), (on_s, off_s) in weights._table.items()
    ]


class Weights:
    """By phase and stack, the sampled seconds on a CPU and off it."""

    def __init__(self) -> None:
        self._table: dict[tuple[Phase, Stack], list[float]] = {}

    def add(self, phase: Phase, sample: Sample) -> None:
        self._add(phase, sample.stack, sample.on_cpu_s, sample.off_cpu_s)
        if len(self._table) > _MAX_STACKS:
            rarest = sorted(self._table, key=lambda key: sum(self._table[key]))
            for phase, stack in rarest[: _MAX_STACKS // 2]:
                self._add(phase, stack._replace(places=()), *self._table.pop((phase, stack)))

    def _add(self, phase: Phase, stack: Stack, on_cpu_s: float, off_cpu_s: float) -> None:
        weights = self._table.setdefault((phase, stack), [0.0, 0.0])
        weights[0] += on_cpu_s
        weights[1] += off_cpu_s

    def copy(self, phase_of: Callable[[Phase, Stack], Phase]) -> "Weights":
        moved = Weights()
        for (phase, stack), weights in self._table.items():
            moved._add(phase_of(phase, stack), stack, *weights)
        return moved

    def shares(self, phase: Phase, lane: Lane) -> Iterator[tuple[Stack, float, float]]:
        """Each stack's seconds on a CPU and off it, which add up to the phase's."""
        rows = {stack: each for (own, stack), each in self._table.items() if own == phase}
        total_s = lane.seconds(phase)
        on_sum, off_sum = (sum(each[side] for each in rows.values()) for side in (0, 1))
        off_s = self._off_cpu_s(phase, lane) if on_sum else total_s
        on_scale = (total_s - off_s * (off_sum > 0)) / (on_sum or 1)
        for stack, (on, off) in rows.items():
            yield stack, on * on_scale, off * off_s / (off_sum or 1)

    def _off_cpu_s(self, phase: Phase, lane: Lane) -> float:
        """What samples on a CPU leave of the phase, within the lane's measured time off it."""
        left = {name: stats.total_s for name, stats in lane.phases.items()}
        for (own, _), (on, _) in self._table.items():
            left[own] = left.get(own, 0) - on
        working = sum(max(0, seconds) for name, seconds in left.items() if name != "setup")
        is_bound = phase != "setup" and lane.usage is not None and working > lane.usage.off_cpu_s
        scale = lane.usage.off_cpu_s / working if is_bound and lane.usage else 1
        return max(0, left.get(phase, 0)) * scale

    def costs(self, lane: Lane) -> list[Cost]:
        costs: list[Cost] = []
        for phase in lane.phases:
            ranked = sorted(self.shares(phase, lane), key=lambda row: -row[1] - row[2])
            pooled: dict[tuple[Cause, str], Cost] = {}
            for rank, (stack, on_s, off_s) in enumerate(ranked):
                cost = Cost(phase, stack.places, 0, 0, stack.cause, stack.wrapper)
                if rank >= _KEPT_A_PHASE or not stack.places:
                    cost.stack = ()
                    cost = pooled.setdefault((stack.cause, stack.wrapper), cost)
                else:
                    costs.append(cost)
                cost.seconds += on_s + off_s
                cost.off_cpu_s += off_s
            costs += pooled.values()
        return [cost for cost in costs if cost.seconds]
