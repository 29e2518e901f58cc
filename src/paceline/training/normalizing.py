"""Apply the settings that scale rewards and observations, and keep their moments up to date.

The normalisers' equations are in `networks/normalizer.py`.
"""

from dataclasses import replace

import numpy as np

from paceline.envs.stepping.transitions import RUNNING, Transitions
from paceline.kernels.scan import Doubles, running_sums
from paceline.networks.normalizer import Moments
from paceline.networks.spec import Floats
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
        rewards = clip_and_scale(transitions.rewards, settings)
        if not settings.normalize_reward:
            return rewards, state
        ends = transitions.outcomes != RUNNING
        returns = running_sums(rewards, ends, self._gamma, self._discounted_returns)
        return normalize_rewards(rewards, transitions.valid_samples(returns), settings, state)


def clip_and_scale(rewards: Doubles, settings: Settings) -> Doubles:
    return (rewards.clip(-1, 1) if settings.clip_reward else rewards) * settings.reward_scale


def normalize_rewards(
    rewards: Doubles, returns: Doubles, settings: Settings, state: TrainingState
) -> tuple[Doubles, TrainingState]:
    """Add the [n] discounted returns to the state's moments, and divide the rewards by those."""
    moments = (state.return_moments or Moments.empty(1)).including(returns[:, None])
    limit = settings.reward_limit
    return np.clip(rewards / moments.std, -limit, limit), replace(state, return_moments=moments)


def update_normalizer(transitions: Transitions, state: TrainingState) -> TrainingState:
    """Return `state` with these observations added to its policy's normaliser, if it has one."""
    if state.policy.normalizer is None:
        return state
    return with_observations(transitions.valid_samples(transitions.observations[:-1]), state)


def with_observations(vectors: Floats, state: TrainingState) -> TrainingState:
    """Do the same for [n, size] vectors."""
    if state.policy.normalizer is None:
        return state
    normalizer = state.policy.normalizer.including(vectors)
    return replace(state, policy=replace(state.policy, normalizer=normalizer))
