"""Turn a rollout into a batch: scale its rewards, and find its values, advantages and returns."""

import numpy as np
from numpy.typing import NDArray

from paceline.algorithms.ppo import gae
from paceline.algorithms.ppo.learner import Batch, Learner
from paceline.algorithms.ppo.settings import PPOSettings
from paceline.collection.bootstrapping import next_values
from paceline.collection.protocols import Rollout, ValueEstimates
from paceline.envs.stepping.transitions import RUNNING, Transitions
from paceline.kernels.scan import Doubles
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats
from paceline.training.normalizing import RewardScaler, update_normalizer
from paceline.training.state import TrainingState


class BatchMaker:
    """It follows the episodes in progress, so a new one is needed when they restart."""

    def __init__(self, settings: PPOSettings, learner: Learner) -> None:
        self._settings = settings
        self._learner = learner
        self._reward_scaler = RewardScaler(settings, settings.gamma)

    def make_batch(
        self,
        rollout: Rollout,
        collected_by: Policy,
        lengths_so_far: Doubles,
        state: TrainingState,
    ) -> tuple[Batch, TrainingState]:
        """Return the rollout's batch, and `state` with the rollout added to its normalisers.

        Observations are normalised as `collected_by` saw them, so that the log-probabilities still
        hold. `lengths_so_far` is each episode's length after each step.
        """
        settings = self._settings
        transitions = rollout.transitions
        rewards, state = self._reward_scaler.scale(transitions, state)
        state = update_normalizer(transitions, state)

        inputs = collected_by.inputs(transitions.observations)
        estimates = rollout.value_estimates
        if estimates is None:
            estimates = self._estimate_values(inputs, transitions, collected_by)
        ends = transitions.outcomes != RUNNING
        if settings.time_horizon is not None:
            ends |= lengths_so_far % settings.time_horizon == 0
        advantages = gae.advantages(
            rewards,
            estimates.values,
            estimates.next_values,
            ends,
            settings.gamma,
            settings.gae_lambda,
        )
        return _flatten(rollout, inputs, estimates, advantages), state

    def _estimate_values(
        self, inputs: Floats, transitions: Transitions, policy: Policy
    ) -> ValueEstimates:
        """Run an MLP critic on the [T + 1, N, size] `inputs`, in one batch."""
        critic = self._learner.values
        values = critic(inputs.reshape(-1, inputs.shape[2])).reshape(inputs.shape[:2])
        values_after = next_values(
            values, transitions, lambda finals, _rows, _envs: critic(policy.inputs(finals.vectors))
        )
        no_hidden_states = np.zeros((*values_after.shape, 0), np.float32)
        return ValueEstimates(values[:-1], values_after, no_hidden_states)


def _flatten(
    rollout: Rollout, inputs: Floats, estimates: ValueEstimates, advantages: Doubles
) -> Batch:
    transitions = rollout.transitions
    samples = transitions.valid_samples
    has_lstm = estimates.hidden_states.size > 0
    with np.errstate(over="ignore"):  # The learner reports a loss that is not finite.
        return Batch(
            inputs=samples(inputs[:-1]),
            returns=samples(advantages + estimates.values).astype(np.float32),
            values=samples(estimates.values),
            advantages=samples(advantages).astype(np.float32),
            log_probs=samples(rollout.log_probs),
            actions=samples(rollout.actions),
            masks=samples(transitions.masks[:-1]),
            pixels=samples(transitions.pixels[:-1]),
            hidden_states=samples(estimates.hidden_states),
            episodes=samples(_episode_numbers(transitions)) if has_lstm else np.zeros(0, np.int64),
        )


def _episode_numbers(transitions: Transitions) -> NDArray[np.int64]:
    """Give each step a number, which it shares only with the other steps of its episode."""
    restarts = transitions.restarts()
    rows, n_envs = restarts.shape
    restarts_before: NDArray[np.int64] = np.cumsum(restarts, axis=0) - restarts
    first_numbers: NDArray[np.int64] = np.arange(n_envs) * rows
    return restarts_before + first_numbers


def explained_variance(batch: Batch) -> float | None:
    """Return 1 - Var(returns - values) / Var(returns), or None if the returns are constant.

    It is 1 for a perfect critic, and 0 for one that is no better than a constant.
    """
    variance = batch.returns.var(dtype=np.float64)
    return float(1 - batch.advantages.var(dtype=np.float64) / variance) if variance > 0 else None
