"""Sample SB3's replay buffer into the memory that a fused learner reads."""

import functools
from typing import Any

import numpy as np

from paceline.envs.spaces.observations import FlatObservation
from paceline.envs.spaces.plan import SpacePlan
from paceline.sb3.drop_in import reshape_to_space
from paceline.sb3.support import is_patched, is_sb3s
from paceline.training.replay.buffer import ReplayBuffer

_PLAIN_BUFFERS = ("ReplayBuffer", "DictReplayBuffer", "NStepReplayBuffer")
"""These make tensors only in `to_torch`, as the last thing that `sample` does."""


class Minibatch:
    """A replay buffer of ours that holds exactly one minibatch of SB3's."""

    def __init__(self, plan: SpacePlan, space: Any, size: int) -> None:
        self.buffer = ReplayBuffer(plan, size, 0)
        self.buffer.span[1] = size
        self._space = space
        self._size = size
        records, layout = self.buffer.records, self.buffer.layout
        records[:, layout.next_mask :].view(np.uint8)[:] = 1
        both = records[:, : layout.action].reshape(size, 2, -1).swapaxes(0, 1)
        self._write_observations = plan.observations.writer(
            FlatObservation(both, np.zeros((2, size, 0), np.uint8))
        )
        self._actions = records[:, layout.action : layout.reward]
        self._rewards = records[:, layout.reward : layout.reward + 1]
        self._discounts = records[:, layout.bootstraps : layout.bootstraps + 1]
        self._source: Any = None
        self._sampler: Any = None

    def forget_source(self) -> None:
        """Have the next `sample` check SB3's buffer again, whose class may be patched by then."""
        self._source = self._sampler = None

    def sample(self, source: Any, vec_normalize: Any, gamma: float) -> None:
        if source is not self._source:
            self._source, self._sampler = source, _without_tensors(source)
        samples = self._sampler.sample(self._size, env=vec_normalize)
        for index, each in enumerate((samples.observations, samples.next_observations)):
            self._write_observations(index, reshape_to_space(each, self._space, self._size))
        self._actions[:] = np.asarray(samples.actions)
        self._rewards[:] = np.asarray(samples.rewards)
        discounts = getattr(samples, "discounts", None)  # Only n-step returns have their own.
        discounts = gamma if discounts is None else np.asarray(discounts)
        np.multiply(1 - np.asarray(samples.dones), discounts, self._discounts)


def _without_tensors(source: Any) -> Any:
    """Return a view of a plain buffer whose samples stay arrays, or any other buffer as it is.

    Making the tensors would take as long as the sampling itself.
    """
    if not is_sb3s(source, *_PLAIN_BUFFERS) or is_patched(source):
        return source
    kind: type = type(source)
    view: Any = object.__new__(_subclass_without_tensors(kind))
    view.__dict__ = source.__dict__
    return view


@functools.cache
def _subclass_without_tensors(kind: type) -> type:
    return type(kind.__name__, (kind,), {"to_torch": staticmethod(np.asarray)})
