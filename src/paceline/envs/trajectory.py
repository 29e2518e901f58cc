"""The arrays that `rollout` returns, and their conversion to a TensorDict."""

import importlib
import importlib.util
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The steps of a rollout, as arrays with a row for each step.

    For a vector environment, each array has a second axis for the environments. Observations and
    actions keep their space's types; a Dict or Tuple gives a dict or tuple of arrays. Times are in
    seconds.
    """

    observations: Any
    actions: Any
    rewards: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    next_observations: Any
    """The observation after each step. At the end of an episode, that is its final observation."""
    valid: NDArray[np.bool_]
    """False for a step in which next-step autoreset only reset, and ignored the action."""
    time_step: NDArray[np.float64]
    time_policy: NDArray[np.float64]
    time_reset: NDArray[np.float64]
    """The time of the reset that gave this row's observation, or 0 if there was none.

    It is NaN for a reset inside a vector environment's `step`, which cannot be timed.
    """

    @property
    def dones(self) -> NDArray[np.bool_]:
        return self.terminated | self.truncated

    def __len__(self) -> int:
        return len(self.rewards)

    def to_tensordict(self) -> Any:
        """Return a TensorDict with the layout of TorchRL's `env.rollout` and its `Timer`.

        The root holds what the policy saw and did, and `"next"` what the step returned. The batch
        size is [steps], or [n_envs, steps] for a vector environment, which also gets `"valid"`.
        This needs the `tensordict` package.
        """
        if importlib.util.find_spec("tensordict") is None:
            raise InputError("to_tensordict needs TensorDict: pip install tensordict")
        all_false = np.zeros((*self.rewards.shape, 1), bool)
        after_reset = self.time_reset != 0
        times = {"time_step": self.time_step, "time_policy": self.time_policy}
        root = {
            **_observation_entries(self._with_scalar_axes(self.observations)),
            "action": self._with_scalar_axes(self.actions),
            **dict.fromkeys(("done", "terminated", "truncated"), all_false),
            # In TorchRL, the root holds the times of the step before.
            **{
                name: np.where(after_reset, 0, np.roll(each, 1, axis=0)).astype(np.float32)
                for name, each in times.items()
            },
            "time_reset": self.time_reset.astype(np.float32),
            "next": {
                **_observation_entries(self._with_scalar_axes(self.next_observations)),
                "reward": self.rewards[..., None].astype(np.float32),
                "done": self.dones[..., None],
                "terminated": self.terminated[..., None],
                "truncated": self.truncated[..., None],
                **{name: each.astype(np.float32) for name, each in times.items()},
                "time_reset": np.zeros(self.rewards.shape, np.float32),
            },
        }
        is_vector = self.rewards.ndim == 2
        if is_vector:
            root["valid"] = self.valid[..., None]
        tensordict = importlib.import_module("tensordict")
        data = tensordict.TensorDict(_copy_with_text_keys(root), self.rewards.shape)
        if is_vector:
            data = data.permute(1, 0).contiguous()
        return data.refine_names(..., "time")

    def _with_scalar_axes(self, value: Any) -> Any:
        """Add a last axis to the values of each scalar Box, to which TorchRL gives shape [1]."""
        if isinstance(value, dict):
            return {key: self._with_scalar_axes(each) for key, each in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._with_scalar_axes, value))
        is_scalar_box = value.dtype.kind == "f" and value.ndim == self.rewards.ndim
        return value[..., None] if is_scalar_box else value


def _observation_entries(observations: Any) -> dict[Any, Any]:
    """TorchRL puts the keys of a Dict observation directly beside "action" and "reward"."""
    return observations if isinstance(observations, dict) else {"observation": observations}


def _copy_with_text_keys(value: Any) -> Any:
    """Copy nested arrays into dicts whose keys are text, since TensorDict takes no others."""
    if isinstance(value, tuple):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return {str(key): _copy_with_text_keys(each) for key, each in value.items()}
    return value.copy()
