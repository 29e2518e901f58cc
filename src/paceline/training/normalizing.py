"""Apply the settings that scale rewards and observations, and keep their moments up to date.

The normalisers' equations are in `networks/normalizer.py`.
"""

from dataclasses import replace

import numpy as np

from paceline.envs.stepping.transitions import RUNNING, Transitions
from paceline.kernels.scan import Doubles, running_sums
from paceline.networks.normalizer import Moments
from paceline.settings.common import Settings
from paceline.training.state import TrainingState


class RewardScaler:
    """Carries the discounted returns of the episodes in progress. It lasts as long as they do."""

    def __init__(self, settings: Settings, gamma: float) -> None:
        self._settings = settings
        self._gamma = gamma
        self._discounted_returns = np.zeros(settings.n_envs)

    def scale(
        self, transitions: Transitions, state: TrainingState
    ) -> tuple[Doubles, TrainingState]:
        """Return the clipped, scaled and normalised rewards, and `state` with the new moments.

        The return by whose spread they are divided looks back: G[t] = reward[t] + γ G[t - 1].
        """
        settings = self._settings
        rewards = transitions.rewards.clip(-1, 1) if settings.clip_reward else transitions.rewards
        rewards = rewards * settings.reward_scale
        if not settings.normalize_reward:
            return rewards, state
        ends = transitions.outcomes != RUNNING
        returns = running_sums(rewards, ends, self._gamma, self._discounted_returns)
        moments = state.return_moments or Moments.empty(1)
        moments = moments.including(transitions.valid_samples(returns)[:, None])
        limit = settings.reward_limit
        return np.clip(rewards / moments.std, -limit, limit), replace(state, return_moments=moments)


def update_normalizer(transitions: Transitions, state: TrainingState) -> TrainingState:
    """Return `state` with these observations added to its policy's normaliser, if it has one."""
    normalizer = state.policy.normalizer
    if normalizer is None:
        return state
    normalizer = normalizer.including(transitions.valid_samples(transitions.observations[:-1]))
    return replace(state, policy=replace(state.policy, normalizer=normalizer))
