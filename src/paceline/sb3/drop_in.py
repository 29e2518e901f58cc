"""What every drop-in shares: choosing a device, and falling back to SB3's own code."""

import functools
import inspect
import sys
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces

from paceline.base.display import print_or_drop
from paceline.base.errors import NonFiniteError
from paceline.timing.data.evidence import Training
from paceline.timing.recording.recorder import announce_training

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm as _Base
else:
    _Base = object


class DivergedError(NonFiniteError, ValueError):
    """It is also a `ValueError`, which SB3 raises for NaN and its users' sweeps catch."""


def notify(message: str) -> None:
    print_or_drop(f"paceline: {message}", sys.stderr)


def reshape_to_space(observations: Any, space: Any, *batch_shape: int) -> Any:
    """Give observations their space's shape. SB3 accepts any shape with as many elements."""
    if isinstance(space, spaces.Dict):
        return {
            key: reshape_to_space(observations[key], subspace, *batch_shape)
            for key, subspace in space.items()
        }
    return np.asarray(observations).reshape((*batch_shape, *space.shape))


class DropIn(_Base):
    """A drop-in is `class SAC(DropIn, stable_baselines3.SAC, algorithm="sac")`."""

    _algorithm: ClassVar[str]
    _may_choose_device = False
    """Whether the user left `device` as "auto"."""
    _told: str | None = None
    """The unsupported feature that the user was last told of."""

    def __init_subclass__(cls, algorithm: str | None = None, **kwargs: Any) -> None:
        """Give a drop-in the constructor of SB3's class, with its signature."""
        super().__init_subclass__(**kwargs)
        if algorithm is None:  # It is a mixin, or a user's subclass.
            return
        cls._algorithm = algorithm
        sb3_init = cls.__bases__[-1].__init__  # type: ignore[misc]
        signature = inspect.signature(sb3_init)

        @functools.wraps(sb3_init)
        def initialize(self: DropIn, *args: Any, **kwargs: Any) -> None:
            arguments = signature.bind_partial(self, *args, **kwargs).arguments
            self._may_choose_device = arguments.get("device", "auto") == "auto"
            super(cls, self).__init__(*args, **kwargs)

        cls.__init__ = initialize  # type: ignore[method-assign,assignment]

    def _unsupported_feature(self) -> str | None:
        """Name the first thing in the model that the kernels do not support, or return None."""
        raise NotImplementedError

    def _setup_model(self) -> None:
        """With `device="auto"`, a model that can be fused stays on the CPU, where it is faster."""
        set_up = super()._setup_model  # type: ignore[safe-super]
        sb3_device = self.device
        if self._may_choose_device and sb3_device.type != "cpu":
            before = dict(vars(self))
            self.device = torch.device("cpu")
            set_up()
            if self._unsupported_feature() is None:
                return
            vars(self).update(before)  # SB3 would keep a replay buffer that is on the CPU.
        set_up()

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        announce_training(Training(self._algorithm))
        return super()._setup_learn(*args, **kwargs)

    def _is_fused(self) -> bool:
        """Whether the kernels support the model as it is now."""
        reason = self._unsupported_feature()
        self._tell(reason)
        return reason is None

    def _tell(self, reason: str | None) -> None:
        if reason is not None and reason != self._told:
            notify(f"this model runs on SB3's own code, at SB3's speed, because of {reason}.")
        self._told = reason

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_may_choose_device", "_told"]
