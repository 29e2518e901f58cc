"""From a rollout to a batch: episode returns, normalised rewards, values and advantages."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.envs.transitions import RUNNING, Transitions
from paceline.ppo.normalizer import CLIP, Moments
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Batch, Learner, Rollout
from paceline.ppo.returns import Doubles, advantages, running_sums
from paceline.ppo.state import Episodes, TrainingState
from paceline.settings.schema import Settings


class Estimator:
    """Holds the running sums of the episodes in flight, and so lasts as long as they do."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._returns, self._lengths, self._discounted = np.zeros((3, settings.n_envs))

    def count_episodes(self, transitions: Transitions, episodes: Episodes) -> Episodes:
        outcomes = transitions.outcomes
        returns = running_sums(transitions.rewards, outcomes, 1, self._returns)
        lengths = running_sums(transitions.valid, outcomes, 1, self._lengths)
        return episodes.including(returns[outcomes != RUNNING], lengths[outcomes != RUNNING])

    def estimate(
        self, rollout: Rollout, collected_by: Policy, state: TrainingState, learner: Learner
    ) -> tuple[Batch, TrainingState]:
        """Return the batch, and the state with this rollout added to its normalisers.

        The batch is scaled as `collected_by` saw it, so that its log-probabilities still hold.
        """
        settings, transitions = self._settings, rollout.transitions
        all_valid = transitions.valid.all()

        def samples(array: NDArray[Any]) -> Any:
            size = transitions.valid.size
            return array.reshape(size, *array.shape[2:]) if all_valid else array[transitions.valid]

        rewards = transitions.rewards
        if settings.normalize_reward:
            discounted = running_sums(
                rewards, transitions.outcomes, settings.gamma, self._discounted
            )
            moments = (state.return_moments or Moments.empty(1)).including(
                samples(discounted)[:, None]
            )
            rewards = np.clip(rewards / moments.std, -CLIP, CLIP)
            state = replace(state, return_moments=moments)
        if state.policy.normalizer is not None:
            normalizer = state.policy.normalizer.including(samples(transitions.observations[:-1]))
            state = replace(state, policy=replace(state.policy, normalizer=normalizer))

        inputs = collected_by.inputs(transitions.observations)
        values = learner.values(inputs.reshape(-1, inputs.shape[2])).reshape(inputs.shape[:2])
        next_values = _next_values(values, transitions, collected_by, learner)
        estimates = advantages(
            rewards,
            values[:-1],
            next_values,
            transitions.outcomes,
            settings.gamma,
            settings.gae_lambda,
        )
        with np.errstate(over="ignore"):  # The learner reports a loss that is not finite.
            batch = Batch(
                inputs=samples(inputs[:-1]),
                returns=samples(estimates + values[:-1]).astype(np.float32),
                values=samples(values[:-1]),
                advantages=samples(estimates).astype(np.float32),
                log_probs=samples(rollout.log_probs),
                actions=samples(rollout.actions),
                masks=samples(transitions.masks[:-1]),
            )
        return batch, state


def _next_values(
    values: NDArray[Any], transitions: Transitions, policy: Policy, learner: Learner
) -> Doubles:
    next_values = np.where(transitions.outcomes == RUNNING, values[1:], 0).astype(np.float64)
    if transitions.cut_off:
        rows, envs, observations = zip(*transitions.cut_off, strict=True)
        next_values[rows, envs] = learner.values(policy.inputs(np.array(observations)))
    return next_values


def explained_variance(batch: Batch) -> float | None:
    """1 for a perfect critic, 0 for one no better than a constant; None for constant returns."""
    variance = batch.returns.var(dtype=np.float64)
    return float(1 - batch.advantages.var(dtype=np.float64) / variance) if variance > 0 else None
