"""The off-policy loop: step, store the transitions, and pause every few steps for updates.

A logging interval is one rollout. The collector pauses within it, so that a step costs only two or
three compiled calls, and everything else happens once an interval.
"""

import math
from typing import Any

import numpy as np

from paceline.base.errors import NonFiniteError
from paceline.collection.protocols import Exploration, Rollout, RolloutRequest
from paceline.networks.spec import Floats
from paceline.settings.off_policy import OffPolicySettings
from paceline.training.algorithm import Iteration, TrainerContext
from paceline.training.bookkeeping import EpisodeCounter, divergence_error, metrics_row
from paceline.training.normalizing import RewardScaler, update_normalizer
from paceline.training.off_policy.learner import Learner
from paceline.training.off_policy.loop import STEPS_PER_INTERVAL, OffPolicyLoop
from paceline.training.off_policy.storing import TransitionWriter
from paceline.training.state import TrainingState


class OffPolicyTrainer(OffPolicyLoop):
    """A `Trainer`. Observations are normalised by the moments from the start of each interval."""

    def __init__(
        self,
        learner_type: type[Learner[Any]],
        networks_with_targets: tuple[str, ...],
        state: TrainingState,
        settings: OffPolicySettings,
        context: TrainerContext,
    ) -> None:
        super().__init__(learner_type, networks_with_targets, state, settings, context)
        self._episode_counter: EpisodeCounter
        self._reward_scaler: RewardScaler
        self._writer: TransitionWriter
        self._rows_before = state.steps // settings.n_envs
        """The number of steps that each environment had taken before the current rollout."""
        self._rows_stored = 0
        """The number of the current rollout's rows that are in the buffer."""
        self._steps = state.steps
        """The run's step count after those rows, or -1 if they held a value that is not finite."""
        self._steps_at_last_update = 0
        self._steps_per_pause = settings.train_freq * settings.n_envs
        self._ratio = settings.updates_per_step if settings.is_update_count_a_ratio else None

    def prepare(self, state: TrainingState) -> None:
        if self._has_episodes:
            return
        settings, context = self._settings, self._context
        context.notify(settings.describe_updates())
        self._say_if_updates_wait(state)
        steps_of_each_env = state.steps // settings.n_envs
        context.collector.start(state.policy, context.seed, state.iteration, steps_of_each_env)
        self._episode_counter = EpisodeCounter(settings.n_envs)
        self._reward_scaler = RewardScaler(settings, settings.gamma)
        self._writer = TransitionWriter(self._buffer, state.policy.plan, settings.n_envs)
        self._has_episodes = True
        context.recorder.charge("setup")

    def _request(self, state: TrainingState, total_steps: int, is_first: bool) -> RolloutRequest:
        settings = self._settings
        n_envs, train_freq = settings.n_envs, settings.train_freq
        rows_per_interval = math.ceil(STEPS_PER_INTERVAL / n_envs)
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

    def _run_interval(self, state: TrainingState, total_steps: int, is_first: bool) -> Iteration:
        collector, recorder = self._context.collector, self._context.recorder
        learner = self._learner
        self._rows_stored = 0
        collector.request(self._request(state, total_steps, is_first))
        rollout = collector.receive(recorder, self._on_progress, self._pause)

        transitions = rollout.transitions
        state, finished = self._episode_counter.count(transitions, state)
        _, state = self._reward_scaler.scale(transitions, state)
        state = update_normalizer(transitions, state)
        learner.normalize_as(state)
        recorder.charge("other")
        self._pause(rollout, len(transitions.rewards))
        self._rows_before += len(transitions.rewards)
        state = self._end_interval(state)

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
