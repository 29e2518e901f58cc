"""The off-policy loop: step, store the transitions, and pause every few steps for updates.

A logging interval is one rollout. The collector pauses within it, so that a step costs only two or
three compiled calls, and everything else happens once an interval.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from paceline.base.errors import NonFiniteError
from paceline.collection.protocols import Exploration, Rollout, RolloutRequest
from paceline.collection.seeding import Purpose, make_key
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.kernels.jit import load_kernels
from paceline.kernels.off_policy import exploring, replay
from paceline.kernels.scan import scan
from paceline.networks.spec import Floats
from paceline.settings.off_policy import OffPolicySettings
from paceline.timing.recording.laps import add_durations
from paceline.training.algorithm import Iteration, TrainerContext
from paceline.training.bookkeeping import EpisodeCounter, divergence_error, metrics_row
from paceline.training.normalizing import RewardScaler, update_normalizer
from paceline.training.off_policy.learner import Learner
from paceline.training.off_policy.storing import TransitionWriter
from paceline.training.state import TrainingState

_STEPS_PER_INTERVAL = 2000


class OffPolicyTrainer:
    """A `Trainer`. Observations are normalised by the moments from the start of each interval."""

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
        self._has_episodes = False
        """Whether the environments are in episodes that the next rollout can go on with."""
        self._episode_counter: EpisodeCounter
        self._reward_scaler: RewardScaler
        self._writer: TransitionWriter
        self._on_progress: ProgressCallback
        self._rows_before = state.steps // settings.n_envs
        """The number of steps that each environment had taken before the current rollout."""
        self._rows_stored = 0
        """The number of the current rollout's rows that are in the buffer."""
        self._steps = state.steps
        """The run's step count after those rows, or -1 if they held a value that is not finite."""
        self._steps_at_last_update = 0
        self._steps_per_pause = settings.train_freq * settings.n_envs
        self._ratio = settings.updates_per_step if settings.is_update_count_a_ratio else None
        # Updates wait for `learning_starts` transitions, also if a trained policy has no buffer.
        first_full = self._buffer.first + min(settings.learning_starts, settings.buffer_size - 1)
        self._last_step_without_updates = max(settings.learning_starts, first_full)

    def restart_episodes(self) -> None:
        self._has_episodes = False

    def prepare(self, state: TrainingState) -> None:
        if self._has_episodes:
            return
        settings, context = self._settings, self._context
        context.notify(settings.describe_updates())
        if self._last_step_without_updates > max(settings.learning_starts, state.steps):
            context.notify(
                f"Updates wait until step {self._last_step_without_updates:,}, while the replay "
                "buffer fills again."
            )
        steps_of_each_env = state.steps // settings.n_envs
        context.collector.start(state.policy, context.seed, state.iteration, steps_of_each_env)
        self._episode_counter = EpisodeCounter(settings.n_envs)
        self._reward_scaler = RewardScaler(settings, settings.gamma)
        self._writer = TransitionWriter(self._buffer, state.policy.plan, settings.n_envs)
        self._has_episodes = True
        context.recorder.charge("setup")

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
            request = self._request(state, total_steps, is_first)
            try:
                iteration = self._run_interval(state, request, total_steps)
            finally:
                self._learner.threads.rest()
            yield iteration
            assert isinstance(iteration.state, TrainingState)
            state = iteration.state
            is_first = False

    def _request(self, state: TrainingState, total_steps: int, is_first: bool) -> RolloutRequest:
        settings = self._settings
        n_envs, train_freq = settings.n_envs, settings.train_freq
        rows_per_interval = math.ceil(_STEPS_PER_INTERVAL / n_envs)
        rows = rows_per_interval - self._rows_before % rows_per_interval
        last_step = total_steps
        is_normalized = settings.normalize_obs or settings.normalize_reward
        if is_normalized and state.steps < settings.learning_starts:
            last_step = min(last_step, settings.learning_starts)  # The first update needs moments.

        # The collector stops at `last_step`. Steps that only reset need rows, but do not count.
        steps = np.minimum(state.steps + n_envs * np.arange(rows), last_step - 1)
        rates = settings.random_action_rate(steps, total_steps)
        rates = np.where(steps < settings.learning_starts, 1, rates).astype(np.float32)
        first_pause = max(1, (self._last_step_without_updates - state.steps) // n_envs)
        first_pause += -(self._rows_before + first_pause) % train_freq
        return RolloutRequest(
            state.policy,
            self._context.seed,
            state.iteration,
            rows=rows,
            max_steps=min(rows * n_envs, last_step - state.steps),
            is_first=is_first,
            log_info=settings.log_info,
            exploration=Exploration(rates, *settings.noise_process()),
            pauses=range(first_pause, rows, train_freq),
            overlap=settings.overlap,
        )

    def _run_interval(
        self, state: TrainingState, request: RolloutRequest, total_steps: int
    ) -> Iteration:
        collector, recorder = self._context.collector, self._context.recorder
        learner = self._learner
        self._rows_stored = 0
        collector.request(request)
        rollout = collector.receive(recorder, self._on_progress, self._pause)

        transitions = rollout.transitions
        state, finished = self._episode_counter.count(transitions, state)
        _, state = self._reward_scaler.scale(transitions, state)
        state = update_normalizer(transitions, state)
        learner.normalize_as(state)
        recorder.charge("other")
        self._pause(rollout, len(transitions.rewards))
        self._rows_before += len(transitions.rewards)
        state = replace(
            state,
            policy=replace(state.policy, weights=learner.weights()),
            trainer_state=learner.trainer_state(),
            iteration=state.iteration + 1,
        )
        recorder.charge("update")
        self._record_minibatches()

        metrics = learner.take_metrics()
        if state.policy.plan.actions.heads:
            rate = self._settings.random_action_rate(state.steps, total_steps)
            metrics["exploration_rate"] = float(rate)
        return Iteration(state, metrics_row(state, metrics, transitions.sums), finished)

    def _pause(self, rollout: Rollout, row: int) -> Floats:
        """Store the rows up to `row`, do any updates that are due, and return the actor's weights.

        Learning stops at a value that is not finite. The collector reports that after the rollout.
        """
        learner = self._learner
        before = self._steps
        if before >= 0 and row > self._rows_stored:
            steps = self._steps = self._writer.add(rollout, self._rows_stored, row)
            self._rows_stored = row
            learner.note_steps(before, max(before, steps))
            is_due = (self._rows_before + row) % self._settings.train_freq == 0
            if is_due and steps > self._last_step_without_updates:
                count = self._updates_due(steps)
                try:
                    if count:
                        learner.update(count, self._show_progress)
                except NonFiniteError as error:
                    raise divergence_error(steps, error) from None
        return learner.actor_weights

    def _updates_due(self, steps: int) -> int:
        if self._ratio is None:
            return int(self._settings.gradient_steps)
        before = max(self._steps_at_last_update, steps - self._steps_per_pause)
        self._steps_at_last_update = steps
        return int(self._ratio * steps) - int(self._ratio * before)

    def _show_progress(self) -> None:
        self._on_progress(self._rows_stored * self._settings.n_envs)

    def _record_minibatches(self) -> None:
        calls = self._learner.threads.calls
        if calls:
            seconds, counts = np.array(calls).T
            durations = np.repeat(seconds / counts, counts.astype(np.int64))
            recorder = self._context.recorder
            add_durations(recorder.lane.span("minibatch"), durations)
            recorder.account.minibatches.extend(durations.tolist())
            calls.clear()
