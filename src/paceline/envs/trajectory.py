"""What `rollout` returns."""

import importlib
import importlib.util
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Arrays with a row for each step, and for a vector environment a second axis for its copies.

    Observations and actions keep their space's types; a Dict or Tuple gives a dict or tuple of
    arrays. Times are in seconds.
    """

    observations: Any
    actions: Any
    rewards: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    next_observations: Any
    """What the step returned: at an episode's end its last observation, not the next's first."""
    valid: NDArray[np.bool_]
    """False for the transition that next-step autoreset makes up after each episode."""
    time_step: NDArray[np.float64]
    time_policy: NDArray[np.float64]
    time_reset: NDArray[np.float64]
    """The reset that gave this row's observation: 0 if there was none, NaN if it was hidden."""

    @property
    def dones(self) -> NDArray[np.bool_]:
        return self.terminated | self.truncated

    def __len__(self) -> int:
        return len(self.rewards)

    def to_tensordict(self) -> Any:
        """The layout of TorchRL's `env.rollout` with its `Timer`. Needs `tensordict`.

        The root holds what the policy saw and did, and `"next"` what the step returned. The batch
        size is [steps], or [n_envs, steps] for a vector environment, which also gets `"valid"`.
        """
        if importlib.util.find_spec("tensordict") is None:
            raise InputError("to_tensordict needs TensorDict: pip install tensordict")
        no_flag = np.zeros((*self.rewards.shape, 1), bool)
        after_reset = self.time_reset != 0
        times = {"time_step": self.time_step, "time_policy": self.time_policy}
        root = {
            **_at_top_level(self._widened(self.observations)),
            "action": self._widened(self.actions),
            **dict.fromkeys(("done", "terminated", "truncated"), no_flag),
            **{
                name: np.where(after_reset, 0, np.roll(each, 1, axis=0)).astype(np.float32)
                for name, each in times.items()
            },
            "time_reset": self.time_reset.astype(np.float32),
            "next": {
                **_at_top_level(self._widened(self.next_observations)),
                "reward": self.rewards[..., None].astype(np.float32),
                "done": self.dones[..., None],
                "terminated": self.terminated[..., None],
                "truncated": self.truncated[..., None],
                **{name: each.astype(np.float32) for name, each in times.items()},
                "time_reset": np.zeros(self.rewards.shape, np.float32),
            },
        }
        if self.rewards.ndim == 2:
            root["valid"] = self.valid[..., None]
        data = importlib.import_module("tensordict").TensorDict(_nested(root), self.rewards.shape)
        return (data.permute(1, 0).contiguous() if self.rewards.ndim == 2 else data).refine_names(
            ..., "time"
        )

    def _widened(self, value: Any) -> Any:
        """TorchRL gives a scalar Box the shape [1]."""
        if isinstance(value, dict):
            return {key: self._widened(each) for key, each in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._widened, value))
        is_scalar_box = value.dtype.kind == "f" and value.ndim == self.rewards.ndim
        return value[..., None] if is_scalar_box else value


def _at_top_level(observations: Any) -> dict[Any, Any]:
    return observations if isinstance(observations, dict) else {"observation": observations}


def _nested(value: Any) -> Any:
    """Copies under text keys, which are all that TensorDict takes."""
    if isinstance(value, tuple):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return {str(key): _nested(each) for key, each in value.items()}
    return value.copy()
