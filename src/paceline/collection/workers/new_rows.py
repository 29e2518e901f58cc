"""The rows of a rollout that a worker has filled since its last pause."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline.collection.protocols import Rollout
from paceline.envs.stepping.transitions import FinalObservation


class NewRows(NamedTuple):
    """It may be sent at every step, so it holds bytes, which pickle much faster than arrays."""

    start: int
    stop: int
    arrays: list[bytes]
    final_observations: list[FinalObservation]

    @classmethod
    def of(cls, rollout: Rollout, start: int, stop: int) -> "NewRows":
        arrays = [each.tobytes() for each in _slices(rollout, start, stop)]
        return cls(start, stop, arrays, rollout.transitions.finals_from(start))

    def copy_into(self, rollout: Rollout, envs: range) -> None:
        """Fill the columns `envs` of the rollout of all workers."""
        for rows, data in zip(_slices(rollout, self.start, self.stop), self.arrays, strict=True):
            columns = rows[:, envs.start : envs.stop]
            columns[...] = np.frombuffer(data, columns.dtype).reshape(columns.shape)
        if self.final_observations:
            finals = rollout.transitions.final_observations
            finals += [each._replace(env=envs[each.env]) for each in self.final_observations]
            finals.sort(key=lambda final: (final.row, final.env))


def _slices(rollout: Rollout, start: int, stop: int) -> list[NDArray[Any]]:
    """The parts of a rollout that a replay buffer reads for the steps from `start` up to `stop`."""
    transitions = rollout.transitions
    states = (transitions.observations, transitions.masks)
    steps = (rollout.actions, transitions.rewards, transitions.outcomes, transitions.valid)
    return [each[start : stop + 1] for each in states] + [each[start:stop] for each in steps]
