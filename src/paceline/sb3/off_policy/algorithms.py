"""Subclasses of SB3's `SAC`, `TD3` and `DQN`.

Each sets its kernel's hyperparameters from the model before every update, counts as SB3 does, and
records what SB3's `train` records. The kernels number an update by the critics' steps of Adam.
"""

import math
from typing import Any

import numpy as np
import stable_baselines3

from paceline.algorithms.dqn import update as dqn
from paceline.algorithms.sac import update as sac
from paceline.algorithms.td3 import update as td3
from paceline.sb3.off_policy.adapter import ModelAdapter
from paceline.sb3.off_policy.fused import OffPolicyDropIn

_NEVER = 2**40
"""With this `policy_delay`, an update leaves the actor and the targets alone."""


class SAC(OffPolicyDropIn, stable_baselines3.SAC, algorithm="sac"):
    """Stable-Baselines3's `SAC`, acting and learning on paceline's fused kernels.

    Its arguments, methods and saved files are SB3's. What the kernels cannot do runs on SB3's own
    code, after one line that says why.
    """

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if not self._train_if_fused(gradient_steps, batch_size):
            super().train(gradient_steps, batch_size)

    def _fused_updates(self, adapter: ModelAdapter, gradient_steps: int) -> None:
        values, shared = adapter.learner.hyperparameters, adapter.shared
        log_ent_coef: Any = None if self.ent_coef_optimizer is None else self.log_ent_coef
        values[sac.FIXED_ENT_COEF] = self.ent_coef_tensor.item() if log_ent_coef is None else -1
        values[sac.TARGET_ENTROPY] = self.target_entropy
        values[sac.ACTOR_STEPS_OFFSET] = shared.actor_steps[0] - shared.critic_steps[0]
        ent_coef_sum = 0.0
        for step in range(gradient_steps):
            is_fixed = log_ent_coef is None
            ent_coef_sum += (
                values[sac.FIXED_ENT_COEF] if is_fixed else math.exp(log_ent_coef.item())
            )
            # SB3 counts this interval within one call.
            values[sac.TAU] = self.tau if step % self.target_update_interval == 0 else 0
            adapter.update(shared.critic_steps)
            shared.actor_steps += 1
        self._n_updates += gradient_steps
        sums = adapter.learner.take_loss_sums()
        self.logger.record("train/ent_coef", ent_coef_sum / gradient_steps)
        self.logger.record("train/actor_loss", sums[sac.ACTOR_LOSS] / gradient_steps)
        self.logger.record("train/critic_loss", sums[sac.CRITIC_LOSS] / gradient_steps)
        if log_ent_coef is not None:
            self.logger.record("train/ent_coef_loss", sums[sac.ENT_COEF_LOSS] / gradient_steps)


class TD3(OffPolicyDropIn, stable_baselines3.TD3, algorithm="td3"):
    """Stable-Baselines3's `TD3`, acting and learning on paceline's fused kernels.

    Its arguments, methods and saved files are SB3's. What the kernels cannot do runs on SB3's own
    code, after one line that says why.
    """

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if not self._train_if_fused(gradient_steps, batch_size):
            super().train(gradient_steps, batch_size)

    def _fused_updates(self, adapter: ModelAdapter, gradient_steps: int) -> None:
        values, shared = adapter.learner.hyperparameters, adapter.shared
        values[td3.TAU] = self.tau
        values[td3.NOISE_STD] = self.target_policy_noise
        values[td3.NOISE_CLIP] = self.target_noise_clip
        n_actor_updates = 0
        for _ in range(gradient_steps):
            self._n_updates += 1
            trains_actor = self._n_updates % self.policy_delay == 0
            values[td3.POLICY_DELAY] = 1 if trains_actor else _NEVER
            values[td3.ACTOR_STEPS_OFFSET] = shared.actor_steps[0] - shared.critic_steps[0]
            adapter.update(shared.critic_steps)
            if trains_actor:
                shared.actor_steps += 1
                n_actor_updates += 1
        sums = adapter.learner.take_loss_sums()
        if n_actor_updates:
            self.logger.record("train/actor_loss", sums[td3.ACTOR_LOSS] / n_actor_updates)
        self.logger.record("train/critic_loss", sums[td3.CRITIC_LOSS] / gradient_steps)


class DQN(OffPolicyDropIn, stable_baselines3.DQN, algorithm="dqn"):
    """Stable-Baselines3's `DQN`, acting and learning on paceline's fused kernels.

    Its arguments, methods and saved files are SB3's. What the kernels cannot do runs on SB3's own
    code, after one line that says why.
    """

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if not self._train_if_fused(gradient_steps, batch_size):
            super().train(gradient_steps, batch_size)

    def _fused_updates(self, adapter: ModelAdapter, gradient_steps: int) -> None:
        """SB3's own `_on_step` moves the target network."""
        adapter.learner.hyperparameters[dqn.MAX_GRAD_NORM] = self.max_grad_norm
        for _ in range(gradient_steps):
            adapter.update(adapter.shared.actor_steps)
        self._n_updates += gradient_steps
        sums = adapter.learner.take_loss_sums()
        self.logger.record("train/loss", sums[dqn.LOSS] / gradient_steps)

    def _fused_actions(self, adapter: ModelAdapter, observations: Any) -> Any:
        """SB3 draws once for all environments whether they act at random."""
        if np.random.rand() < self.exploration_rate:  # noqa: NPY002
            return np.array([self.action_space.sample() for _ in range(self.n_envs)])
        return adapter.actor.act(observations)
