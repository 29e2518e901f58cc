"""From a rollout to a batch: episode returns, normalised rewards, values and advantages."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.envs.transitions import RUNNING, Transitions
from paceline.ppo.network import Floats
from paceline.ppo.normalizer import CLIP, Moments
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Appraisal, Batch, Learner, Rollout
from paceline.ppo.returns import advantages, next_values, running_sums
from paceline.ppo.state import Ended, TrainingState
from paceline.settings.schema import Settings

_NO_LABELS = np.zeros(0, np.int64)


class Estimator:
    """Holds the running sums of the episodes in flight, and so lasts as long as they do."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._returns, self._lengths, self._discounted = np.zeros((3, settings.n_envs))
        self._ages = np.zeros((0, settings.n_envs))
        """[T, N]: how many steps old each episode was, after each step of the latest rollout."""

    def count_episodes(self, transitions: Transitions, steps_before: int) -> Ended:
        ended = transitions.ended()
        returns = running_sums(transitions.rewards, ended, 1, self._returns)
        self._ages = running_sums(transitions.valid, ended, 1, self._lengths)
        at = rows, envs = ended.nonzero()
        steps = steps_before + transitions.valid.sum(axis=1).cumsum()[rows]
        return Ended(steps, envs, returns[at], self._ages[at], transitions.successes[at])

    def estimate(
        self, rollout: Rollout, collected_by: Policy, state: TrainingState, learner: Learner
    ) -> tuple[Batch, TrainingState]:
        """Return the batch of the rollout that was counted last, and the state with that rollout
        added to its normalisers.

        The batch is scaled as `collected_by` saw it, so that its log-probabilities still hold.
        """
        settings, transitions = self._settings, rollout.transitions
        all_valid = transitions.valid.all()

        def samples(array: NDArray[Any]) -> Any:
            size = transitions.valid.size
            return array.reshape(size, *array.shape[2:]) if all_valid else array[transitions.valid]

        ends = transitions.outcomes != RUNNING
        rewards = transitions.rewards.clip(-1, 1) if settings.clip_reward else transitions.rewards
        rewards = rewards * settings.reward_scale
        if settings.normalize_reward:
            discounted = running_sums(rewards, ends, settings.gamma, self._discounted)
            moments = (state.return_moments or Moments.empty(1)).including(
                samples(discounted)[:, None]
            )
            rewards = np.clip(rewards / moments.std, -CLIP, CLIP)
            state = replace(state, return_moments=moments)
        if state.policy.normalizer is not None:
            normalizer = state.policy.normalizer.including(samples(transitions.observations[:-1]))
            state = replace(state, policy=replace(state.policy, normalizer=normalizer))

        inputs = collected_by.inputs(transitions.observations)
        values, following, memories = rollout.appraisal or _appraise(
            inputs, transitions, collected_by, learner
        )
        if settings.time_horizon is not None:
            ends |= self._ages % settings.time_horizon == 0
        estimates = advantages(
            rewards, values, following, ends, settings.gamma, settings.gae_lambda
        )
        with np.errstate(over="ignore"):  # The learner reports a loss that is not finite.
            batch = Batch(
                inputs=samples(inputs[:-1]),
                returns=samples(estimates + values).astype(np.float32),
                values=samples(values),
                advantages=samples(estimates).astype(np.float32),
                log_probs=samples(rollout.log_probs),
                actions=samples(rollout.actions),
                masks=samples(transitions.masks[:-1]),
                pixels=samples(transitions.pixels[:-1]),
                memories=samples(memories),
                episodes=samples(_episode_labels(transitions)) if memories.size else _NO_LABELS,
            )
        return batch, state


def _appraise(
    inputs: Floats, transitions: Transitions, policy: Policy, learner: Learner
) -> Appraisal:
    values = learner.values(inputs.reshape(-1, inputs.shape[2])).reshape(inputs.shape[:2])
    following = next_values(
        values, transitions, lambda finals, *_: learner.values(policy.inputs(finals.vectors))
    )
    return Appraisal(values[:-1], following, np.zeros((*following.shape, 0), np.float32))


def _episode_labels(transitions: Transitions) -> NDArray[np.int64]:
    restarts = transitions.restarts()
    rows, n_envs = restarts.shape
    labels: NDArray[np.int64] = np.cumsum(restarts, axis=0) - restarts + np.arange(n_envs) * rows
    return labels


def explained_variance(batch: Batch) -> float | None:
    """1 for a perfect critic, 0 for one no better than a constant; None for constant returns."""
    variance = batch.returns.var(dtype=np.float64)
    return float(1 - batch.advantages.var(dtype=np.float64) / variance) if variance > 0 else None
