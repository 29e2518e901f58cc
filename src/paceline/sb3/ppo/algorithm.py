"""A subclass of SB3's `PPO` that replaces how it collects rollouts and how it trains."""

from typing import Any

import stable_baselines3

from paceline.sb3.drop_in import DropIn
from paceline.sb3.ppo import training
from paceline.sb3.ppo.collecting import RolloutCollector
from paceline.sb3.ppo.guards import can_collect, can_train
from paceline.sb3.ppo.support import unsupported_features


class PPO(DropIn, stable_baselines3.PPO, algorithm="ppo"):
    """Stable-Baselines3's `PPO`, acting and learning on paceline's fused kernels.

    Its arguments, methods and saved files are SB3's. What the kernels cannot do runs on SB3's own
    code, after one line that says why.
    """

    def _unsupported_feature(self) -> str | None:
        return next(unsupported_features(self), None)

    def collect_rollouts(
        self, env: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int
    ) -> bool:
        if not (self._is_fused() and can_collect(self, env, rollout_buffer, n_rollout_steps)):
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        self.policy.set_training_mode(False)
        # SB3 keeps the latest action distribution here. The fused actor would leave it stale.
        vars(self.policy.action_dist)["distribution"] = None
        rollout_buffer.reset()
        callback.on_rollout_start()
        return RolloutCollector(self, env, rollout_buffer, n_rollout_steps).run(callback)

    def train(self) -> None:
        if self._is_fused() and can_train(self):
            training.train(self)
        else:
            super().train()
