"""What the off-policy trainers share: the learner, and the loop over logging intervals."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from paceline.collection.seeding import Purpose, make_key
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.kernels.jit import load_kernels
from paceline.kernels.off_policy import exploring, replay
from paceline.kernels.scan import scan
from paceline.settings.off_policy import OffPolicySettings
from paceline.timing.recording.laps import add_durations
from paceline.training.algorithm import Iteration, TrainerContext
from paceline.training.off_policy.learner import Learner
from paceline.training.state import TrainingState

STEPS_PER_INTERVAL = 2000


class OffPolicyLoop(ABC):
    """A `Trainer`. A subclass says how an interval's transitions are collected."""

    def __init__(
        self,
        learner_type: type[Learner[Any]],
        networks_with_targets: tuple[str, ...],
        state: TrainingState,
        settings: OffPolicySettings,
        context: TrainerContext,
    ) -> None:
        assert context.replay is not None
        kernels = [learner_type.kernel, exploring.act, replay.add, scan]
        load_kernels(kernels, context.notify)
        self._settings = settings
        self._context = context
        self._buffer = context.replay
        key = make_key(context.seed, Purpose.MINIBATCHES)
        self._learner = learner_type(
            state, settings, self._buffer, networks_with_targets, context.compute.threads, key
        )
        self._on_progress: ProgressCallback
        self._has_episodes = False
        """Whether the environments are in episodes that the next rollout can go on with."""
        # Updates wait for `learning_starts` transitions, also if a trained policy has no buffer.
        first_full = self._buffer.first + min(settings.learning_starts, settings.buffer_size - 1)
        self._last_step_without_updates = max(settings.learning_starts, first_full)

    def restart_episodes(self) -> None:
        self._has_episodes = False

    @abstractmethod
    def prepare(self, state: TrainingState) -> None: ...

    @abstractmethod
    def _run_interval(self, state: TrainingState, total_steps: int, is_first: bool) -> Iteration:
        """Collect and learn for one logging interval."""

    def train(
        self, state: TrainingState, total_steps: int, on_progress: ProgressCallback
    ) -> Iterator[Iteration]:
        learning_rate = self._settings.learning_rate_curve()
        self._on_progress = on_progress
        self.prepare(state)
        if total_steps <= self._last_step_without_updates:
            self._context.notify(
                f"Training ends at step {total_steps:,}, before the first update, so the policy "
                "will not change. Train for more steps, or lower learning_starts."
            )
        is_first = True
        while state.steps < total_steps:
            self._learner.set_learning_rate(learning_rate(1 - state.steps / total_steps))
            try:
                iteration = self._run_interval(state, total_steps, is_first)
            finally:
                self._learner.threads.rest()
            yield iteration
            assert isinstance(iteration.state, TrainingState)
            state = iteration.state
            is_first = False

    def _say_if_updates_wait(self, state: TrainingState) -> None:
        if self._last_step_without_updates > max(self._settings.learning_starts, state.steps):
            self._context.notify(
                f"Updates wait until step {self._last_step_without_updates:,}, while the replay "
                "buffer fills again."
            )

    def _end_interval(self, state: TrainingState) -> TrainingState:
        """Return `state` with a copy of what the learner holds, and record the updates' times."""
        learner, recorder = self._learner, self._context.recorder
        state = replace(
            state,
            policy=replace(state.policy, weights=learner.weights()),
            trainer_state=learner.trainer_state(),
            iteration=state.iteration + 1,
        )
        recorder.charge("update")
        calls = learner.threads.calls
        if calls:
            seconds, counts = np.array(calls).T
            durations = np.repeat(seconds / counts, counts.astype(np.int64))
            add_durations(recorder.lane.span("minibatch"), durations)
            recorder.account.minibatches.extend(durations.tolist())
            calls.clear()
        return state
