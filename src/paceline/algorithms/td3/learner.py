"""TD3's learner: it gives the kernel in `update` its settings, and names its losses."""

from typing import Any

from paceline.algorithms.td3 import update
from paceline.algorithms.td3.settings import TD3Settings
from paceline.training.algorithm import Metrics
from paceline.training.off_policy.learner import Learner, mean


class TD3Learner(Learner[TD3Settings]):
    kernel = update.train
    n_hyperparameters = update.N_HYPERPARAMETERS
    n_slots = update.N_SLOTS

    def _set_hyperparameters(self) -> None:
        settings, values = self._settings, self.hyperparameters
        values[update.TAU] = settings.tau
        values[update.POLICY_DELAY] = settings.policy_delay
        values[update.ACTOR_STEPS_OFFSET] = self._actor_steps_offset
        values[update.NOISE_STD] = settings.target_policy_noise
        values[update.NOISE_CLIP] = settings.target_noise_clip

    def _own_metrics(self, losses: Any, n_updates: int, n_actor_updates: int) -> Metrics:
        return {
            "critic_loss": mean(losses[update.CRITIC_LOSS], n_updates),
            "actor_loss": mean(losses[update.ACTOR_LOSS], n_actor_updates),
        }
