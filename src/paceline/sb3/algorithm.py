"""SB3's `PPO`, with the inside of collecting and training replaced."""

import inspect
from typing import Any

import stable_baselines3
import torch

from paceline.sb3 import training
from paceline.sb3.bridge import say
from paceline.sb3.collecting import Collection
from paceline.sb3.support import obstacle

_SIGNATURE = inspect.signature(stable_baselines3.PPO.__init__)


class PPO(stable_baselines3.PPO):
    """Stable-Baselines3's `PPO`, acting and learning on paceline's fused kernels.

    Its arguments, methods and saved files are SB3's. What the kernels cannot do runs on SB3's own
    code, after one line that says why.
    """

    _may_choose_device = False
    _told: str | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = _SIGNATURE.bind_partial(self, *args, **kwargs).arguments
        self._may_choose_device = given.get("device", "auto") == "auto"
        super().__init__(*args, **kwargs)

    __init__.__signature__ = _SIGNATURE  # type: ignore[attr-defined]

    def _setup_model(self) -> None:
        """With `device="auto"`, a model that can be fused stays on the CPU, where it is faster."""
        chosen = self.device
        if self._may_choose_device and chosen.type != "cpu":
            self.device = torch.device("cpu")
            super()._setup_model()
            if obstacle(self) is None:
                return
            self.device = chosen
        super()._setup_model()

    def _is_fused(self) -> bool:
        reason = obstacle(self)
        if reason is not None and reason != self._told:
            say(f"this model runs on SB3's own code, at SB3's speed, because of {reason}.")
        self._told = reason
        return reason is None

    def collect_rollouts(
        self, env: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int
    ) -> bool:
        if not self._is_fused() or n_rollout_steps != rollout_buffer.buffer_size:
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        self.policy.set_training_mode(False)
        vars(self.policy.action_dist)["distribution"] = None  # Acting will not keep it current.
        rollout_buffer.reset()
        callback.on_rollout_start()
        return Collection(self, env, rollout_buffer, n_rollout_steps).run(callback)

    def train(self) -> None:
        if self._is_fused():
            training.train(self)
        else:
            super().train()

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_may_choose_device", "_told"]
