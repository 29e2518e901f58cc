"""Move a rollout's steps into the replay buffer, a few rows at a time."""

import functools
from collections.abc import Callable

import numpy as np

from paceline.collection.protocols import Rollout
from paceline.collection.teams.protocols import CONTINUES, OUTLASTS_ROLLOUT, TERMINATES, Experience
from paceline.envs.spaces.plan import SpacePlan
from paceline.envs.stepping.transitions import RUNNING, TERMINATED, TRUNCATED
from paceline.kernels.off_policy import replay
from paceline.training.replay.buffer import ReplayBuffer


def _bind_add(buffer: ReplayBuffer, n_columns: int) -> Callable[..., int]:
    return functools.partial(
        replay.add.unchecked(),
        buffer.records,
        buffer.records.view(np.uint8),
        buffer.successors,
        buffer.span,
        np.full(n_columns, -1, np.int64),
    )


class TransitionWriter:
    """It links the steps of the episodes in progress, so a new one is needed when they restart."""

    def __init__(self, buffer: ReplayBuffer, plan: SpacePlan, n_envs: int) -> None:
        self._add = _bind_add(buffer, n_envs)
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
        return self._add(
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


class ExperienceWriter:
    """Does the same for the continuous actions of many agents."""

    def __init__(self, buffer: ReplayBuffer, plan: SpacePlan) -> None:
        self._buffer = buffer
        self._add = _bind_add(buffer, 1)
        self._n_inputs = plan.observations.size
        self._latest: dict[int, int] = {}
        """For each trajectory that outlasted a rollout, the number of its last transition."""

    def add(self, experience: Experience) -> None:
        """The trajectories go in one after another, as if they were a single environment's."""
        order = experience.trajectories.argsort(kind="stable")
        n_samples = len(order)
        endings = experience.endings[order]
        outcomes = np.full(n_samples, TRUNCATED, np.uint8)
        outcomes[endings == CONTINUES] = RUNNING
        outcomes[endings == TERMINATES] = TERMINATED
        observations = np.zeros((n_samples + 1, 1, self._n_inputs), np.float32)
        observations[:-1, 0] = experience.observed.vectors[order]
        order_of_finals = experience.trajectories[experience.bootstraps].argsort(kind="stable")
        first_number = self._buffer.end
        self._add(
            observations,
            np.zeros((n_samples + 1, 1, 0), bool),
            experience.actions[order].reshape(n_samples, 1, -1),
            experience.rewards[order].reshape(n_samples, 1),
            outcomes.reshape(n_samples, 1),
            np.ones((n_samples, 1), bool),
            experience.next_observed.vectors[order_of_finals],
            np.zeros((len(order_of_finals), 0), bool),
            0,
            n_samples,
        )
        trajectories = experience.trajectories[order].tolist()
        for number, trajectory in enumerate(trajectories, first_number):
            if trajectory in self._latest:
                self._buffer.join(self._latest.pop(trajectory), number)
        for index in np.flatnonzero(endings == OUTLASTS_ROLLOUT).tolist():
            self._latest[trajectories[index]] = first_number + index
