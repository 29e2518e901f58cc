"""SAC's learner: it gives the kernel in `update` its settings, and names its losses."""

import math
from typing import Any

from paceline.algorithms.sac import update
from paceline.algorithms.sac.settings import SACSettings
from paceline.networks.spec import LOG_STD_RANGE
from paceline.training.algorithm import Metrics
from paceline.training.off_policy.learner import Learner, mean

_MAX_LOG_ENT_COEF = 700.0  # Beyond this, its exponential overflows.


class SACLearner(Learner[SACSettings]):
    kernel = update.train
    n_hyperparameters = update.N_HYPERPARAMETERS
    n_slots = update.N_SLOTS

    def _set_hyperparameters(self) -> None:
        settings, values = self._settings, self.hyperparameters
        fixed, entropy = settings.fixed_ent_coef, settings.target_entropy
        values[update.TAU] = settings.tau
        values[update.POLICY_DELAY] = settings.policy_delay
        values[update.ACTOR_STEPS_OFFSET] = self._actor_steps_offset
        values[update.TARGET_UPDATE_INTERVAL] = settings.target_update_interval
        values[update.FIXED_ENT_COEF] = -1 if fixed is None else fixed
        values[update.TARGET_ENTROPY] = -self._replay.action_size if entropy is None else entropy
        values[update.MIN_LOG_STD], values[update.MAX_LOG_STD] = LOG_STD_RANGE

    def _own_metrics(self, losses: Any, n_updates: int, n_actor_updates: int) -> Metrics:
        metrics: Metrics = {
            "critic_loss": mean(losses[update.CRITIC_LOSS], n_updates),
            "actor_loss": mean(losses[update.ACTOR_LOSS], n_actor_updates),
            "ent_coef": self._settings.fixed_ent_coef,
        }
        if metrics["ent_coef"] is None:
            log_ent_coef = self.actor_weights[self._stores["actor"].offset_of("log_ent_coef")]
            metrics["ent_coef"] = math.exp(min(log_ent_coef, _MAX_LOG_ENT_COEF))
            metrics["ent_coef_loss"] = mean(losses[update.ENT_COEF_LOSS], n_actor_updates)
        return metrics
