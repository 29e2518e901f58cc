"""Turn one group's experience into a batch, following each agent's own trajectory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.algorithms.ppo import gae
from paceline.algorithms.ppo.learner import Batch, Learner
from paceline.algorithms.ppo.settings import PPOSettings
from paceline.collection.teams.protocols import CONTINUES, OUTLASTS_ROLLOUT, Experience
from paceline.kernels.scan import Doubles, running_sums
from paceline.networks.policy import Policy
from paceline.training.normalizing import clip_and_scale, normalize_rewards, with_observations
from paceline.training.state import TrainingState


class _Trajectories:
    """Lays samples out as one column of steps, in which each trajectory follows the one before."""

    def __init__(self, experience: Experience) -> None:
        self._order = experience.trajectories.argsort(kind="stable")
        self._places = self._order.argsort()
        self.ends = self.column(experience.endings != CONTINUES)
        """Which steps are the last that their trajectories have in this rollout."""

    def column(self, samples: NDArray[Any]) -> NDArray[Any]:
        return np.expand_dims(samples[self._order], 1)

    def samples(self, column: NDArray[Any]) -> NDArray[Any]:
        return column.ravel().take(self._places)


class TeamBatchMaker:
    """It follows a group's episodes in progress, so a new one is needed when they restart."""

    def __init__(self, settings: PPOSettings, learner: Learner) -> None:
        self._settings = settings
        self._learner = learner
        self._carried_returns: dict[int, float] = {}
        """For each trajectory that outlasted a rollout, γ times its discounted return so far."""

    def make_batch(
        self, experience: Experience, collected_by: Policy, state: TrainingState
    ) -> tuple[Batch, TrainingState]:
        """Return the batch, and `state` with the experience added to its normalisers."""
        settings = self._settings
        trajectories = _Trajectories(experience)
        rewards = clip_and_scale(experience.rewards, settings)
        if settings.normalize_reward:
            returns = self._discounted_returns(rewards, experience, trajectories)
            rewards, state = normalize_rewards(rewards, returns, settings, state)
        state = with_observations(experience.observed.vectors, state)

        inputs = collected_by.inputs(experience.observed.vectors)
        values, bootstrap_values = experience.values, experience.next_values
        if collected_by.spec.extractor is None:  # An MLP acts without its critic.
            values = self._learner.values(inputs)
            if len(bootstrap_values):
                next_inputs = collected_by.inputs(experience.next_observed.vectors)
                bootstrap_values = self._learner.values(next_inputs)
        value_column = trajectories.column(values)
        # Within a trajectory, a step leads to the next in the column. A termination leads to 0.
        next_values = np.zeros(len(values))
        next_values[experience.bootstraps] = bootstrap_values
        next_column = np.where(
            trajectories.ends, trajectories.column(next_values), np.roll(value_column, -1, axis=0)
        )
        ends = trajectories.ends
        if settings.time_horizon is not None:
            ends = ends | trajectories.column(experience.lengths % settings.time_horizon == 0)
        advantage_column = gae.advantages(
            trajectories.column(rewards),
            value_column,
            next_column,
            ends,
            settings.gamma,
            settings.gae_lambda,
        )
        advantages = trajectories.samples(advantage_column)
        with np.errstate(over="ignore"):  # The learner reports a loss that is not finite.
            batch = Batch(
                inputs=inputs,
                returns=(advantages + values).astype(np.float32),
                values=values,
                advantages=advantages.astype(np.float32),
                log_probs=experience.log_probs,
                actions=experience.actions,
                masks=experience.masks,
                pixels=experience.observed.pixels,
                hidden_states=experience.hidden_states,
                episodes=experience.trajectories,
            )
        return batch, state

    def _discounted_returns(
        self, rewards: Doubles, experience: Experience, trajectories: _Trajectories
    ) -> Doubles:
        """Return G[t] = reward[t] + γ G[t - 1] along each trajectory, as `RewardScaler` does."""
        gamma = self._settings.gamma
        terms = rewards.copy()
        numbers, firsts = np.unique(experience.trajectories, return_index=True)
        terms[firsts] += [self._carried_returns.pop(number, 0.0) for number in numbers.tolist()]
        column = running_sums(trajectories.column(terms), trajectories.ends, gamma, np.zeros(1))
        returns: Doubles = trajectories.samples(column)
        goes_on = experience.endings == OUTLASTS_ROLLOUT
        carried = (returns[goes_on] * gamma).tolist()
        self._carried_returns.update(
            zip(experience.trajectories[goes_on].tolist(), carried, strict=True)
        )
        return returns
