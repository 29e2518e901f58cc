"""DQN's learner: it gives the kernel in `update` its settings, and moves the target network."""

from typing import Any

from paceline.algorithms.dqn import update
from paceline.algorithms.dqn.settings import DQNSettings
from paceline.kernels.off_policy.network import TARGET
from paceline.training.algorithm import Metrics
from paceline.training.off_policy.learner import Learner, mean


class DQNLearner(Learner[DQNSettings]):
    kernel = update.train
    n_hyperparameters = update.N_HYPERPARAMETERS

    def _set_hyperparameters(self) -> None:
        self.hyperparameters[update.IS_DOUBLE] = self._settings.double_q
        self.hyperparameters[update.MAX_GRAD_NORM] = self._settings.max_grad_norm

    def note_steps(self, before: int, now: int) -> None:
        """Move the target once for each multiple of the interval that the steps have passed."""
        interval = self._settings.target_update_interval
        n_moves = now // interval - before // interval
        if n_moves:
            kept_share = (1 - self._settings.tau) ** n_moves
            target = self._stores["actor"].array[TARGET]
            target[:] = kept_share * target + (1 - kept_share) * self.actor_weights

    def _own_metrics(self, losses: Any, n_updates: int, n_actor_updates: int) -> Metrics:
        return {"loss": mean(losses[update.LOSS], n_updates)}
