"""Update one policy from a batch, and say how that went."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from paceline.algorithms.ppo import adaptive_rate
from paceline.algorithms.ppo.backends import make_learner
from paceline.algorithms.ppo.batches import explained_variance
from paceline.algorithms.ppo.learner import LOSSES, Batch
from paceline.algorithms.ppo.settings import PPOSettings, ScheduledValues
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks.adam import AdamState
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.settings.schedules import ADAPTIVE
from paceline.timing.recording.laps import add_durations
from paceline.timing.recording.recorder import Recorder
from paceline.training.algorithm import Metrics
from paceline.training.bookkeeping import require_usable
from paceline.training.state import TrainerState, TrainingState

NO_LOSSES: Metrics = dict.fromkeys((*LOSSES, "explained_variance"))
"""The metrics of an iteration without an update."""


class Updater:
    """Holds the learner of the policy in `state`. With `ray`, several learners run there."""

    def __init__(
        self,
        state: TrainingState,
        settings: PPOSettings,
        compute: Compute,
        recorder: Recorder,
        notify: Callable[[str], None],
        ray: str | None = None,
    ) -> None:
        self._recorder = recorder
        self._settings = settings
        self._schedule = settings.schedule()
        saved = state.trainer_state
        adam = None if saved is None else AdamState.from_arrays(saved.arrays, saved.adam_steps)
        self.learner = make_learner(state.policy, adam, settings, compute, notify, ray)

    def scheduled(self, state: TrainingState, remaining: float) -> ScheduledValues:
        """The values for the next update, when the share `remaining` of the budget is left."""
        values = self._schedule(remaining)
        if self._settings.lr_schedule != ADAPTIVE:
            return values
        rate = adaptive_rate.current_rate(values.learning_rate, state.trainer_state)
        return values._replace(learning_rate=rate)

    def update(
        self,
        batch: Batch,
        scheduled: ScheduledValues,
        state: TrainingState,
        rng: np.random.Generator,
        on_progress: ProgressCallback,
    ) -> tuple[TrainingState, Metrics]:
        """Return `state` with the new weights, and the losses. It may raise `NonFiniteError`."""
        update = self.learner.update(batch, scheduled, rng, on_progress)
        require_usable(update.largest_weights)
        adapted = None
        if self._settings.lr_schedule == ADAPTIVE:
            start = self._schedule(1.0).learning_rate
            desired_kl = self._settings.desired_kl
            # A minibatch's KL is measured before its step, so a single one tells nothing.
            kl = update.losses["approx_kl"] if len(update.minibatch_s) > 1 else desired_kl
            adapted = adaptive_rate.adapt(start, scheduled.learning_rate, kl, desired_kl)
        saved = TrainerState(update.adam.steps, update.adam.to_arrays(), adapted_rate=adapted)
        policy = replace(state.policy, weights=update.weights)
        state = replace(state, policy=policy, trainer_state=saved)
        losses = {**update.losses, "explained_variance": explained_variance(batch)}
        self._recorder.charge("update")
        add_durations(self._recorder.lane.span("minibatch"), update.minibatch_s)
        self._recorder.account.minibatches.extend(update.minibatch_s)
        return state, losses


def is_worth_an_update(n_samples: int, n_rows: int, settings: PPOSettings) -> bool:
    """The budget's last rollout is not, if it was cut short to less than a minibatch."""
    is_cut_short = n_rows < settings.n_steps
    return n_samples >= settings.batch_size if is_cut_short else n_samples > 0


def scheduled_metrics(scheduled: ScheduledValues) -> Metrics:
    return {name: value for name, value in scheduled._asdict().items() if value is not None}


def std_metrics(policy: Policy) -> Metrics:
    """The mean standard deviation of the continuous actions, if there are any."""
    if not policy.spec.n_gaussian:
        return {}
    return {"std": float(np.exp(policy.weights["log_std"], dtype=np.float64).mean())}
