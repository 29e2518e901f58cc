"""PPO's loop: collect a rollout, estimate its advantages, and run epochs of updates over it.

See Schulman et al. (2017), "Proximal policy optimization algorithms". The loss is written out
twice: in `torch/loss.py`, and with its gradient in `fused/loss.py`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from paceline.algorithms.ppo.backends import make_learner
from paceline.algorithms.ppo.batches import BatchMaker, explained_variance
from paceline.algorithms.ppo.learner import LOSSES, Batch
from paceline.algorithms.ppo.settings import PPOSettings, ScheduledValues
from paceline.collection.protocols import Rollout, RolloutRequest
from paceline.collection.seeding import Purpose, make_rng
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks.adam import AdamState
from paceline.timing.recording.laps import add_durations
from paceline.training.algorithm import Iteration, Metrics, TrainerContext
from paceline.training.bookkeeping import (
    EpisodeCounter,
    explaining_divergence,
    metrics_row,
    require_usable,
)
from paceline.training.state import TrainerState, TrainingState


class PPOTrainer:
    """A `Trainer` whose logging interval is one rollout and its update."""

    def __init__(
        self, state: TrainingState, settings: PPOSettings, context: TrainerContext
    ) -> None:
        self._settings = settings
        self._collector = context.collector
        self._recorder = context.recorder
        self._seed = context.seed
        saved = state.trainer_state
        adam = None if saved is None else AdamState.from_arrays(saved.arrays, saved.adam_steps)
        self._learner = make_learner(state.policy, adam, settings, context.compute, context.notify)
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
        self._batch_maker = BatchMaker(self._settings, self._learner)
        self._has_episodes = True
        self._recorder.charge("setup")

    def train(
        self, state: TrainingState, total_steps: int, on_progress: ProgressCallback
    ) -> Iterator[Iteration]:
        schedule = self._settings.schedule()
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
            scheduled = schedule(max(0.0, 1 - state.steps / total_steps))
            self._recorder.charge("other")

            losses: Metrics = dict.fromkeys((*LOSSES, "explained_variance"))
            if self._is_worth_an_update(rollout):
                batch, state = self._batch_maker.make_batch(
                    rollout, request.policy, self._episode_counter.lengths_so_far, state
                )
                state, losses = self._update(batch, scheduled, state, on_progress)
            own_metrics = losses | _policy_metrics(state, scheduled)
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

    def _is_worth_an_update(self, rollout: Rollout) -> bool:
        """The budget's last rollout is not, if it was cut short to less than a minibatch."""
        n_samples = int(np.count_nonzero(rollout.transitions.valid))
        is_cut_short = len(rollout.log_probs) < self._settings.n_steps
        return n_samples >= self._settings.batch_size if is_cut_short else n_samples > 0

    def _update(
        self,
        batch: Batch,
        scheduled: ScheduledValues,
        state: TrainingState,
        on_progress: ProgressCallback,
    ) -> tuple[TrainingState, Metrics]:
        rng = make_rng(self._seed, Purpose.MINIBATCHES, state.iteration)
        with explaining_divergence(state.steps):
            update = self._learner.update(batch, scheduled, rng, on_progress)
            # Only the trained weights have moments. The user's module may hold other arrays too.
            require_usable({name: update.weights[name] for name in update.adam.first_moments})
        state = replace(
            state,
            policy=replace(state.policy, weights=update.weights),
            trainer_state=TrainerState(update.adam.steps, update.adam.to_arrays()),
        )
        losses = {**update.losses, "explained_variance": explained_variance(batch)}
        self._recorder.charge("update")
        self._record_minibatches(update.minibatch_s)
        return state, losses

    def _record_minibatches(self, durations: list[float]) -> None:
        add_durations(self._recorder.lane.span("minibatch"), durations)
        self._recorder.account.minibatches.extend(durations)


def _policy_metrics(state: TrainingState, scheduled: ScheduledValues) -> Metrics:
    metrics = {name: value for name, value in scheduled._asdict().items() if value is not None}
    if state.policy.spec.n_gaussian:
        metrics["std"] = float(np.exp(state.policy.weights["log_std"], dtype=np.float64).mean())
    return metrics
