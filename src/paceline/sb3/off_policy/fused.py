"""What the drop-ins for SAC, TD3 and DQN share.

SB3's own code collects the transitions, explores, fills the buffer and samples it. Only the
policy's forward pass and the updates are replaced.
"""

from numbers import Integral
from typing import TYPE_CHECKING, Any

from paceline.sb3.drop_in import DropIn
from paceline.sb3.off_policy.adapter import ModelAdapter
from paceline.sb3.off_policy.support import optimizers_of, unsupported_features

if TYPE_CHECKING:
    from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm as _Base
else:
    _Base = object

_SET_MODE = "set_training_mode"
_UPDATES_BETWEEN_CHECKS = 100
"""A model that is not fused is checked again after this many calls of `train`."""


class OffPolicyDropIn(DropIn, _Base):
    _adapter: ModelAdapter | None = None
    _calls_until_check = 0
    _is_learning = False
    _is_choosing_action = False
    """Whether `predict` is being called to collect a transition."""

    def _unsupported_feature(self) -> str | None:
        return next(unsupported_features(self), None)

    def _fused_updates(self, adapter: ModelAdapter, gradient_steps: int) -> None:
        """Do the work of SB3's `train`, once the learning rate is set."""
        raise NotImplementedError

    def _current_adapter(self, batch_size: int) -> ModelAdapter | None:
        """Return the adapter for the model as it is now, or None if the model cannot be fused."""
        adapter = self._adapter
        if adapter is not None:
            has_same_sizes = (
                adapter.batch_size == batch_size and adapter.actor.n_envs == self.n_envs
            )
            if has_same_sizes and adapter.shared.is_intact():
                return adapter
            self._drop_adapter()
        self._calls_until_check -= 1
        if self._is_learning and self._calls_until_check > 0:
            return None
        # With a size that is no count, SB3's own code raises what it always does.
        if not isinstance(batch_size, Integral) or batch_size < 1 or not self._is_fused():
            self._calls_until_check = _UPDATES_BETWEEN_CHECKS
            return None
        self._adapter = ModelAdapter(self, self._algorithm, batch_size)
        return self._adapter

    def _drop_adapter(self) -> None:
        if self._adapter is not None:
            self._adapter.rest()
        self._adapter = None
        self._calls_until_check = 0

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if seed is not None:
            self._drop_adapter()  # The next one draws its keys from the seeded generator.

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        if self._adapter is not None and not self._is_fused():  # A class may have been patched.
            self._drop_adapter()
        self._current_adapter(self.batch_size)
        was_learning, self._is_learning = self._is_learning, True
        try:
            return super().learn(*args, **kwargs)
        finally:
            self._is_learning = was_learning
            if self._adapter is not None:
                self._adapter.rest()

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> Any:
        # A subclass's own `train` may have changed the model, and never reach our check.
        if self._adapter is not None and "_algorithm" not in vars(type(self)):
            self._current_adapter(self._adapter.batch_size)
        attributes = vars(self.policy)
        can_skip = self._adapter is not None and not self._adapter.shared.is_in_training_mode()
        if not can_skip or _SET_MODE in attributes:
            return super().collect_rollouts(*args, **kwargs)
        # SB3 first puts each module in evaluation mode, which takes longer than a step. They are in
        # it already, so that one call only removes its own stand-in, before any callback runs.
        stand_in = attributes[_SET_MODE] = lambda _mode: attributes.pop(_SET_MODE)
        try:
            return super().collect_rollouts(*args, **kwargs)
        finally:
            if attributes.get(_SET_MODE) is stand_in:
                del attributes[_SET_MODE]

    def _sample_action(self, *args: Any, **kwargs: Any) -> Any:
        self._is_choosing_action = self._is_learning
        try:
            return super()._sample_action(*args, **kwargs)
        finally:
            self._is_choosing_action = False

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> Any:
        is_fused = self._is_choosing_action and observation is self._last_obs and not deterministic
        if not is_fused or self._adapter is None:
            return super().predict(observation, state, episode_start, deterministic)
        return self._fused_actions(self._adapter, observation), state

    def _fused_actions(self, adapter: ModelAdapter, observations: Any) -> Any:
        return adapter.actor.act(observations)

    def _train_if_fused(self, gradient_steps: int, batch_size: int) -> bool:
        """Return False if SB3's own `train` has to do the work."""
        adapter = self._current_adapter(batch_size) if gradient_steps > 0 else None
        if adapter is None:
            return False
        optimizers = list(optimizers_of(self).values())
        self._update_learning_rate(optimizers if len(optimizers) > 1 else optimizers[0])
        rate, *other_rates = {float(each.param_groups[0]["lr"]) for each in optimizers}
        if other_rates:
            self._tell("optimisers with different learning rates")
            adapter.rest()
            return False
        adapter.learner.set_learning_rate(rate)
        try:
            self._fused_updates(adapter, gradient_steps)
        finally:
            if not self._is_learning:
                adapter.rest()
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        return True

    def _excluded_save_params(self) -> list[str]:
        own = ["_adapter", "_calls_until_check", "_is_learning", "_is_choosing_action"]
        return [*super()._excluded_save_params(), *own]
