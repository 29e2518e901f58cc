"""A subclass of sb3-contrib's `MaskablePPO`. It is the only module that imports sb3-contrib."""

from typing import Any

import numpy as np
import sb3_contrib
import torch
from sb3_contrib.common.maskable import buffers
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported

from paceline.sb3.drop_in import DropIn
from paceline.sb3.ppo import training
from paceline.sb3.ppo.collecting import RolloutCollector
from paceline.sb3.ppo.guards import can_collect, can_train
from paceline.sb3.ppo.support import unsupported_features

_BUFFERS = (buffers.MaskableRolloutBuffer, buffers.MaskableDictRolloutBuffer)


class MaskablePPO(DropIn, sb3_contrib.MaskablePPO, algorithm="ppo_mask"):
    """sb3-contrib's `MaskablePPO`, acting and learning on paceline's fused kernels.

    Its arguments, methods and saved files are sb3-contrib's. What the kernels cannot do runs on its
    own code, after one line that says why.
    """

    def _unsupported_feature(self) -> str | None:
        return next(unsupported_features(self), None)

    def collect_rollouts(
        self,
        env: Any,
        callback: Any,
        rollout_buffer: Any,
        n_rollout_steps: int,
        use_masking: bool = True,
    ) -> bool:
        arguments = (env, callback, rollout_buffer, n_rollout_steps)
        has_masks = isinstance(rollout_buffer, _BUFFERS) and (
            not use_masking or is_masking_supported(env)
        )
        can_fuse = self._is_fused() and can_collect(self, env, rollout_buffer, n_rollout_steps)
        if not (can_fuse and has_masks):
            return super().collect_rollouts(*arguments, use_masking)
        self.policy.set_training_mode(False)
        rollout_buffer.reset()
        callback.on_rollout_start()
        collector = _MaskedCollector(self, env, rollout_buffer, n_rollout_steps, use_masking)
        return collector.run(callback)

    def train(self) -> None:
        buffer = self.rollout_buffer
        has_masks = isinstance(buffer, _BUFFERS) and (
            np.size(buffer.action_masks) == buffer.buffer_size * buffer.n_envs * buffer.mask_dims
        )
        if self._is_fused() and has_masks and can_train(self):
            training.train(self)
        else:
            super().train()


class _MaskedCollector(RolloutCollector):
    def __init__(self, model: Any, env: Any, buffer: Any, n_steps: int, use_masking: bool) -> None:
        super().__init__(model, env, buffer, n_steps)
        self._uses_masking = use_masking
        self._heads = self._plan.actions.head_columns
        self._head_starts = np.array([head.start for head in self._heads])
        self._sb3_locals.update(use_masking=use_masking, action_masks=None)

    def _choose_actions(self, row: int) -> int:
        if self._uses_masking:
            given = self._sb3_locals["action_masks"] = get_action_masks(self._env)
            masks = self._rollout.transitions.masks[row]
            masks[:] = self._buffer.action_masks[row] = given.reshape(masks.shape)
            has_option = np.logical_or.reduceat(masks, self._head_starts, axis=1)
            if not has_option.all():
                self._allow_one_at_random(masks, has_option)
        return self._act(row)

    def _allow_one_at_random(self, masks: Any, has_option: Any) -> None:
        """Where no option is legal, sb3-contrib takes any, with a log-probability of 0."""
        for env, index in np.argwhere(~has_option):
            head = self._heads[index]
            masks[env, int(torch.randint(head.start, head.stop, ()))] = True
