"""Turn one thread's raw readings and samples into a lane of fixed size."""

from typing import Any, cast

from paceline.profiler.costs import Weights
from paceline.profiler.gaps import GapSorter, LongGap, Sample
from paceline.profiler.stacks import Stack
from paceline.profiler.track import GAP, VECTOR, Track
from paceline.timing.account import Lane
from paceline.timing.evidence import Phase, Usage
from paceline.timing.stats import Series

_MAX_HELD = 2000
_CONTENDED, _SAVING_S = 0.1, 0.015


class Ledger:
    def __init__(self, name: str, track: Track) -> None:
        self.name, self.track = name, track
        self.usage: Usage | None = None
        self.updates = Series()
        """The time of each optimiser step, or where there are none to see, of each update."""
        self._lane, self._weights = Lane(name), Weights()
        self._sorter = GapSorter(self._phase_of)
        self._next_gap = 1
        self._held: list[Sample] = []
        """Of the gap that is still open."""
        self._resets: set[int] = set()
        self._sees_optimizer = self._has_saved = False

    @property
    def steps(self) -> int:
        return self.track.calls + self.track.extra_steps

    def add_usage(self, usage: Usage) -> None:
        self.usage = usage.plus(self.usage)
        self._sorter.is_contended = (usage.ready_s or 0) > _CONTENDED * usage.wall_s

    def settle(self) -> None:
        """Drain the track, which its thread may be adding to."""
        track, lane = self.track, self._lane
        gaps, first = _drain(track.gaps), self._next_gap
        self._next_gap += len(gaps)
        if track.update_ends and not self._sorter.sees_updates:
            self._stop_guessing()
        self._resets.update(_drain(track.reset_gaps))
        in_gaps = self._place(_drain(track.samples))
        for number in list(track.update_ends):
            if number < self._next_gap - (self._next_gap == 1):
                del track.update_ends[number]
        durations: dict[Phase, list[float]] = {"env_step": _drain(track.step_times), "policy": gaps}
        for gap in self._sorter.sort(gaps, first, in_gaps, self._resets):
            assert gap.phase is not None
            if gap.phase == "policy":
                lane.phase("policy").total_s += gap.seconds
            else:
                durations.setdefault(gap.phase, []).append(gap.seconds)
            is_first_save = not self._has_saved and _is_saving(gap)
            self._has_saved |= is_first_save
            for sample in gap.samples:
                self._weights.add(gap.phase, _no_logging(sample) if is_first_save else sample)
        for samples in in_gaps.values():
            for sample in samples:
                self._weights.add("policy", sample)
        self._resets = {number for number in self._resets if number >= self._next_gap}
        for phase, seconds in _drain(track.durations):
            if phase == "setup" and track.calls:  # It has waited only for its workers to start.
                lane.relabel("wait", "setup")
                durations["setup"] = durations.pop("wait", [])
                self._weights = self._weights.copy(lambda own, _: "setup" if own == "wait" else own)
            durations.setdefault(phase, []).append(max(0.0, seconds))
        for phase, own in durations.items():
            if own:
                lane.phase(phase).extend(own)
        steps = _drain(track.optimizer_times)
        self._sees_optimizer |= bool(steps)
        self.updates.extend(steps if self._sees_optimizer else durations.get("update", []))
        track.is_plain = False  # So that the next step notes its callers.

    def _stop_guessing(self) -> None:
        """Hooks see this thread's updates, so the long gaps before the first were none."""
        self._sorter.sees_updates, self.updates = True, Series()
        if guessed := self._lane.phases.pop("update", None):
            self._lane.phase("policy").total_s += guessed.total_s
            self._weights = self._weights.copy(lambda own, _: "policy" if own == "update" else own)

    def _place(self, samples: list[Sample]) -> dict[int, list[Sample]]:
        """Count those whose phase is known. Returns those in closed gaps, by gap."""
        in_gaps: dict[int, list[Sample]] = {}
        track, waiting, self._held = self.track, self._held, []
        for sample in (*waiting, *samples):
            if sample.state is not GAP:
                self._weights.add(_phase_in(sample.state), sample)
            elif track.started_at is None or sample.time <= track.started_at:
                self._weights.add("setup", sample)
            elif sample.time <= track.update_ends.get(sample.gap, 0):
                self._weights.add("update", sample)
            elif 0 < sample.gap < self._next_gap:
                in_gaps.setdefault(sample.gap, []).append(sample)
            else:
                self._held.append(sample)
        for sample in self._held[:-_MAX_HELD]:
            self._weights.add("other", sample)
        del self._held[:-_MAX_HELD]
        return in_gaps

    def _phase_of(self, stack: Stack) -> Phase:
        """Of a stack that was sampled between two steps, outside any known update."""
        if stack.cause == "logging":
            return "other"
        is_update = stack.update_code and stack.update_code not in self.track.loop
        return "update" if is_update and not self._sorter.sees_updates else "policy"

    def lane(self, now: float, *, with_costs: bool = True) -> Lane:
        """All that was settled, with the time since then, so that the phases add up to `now`."""
        track, lane = self.track, Lane(self.name, usage=self.usage)
        lane.merge(self._lane)
        lane.merge(track.spans)
        if track.updating_s:
            lane.phase("update").add(track.updating_s)
        undecided = self._sorter.undecided()
        if undecided:
            lane.phase("policy").total_s += sum(gap.seconds for gap in undecided)
        is_setting_up = track.started_at is None and track.state is GAP
        present = "setup" if is_setting_up else _phase_in(track.state)
        if (rest_s := now - track.born_at - lane.wall_s) > 0:
            if track.state is GAP:
                lane.phase(present).add(rest_s)
            else:  # It is counted when it ends.
                lane.phase(present).total_s += rest_s
        if with_costs:
            weights = self._weights.copy(lambda phase, _: phase)
            for sample in (each for gap in undecided for each in gap.samples):
                weights.add("policy", sample)
            for sample in self._held:
                weights.add("other", _no_logging(sample))
            lane.costs = self._split_policy(lane, weights).costs(lane)
        return lane

    def _split_policy(self, lane: Lane, weights: Weights) -> Weights:
        """Give away the share of ordinary gaps that sampling found to be something else."""
        for stack, on_s, off_s in list(weights.shares("policy", lane)):
            if (phase := self._phase_of(stack)) != "policy":
                policy = lane.phase("policy")
                lane.phase(phase).total_s += on_s + off_s
                policy.total_s = max(0.0, policy.total_s - on_s - off_s)
        return weights.copy(lambda own, stack: self._phase_of(stack) if own == "policy" else own)


def _is_saving(gap: LongGap) -> bool:
    is_long = gap.phase == "other" and gap.seconds > _SAVING_S
    return is_long and any(each.stack.cause == "logging" for each in gap.samples)


def _no_logging(sample: Sample) -> Sample:
    """Saving once, at the end or before an evaluation, is no logging."""
    return sample._replace(stack=sample.stack._replace(cause=""))


def _phase_in(state: str) -> Phase:
    return cast(Phase, {GAP: "other", VECTOR: "env_step"}.get(state, state))


def _drain(items: list[Any]) -> list[Any]:
    taken = items[:]
    del items[: len(taken)]
    return taken
