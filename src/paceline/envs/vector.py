"""Step a Gymnasium vector environment the same way in all three autoreset modes."""

import copy
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from numpy.typing import NDArray

from paceline.base.errors import InputError
from paceline.envs.adapters.atari import AtariGames
from paceline.envs.layout import Leaf, Node
from paceline.envs.masks import INFO_KEY, masks_in_vector_info, vector_mask_method
from paceline.envs.results import RESET, STEP, MalformedResultError, malformed, where
from paceline.envs.writers import MALFORMED, Writer

Flags = NDArray[np.bool_]


def autoreset_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    # Some environments share one metadata dict between instances, so the attribute comes first.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    return AutoresetMode(mode or AutoresetMode.NEXT_STEP)


class VectorStep(NamedTuple):
    observations: Any
    """What the policy sees next. In next-step mode, that is an ended episode's last."""
    rewards: NDArray[np.float64]
    terminated: Flags
    truncated: Flags
    valid: Flags
    """False for the made-up transition that next-step mode yields while it resets."""
    finals: dict[int, Any]
    """The true last observation of each episode that ended."""
    stepped_at: float
    """The clock when `step` returned. Any reset that we made ourselves came after."""
    hidden_resets: Flags
    info: Any


class VectorStepper:
    def __init__(
        self, env: VectorEnv[Any, Any, Any], label: str, node: Node, steps: int = 0
    ) -> None:
        self.mode = autoreset_mode(env)
        self.steps = steps
        self.masks: list[Any] | None = None
        """Each environment's mask for the next action; None for no mask, or for none at all."""
        self.resetting = np.zeros(env.num_envs, bool)
        """The environments whose next action is ignored."""
        self._env, self._label, self._node = env, label, node
        self._mask_method = vector_mask_method(env)
        self._none = np.zeros(env.num_envs, bool)

    def reset(self, seeds: Sequence[int] | None, write: Writer, index: int) -> Any:
        """Reset every environment. The observations are returned, and written to `index`."""
        takes_list = isinstance(self._env.unwrapped, SyncVectorEnv | AsyncVectorEnv | AtariGames)
        seed: Any = seeds if seeds is None else list(seeds) if takes_list else seeds[0]
        self.resetting = self._none
        observations, info = self._read_reset(self._env.reset(seed=seed), write, index)
        self._read_masks(info)
        return observations

    def step(self, actions: Any, write: Writer, index: int) -> VectorStep:
        """Take a step. What the policy sees next is also written to `index`."""
        self.steps += 1
        result = self._env.step(actions)
        stepped_at = perf_counter()
        try:
            observations, rewards, terminated, truncated, info = result
            write(index, observations)
            rewards = self._one_each(rewards, np.float64)
            terminated, truncated = (
                self._one_each(terminated, bool),
                self._one_each(truncated, bool),
            )
            done = terminated | truncated
            finals = {i: self._final(observations, info, i) for i in done.nonzero()[0].tolist()}
        except MALFORMED as error:
            raise self._malformed(result, STEP, error) from None
        valid, hidden, reset_info = ~self.resetting, done, None
        if self.mode == AutoresetMode.NEXT_STEP:
            hidden, self.resetting = self.resetting, done
        elif self.mode == AutoresetMode.DISABLED:
            hidden = self._none
            if finals:
                reset = self._env.reset(options={"reset_mask": done.copy()})
                observations, reset_info = self._read_reset(reset, write, index)
        self._read_masks(info, reset_info, done)
        rewards[~valid] = 0
        return VectorStep(
            observations, rewards, terminated, truncated, valid, finals, stepped_at, hidden, info
        )

    def place(self, index: int | None = None) -> str:
        return where(self._label, index, self.steps)

    def _one_each(self, values: Any, dtype: type) -> NDArray[Any]:
        return np.array(values, dtype).reshape(self._env.num_envs)

    def _final(self, observations: Any, info: Any, index: int) -> Any:
        if self.mode != AutoresetMode.SAME_STEP:
            return _copy_row(self._node, observations, index)
        if "final_obs" not in info:
            raise MalformedResultError(
                "an episode ended in same-step mode without info['final_obs']"
            )
        finals = info["final_obs"]
        is_per_env = getattr(finals, "dtype", None) == np.dtype(object) or isinstance(finals, list)
        return copy.deepcopy(finals[index]) if is_per_env else _copy_row(self._node, finals, index)

    def _read_reset(self, result: Any, write: Writer, index: int) -> tuple[Any, Any]:
        try:
            observations, info = result
            write(index, observations)
        except MALFORMED as error:
            raise self._malformed(result, RESET, error) from None
        return observations, info

    def _read_masks(self, info: Any, reset_info: Any = None, was_reset: Any = None) -> None:
        n_envs = self._env.num_envs
        if self._mask_method is not None:
            masks = list(self._mask_method())
        elif INFO_KEY in info or INFO_KEY in (reset_info or ()):
            masks = masks_in_vector_info(info, n_envs)
            for index, mask in enumerate(masks_in_vector_info(reset_info or {}, n_envs)):
                if reset_info is not None and was_reset[index]:
                    masks[index] = mask
        else:
            self.masks = None
            return
        self.masks = [
            None if skip else mask for mask, skip in zip(masks, self.resetting, strict=True)
        ]

    def _malformed(self, result: Any, fields: tuple[str, ...], cause: Exception) -> InputError:
        return malformed(result, fields, self._node, cause, (self._env.num_envs,))


def _copy_row(node: Node, batch: Any, index: int) -> Any:
    if isinstance(node, Leaf):
        return np.array(batch[index])
    row = {key: _copy_row(child, batch[key], index) for key, child in node.items}
    return row if node.kind == "dict" else tuple(row.values())
