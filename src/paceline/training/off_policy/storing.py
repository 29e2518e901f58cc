"""Move a rollout's steps into the replay buffer, a few rows at a time."""

import functools

import numpy as np

from paceline.collection.protocols import Rollout
from paceline.envs.spaces.plan import SpacePlan
from paceline.kernels.off_policy import replay
from paceline.training.replay.buffer import ReplayBuffer


class TransitionWriter:
    """It links the steps of the episodes in progress, so a new one is needed when they restart."""

    def __init__(self, buffer: ReplayBuffer, plan: SpacePlan, n_envs: int) -> None:
        self._add = functools.partial(
            replay.add.unchecked(),
            buffer.records,
            buffer.records.view(np.uint8),
            buffer.successors,
            buffer.span,
            np.full(n_envs, -1, np.int64),
        )
        self._no_observations = np.zeros((0, plan.observations.size), np.float32)
        self._no_masks = np.zeros((0, plan.actions.n_logits), bool)

    def add(self, rollout: Rollout, start: int, stop: int) -> int:
        """Add the last rows that the rollout has so far, and return the buffer's new end.

        It returns -1 if they hold a value that is not finite.
        """
        transitions = rollout.transitions
        final_observations, final_masks = self._no_observations, self._no_masks
        if finals := transitions.finals_from(start):
            final_observations = np.array([final.observation.vectors for final in finals])
            final_masks = np.ones((len(finals), final_masks.shape[1]), bool)
            for index, final in enumerate(finals):
                # An environment may forbid everything once its episode is over.
                if final.mask is not None and final.mask.any():
                    final_masks[index] = final.mask
        return self._add(  # type: ignore[no-any-return]
            transitions.observations,
            transitions.masks,
            rollout.actions,
            transitions.rewards,
            transitions.outcomes,
            transitions.valid,
            final_observations,
            final_masks,
            start,
            stop,
        )
