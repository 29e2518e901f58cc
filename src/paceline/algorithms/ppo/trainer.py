"""PPO's loop: collect a rollout, estimate its advantages, and run epochs of updates over it.

See Schulman et al. (2017), "Proximal policy optimization algorithms". The loss is written out
twice: in `torch/loss.py`, and with its gradient in `fused/loss.py`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from paceline.algorithms.ppo.batches import BatchMaker
from paceline.algorithms.ppo.settings import PPOSettings
from paceline.algorithms.ppo.updating import (
    NO_LOSSES,
    Updater,
    is_worth_an_update,
    scheduled_metrics,
    std_metrics,
)
from paceline.collection.protocols import RolloutRequest
from paceline.collection.seeding import Purpose, make_rng
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.training.algorithm import Iteration, TrainerContext
from paceline.training.bookkeeping import (
    EpisodeCounter,
    explaining_divergence,
    metrics_row,
)
from paceline.training.state import TrainingState


class PPOTrainer:
    """A `Trainer` whose logging interval is one rollout and its update."""

    def __init__(
        self, state: TrainingState, settings: PPOSettings, context: TrainerContext
    ) -> None:
        self._settings = settings
        self._collector = context.collector
        self._recorder = context.recorder
        self._seed = context.seed
        self._updater = Updater(
            state, settings, context.compute, context.recorder, context.notify, context.ray
        )
        context.cleanup.callback(self._updater.learner.close)
        self._has_episodes = False
        """Whether the environments are in episodes that the next rollout can go on with."""
        self._episode_counter: EpisodeCounter
        self._batch_maker: BatchMaker
        self._pending: RolloutRequest | None = None
        """The request that the collector is working on."""

    def restart_episodes(self) -> None:
        self._has_episodes = False

    def prepare(self, state: TrainingState) -> None:
        # If the last call of `train` left an overlapped rollout behind, its steps are dropped.
        if self._has_episodes and self._pending is None:
            return
        self._pending = None
        steps_of_each_env = state.steps // self._settings.n_envs
        self._collector.start(state.policy, self._seed, state.iteration, steps_of_each_env)
        self._episode_counter = EpisodeCounter(self._settings.n_envs)
        self._batch_maker = BatchMaker(self._settings, self._updater.learner)
        self._has_episodes = True
        self._recorder.charge("setup")

    def train(
        self, state: TrainingState, total_steps: int, on_progress: ProgressCallback
    ) -> Iterator[Iteration]:
        self.prepare(state)
        request = self._request_rollout(state, total_steps, is_first=True)
        while True:
            rollout = self._collector.receive(self._recorder, on_progress)
            self._pending = None
            state, finished = self._episode_counter.count(rollout.transitions, state)
            state = replace(state, iteration=state.iteration + 1)
            if self._settings.overlap and state.steps < total_steps:
                # Workers collect the next rollout during the update, with the policy before it.
                self._request_rollout(state, total_steps, is_first=False)
            scheduled = self._updater.scheduled(state, max(0.0, 1 - state.steps / total_steps))
            self._recorder.charge("other")

            losses = NO_LOSSES
            n_samples = int(np.count_nonzero(rollout.transitions.valid))
            if is_worth_an_update(n_samples, len(rollout.log_probs), self._settings):
                batch, state = self._batch_maker.make_batch(
                    rollout, request.policy, self._episode_counter.lengths_so_far, state
                )
                rng = make_rng(self._seed, Purpose.MINIBATCHES, state.iteration)
                with explaining_divergence(state.steps):
                    state, losses = self._updater.update(batch, scheduled, state, rng, on_progress)
            own_metrics = losses | scheduled_metrics(scheduled) | std_metrics(state.policy)
            yield Iteration(
                state, metrics_row(state, own_metrics, rollout.transitions.sums), finished
            )

            if state.steps >= total_steps:
                return
            request = self._pending or self._request_rollout(state, total_steps, is_first=False)

    def _request_rollout(
        self, state: TrainingState, total_steps: int, *, is_first: bool
    ) -> RolloutRequest:
        """Ask for `n_steps` from each environment, or for as many steps as the budget has left."""
        self._pending = RolloutRequest(
            state.policy,
            self._seed,
            state.iteration,
            rows=self._settings.n_steps,
            max_steps=total_steps - state.steps,
            is_first=is_first,
            log_info=self._settings.log_info,
        )
        self._collector.request(self._pending)
        return self._pending
