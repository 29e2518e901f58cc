"""Turn one thread's raw readings into its lane, whose size does not grow with the run."""

import functools
from typing import TypeVar, cast

from paceline.profiler.attribution import late_samples
from paceline.profiler.attribution.costs import SampledTime, merge_costs
from paceline.profiler.attribution.gaps import GapClassifier, LongGap
from paceline.profiler.hooking.readings import (
    EVALUATION,
    EVALUATION_STEP,
    GAP,
    VECTOR_STEP,
    Listener,
    ThreadReadings,
)
from paceline.profiler.sampling.stacks import Sample, Stack
from paceline.profiler.sampling.tracer import StepTracer
from paceline.timing.account import Lane
from paceline.timing.data.evidence import Phase, Usage
from paceline.timing.data.stats import Series

_Item = TypeVar("_Item")
_Durations = dict[Phase, list[float]]

_MAX_OPEN_GAP_SAMPLES = 2000
_CONTENDED_SHARE = 0.1
"""A thread is contended if it waits for a core for more than this share of its time."""
_MIN_SAVE_S = 0.015


class LaneBuilder:
    """Folds a thread's readings into running totals, from which it builds a lane on demand."""

    def __init__(self, name: str, listener: Listener) -> None:
        self.name = name
        self.tracer = StepTracer(lambda: self.readings.state)
        self.readings: ThreadReadings = ThreadReadings(listener, self.tracer)
        self.usage: Usage | None = None
        self.minibatches = Series()
        """The time of each optimiser step, or of each update if no optimiser step has been seen."""
        self._totals = Lane(name)
        self._sampled = SampledTime()
        self._early_evaluation = Lane(name)
        """The time of evaluations that came before any other step."""
        self._classifier = GapClassifier(self._phase_of_stack)
        self._next_gap_number = 1
        self._open_gap_samples: list[Sample] = []
        """Samples whose phase is unknown until the gap in which they were taken has ended."""
        self._gaps_with_reset: set[int] = set()
        self._has_seen_optimizer = False
        self._has_seen_save = False

    @property
    def steps(self) -> int:
        return self.readings.training_and_evaluation_steps()[0]

    @property
    def evaluation_steps(self) -> int:
        return self.readings.training_and_evaluation_steps()[1]

    def add_usage(self, usage: Usage) -> None:
        self.usage = usage.plus(self.usage)
        self._classifier.is_contended = (usage.ready_s or 0) > _CONTENDED_SHARE * usage.wall_s

    def take_readings(self) -> None:
        """Move the new readings into the totals. The thread may be adding more meanwhile."""
        readings = self.readings
        gaps = _take_all(readings.gaps)
        first_gap_number = self._next_gap_number
        self._next_gap_number += len(gaps)
        if readings.update_ends and not self._classifier.hooks_see_updates:
            self._stop_guessing_updates()
        self._gaps_with_reset.update(_take_all(readings.gaps_with_reset))
        samples_by_gap = self._assign_samples(_take_all(readings.samples))
        self._forget_updates_in_ended_gaps()

        durations: _Durations = {"env_step": _take_all(readings.step_times), "policy": gaps}
        for gap in self._classifier.extract_long_gaps(
            gaps, first_gap_number, samples_by_gap, self._gaps_with_reset
        ):
            self._add_long_gap(gap, durations)
        for samples in samples_by_gap.values():  # Only those of ordinary gaps are left.
            for sample in samples:
                self._sampled.add_sample("policy", sample)
        self._gaps_with_reset = {n for n in self._gaps_with_reset if n >= self._next_gap_number}

        for phase, seconds in _take_all(readings.durations):
            if phase == "setup" and readings.step_calls:
                self._count_waits_as_setup(durations)
            durations.setdefault(phase, []).append(max(0.0, seconds))
        for phase, times in durations.items():
            if times:
                self._totals.phase(phase).extend(times)
        self._take_minibatches(durations.get("update", []))
        readings.can_end_gap_quickly = False  # This makes the next step note its callers.

    def _stop_guessing_updates(self) -> None:
        """Hooks see this thread's updates, so the long gaps that looked like updates were not."""
        self._classifier.hooks_see_updates = True
        self.minibatches = Series()
        guessed = self._totals.phases.pop("update", None)
        if guessed is not None:
            self._totals.phase("policy").total_s += guessed.total_s
            self._sampled = self._sampled.relabel("update", lambda _: "policy")

    def _assign_samples(self, new_samples: list[Sample]) -> dict[int, list[Sample]]:
        """Count the samples whose phase is known, and return those of ended gaps, by gap number."""
        readings = self.readings
        samples_by_gap: dict[int, list[Sample]] = {}
        samples = [*self._open_gap_samples, *new_samples]
        self._open_gap_samples = []
        for sample in samples:
            if sample.state is not GAP:
                self._sampled.add_sample(_phase_of_state(sample.state), sample)
            elif readings.setup_ended_at is None or sample.time <= readings.setup_ended_at:
                self._sampled.add_sample("setup", sample)
            elif sample.time <= readings.update_ends.get(sample.gap_number, 0):
                self._sampled.add_sample("update", sample)
            elif 0 < sample.gap_number < self._next_gap_number:
                samples_by_gap.setdefault(sample.gap_number, []).append(sample)
            else:
                self._open_gap_samples.append(sample)
        for sample in self._open_gap_samples[:-_MAX_OPEN_GAP_SAMPLES]:
            self._sampled.add_sample("other", sample)
        del self._open_gap_samples[:-_MAX_OPEN_GAP_SAMPLES]
        return samples_by_gap

    def _forget_updates_in_ended_gaps(self) -> None:
        if self._next_gap_number == 1:  # Gap 0, which comes before any step, may still be open.
            return
        for number in list(self.readings.update_ends):
            if number < self._next_gap_number:
                del self.readings.update_ends[number]

    def _add_long_gap(self, gap: LongGap, durations: _Durations) -> None:
        assert gap.phase is not None
        if gap.phase == "policy":  # The ordinary part of the gap has its place in the count.
            self._totals.phase("policy").total_s += gap.excess_s
        else:
            durations.setdefault(gap.phase, []).append(gap.excess_s)
        samples = gap.samples
        if not self._has_seen_save and _is_save(gap):
            self._has_seen_save = True
            samples = [_without_cause(sample) for sample in samples]
        for sample in samples:
            self._sampled.add_sample(gap.phase, sample)

    def _count_waits_as_setup(self, durations: _Durations) -> None:
        """Before its first step, a thread has waited only for such things as its workers' start."""
        self._totals.relabel("wait", "setup")
        durations["setup"] = durations.pop("wait", [])
        self._sampled = self._sampled.relabel("wait", lambda _: "setup")

    def _take_minibatches(self, update_times: list[float]) -> None:
        optimizer_times = _take_all(self.readings.optimizer_times)
        if optimizer_times:
            self._has_seen_optimizer = True
        self.minibatches.extend(optimizer_times if self._has_seen_optimizer else update_times)

    def _phase_of_stack(self, stack: Stack) -> Phase:
        """Guess the phase of a stack that was sampled in a gap, outside any known update."""
        if stack.cause == "logging":
            return "other"
        if self._classifier.hooks_see_updates or not stack.update_code_id:
            return "policy"
        # A function that also takes the steps is the main loop, even if it is called `train`.
        return "policy" if stack.update_code_id in self.readings.loop_code_ids else "update"

    def build(self, now: float, *, with_costs: bool = True) -> Lane:
        """Return the totals as a lane, with the time not yet in them, so that it lasts to `now`."""
        readings = self.readings
        lane = Lane(self.name, usage=self.usage)
        lane.merge(self._totals)
        lane.merge(readings.spans)
        early_evaluation = Lane(self.name)
        early_evaluation.merge(self._early_evaluation)
        if self.evaluation_steps:  # The thread has gone on to train.
            for phase in set(early_evaluation.phases) - {"setup", "other"}:
                early_evaluation.relabel(phase, "other")
        if readings.observing_s:
            lane.phase("env_step").total_s += readings.observing_s
        if readings.open_update_s:
            lane.phase("update").add(readings.open_update_s)
        undecided = self._classifier.undecided()
        if undecided:
            lane.phase("policy").total_s += sum(gap.excess_s for gap in undecided)
        self._add_remaining_time(lane, now - early_evaluation.wall_s)
        if with_costs:
            sampled = self._sampled.copy()
            for gap in undecided:
                for sample in gap.samples:
                    sampled.add_sample("policy", sample)
            for sample in self._open_gap_samples:
                sampled.add_sample("other", _without_cause(sample))
            calls = readings.step_calls
            correct = functools.partial(late_samples.corrected, tracer=self.tracer, calls=calls)
            lane.costs = self._move_time_out_of_policy(lane, sampled).costs(lane, correct)
            lane.traced_lines = late_samples.traced_lines(self.tracer, calls)
        lane.merge(early_evaluation)
        return lane

    def set_early_evaluation_aside(self) -> None:
        """Keep all the time so far apart, until it is known whether the thread goes on to train."""
        self.take_readings()
        lane = Lane(self.name, usage=self.usage)
        lane.merge(self._totals)
        lane.costs = self._sampled.costs(lane, dict)
        lane.usage = None
        self._early_evaluation.merge(lane)
        self._early_evaluation.costs = merge_costs(self._early_evaluation.costs)
        self._totals = Lane(self.name)
        self._sampled = SampledTime()

    def _add_remaining_time(self, lane: Lane, now: float) -> None:
        """Give the time that the lane lacks to the phase that the thread is in."""
        readings = self.readings
        state = readings.state
        remaining_s = now - readings.created_at - lane.wall_s
        if remaining_s <= 0:
            return
        if state is GAP:
            lane.phase("setup" if readings.setup_ended_at is None else "other").add(remaining_s)
        else:  # A call is in progress, which adds to the count only when it ends.
            lane.phase(_phase_of_state(state)).total_s += remaining_s

    def _move_time_out_of_policy(self, lane: Lane, sampled: SampledTime) -> SampledTime:
        """Move the share of ordinary gaps that samples found to be logging or an update.

        This changes the totals of `lane`, and returns the sampled time with the same change.
        """
        for stack, cost in sampled.scaled("policy", lane).items():
            phase = self._phase_of_stack(stack)
            if phase != "policy":
                policy = lane.phase("policy")
                lane.phase(phase).total_s += cost.seconds
                policy.total_s = max(0.0, policy.total_s - cost.seconds)
        return sampled.relabel("policy", self._phase_of_stack)


def _is_save(gap: LongGap) -> bool:
    """Whether a long gap looks like the saving of a model or of results."""
    is_long_enough = gap.phase == "other" and gap.excess_s > _MIN_SAVE_S
    return is_long_enough and any(sample.stack.cause == "logging" for sample in gap.samples)


def _without_cause(sample: Sample) -> Sample:
    """Keep a single save, at the end or before an evaluation, from being reported as logging."""
    return sample._replace(stack=sample.stack._replace(cause=""))


def _phase_of_state(state: str) -> Phase:
    """Return the phase of a thread that is inside a hooked call."""
    if state in (EVALUATION, EVALUATION_STEP):
        return "other"
    return "env_step" if state == VECTOR_STEP else cast(Phase, state)


def _take_all(items: list[_Item]) -> list[_Item]:
    """Empty a list and return its items, without losing any that another thread appends."""
    taken = items[:]
    del items[: len(taken)]
    return taken
