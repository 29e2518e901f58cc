"""Step a Gymnasium vector environment in the same way, whichever autoreset mode it has.

- In next-step mode, the step after an episode's end ignores the action, and only resets.
- In same-step mode, the step that ends an episode also resets. It returns the next episode's first
  observation, and puts the final one in `info["final_obs"]`.
- With autoreset disabled, `VectorStepper` resets the environments whose episodes ended.

In the first two modes a reset is hidden: it happens inside `step`, so it cannot be timed.
"""

import copy
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from numpy.typing import NDArray

from paceline.base.errors import InputError
from paceline.envs.adapters.atari import AtariGames
from paceline.envs.errors import CONVERSION_ERRORS, MalformedResultError
from paceline.envs.results import RESET_FIELDS, STEP_FIELDS, describe_location, malformed_result
from paceline.envs.spaces.layout import Leaf, Node
from paceline.envs.spaces.plan import MASK_KEY
from paceline.envs.spaces.writers import Writer
from paceline.envs.stepping.infos import info_of_one_env
from paceline.envs.stepping.masks import masks_in_vector_info, vector_mask_method
from paceline.envs.vector_info import as_dict_of_arrays

Flags = NDArray[np.bool_]


def autoreset_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    # Some environments share one metadata dict between instances, so the attribute comes first.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    return AutoresetMode(mode or AutoresetMode.NEXT_STEP)


class VectorStep(NamedTuple):
    """The result of one step. Each array has an entry for each environment."""

    observations: Any
    """What the policy sees next. In next-step mode, that may be an episode's final observation."""
    rewards: NDArray[np.float64]
    terminated: Flags
    truncated: Flags
    valid: Flags
    """False where next-step autoreset only reset the environment, and ignored the action."""
    ended: Flags
    final_observations: dict[int, Any]
    """The last observation of each episode that ended, by the index of its environment.

    Those of terminated episodes are there only if the stepper `keeps_terminal_observations`.
    """
    stepped_at: float
    """The time at which `step` returned. With autoreset disabled, the resets come after it."""
    hidden_resets: Flags
    """Which environments were reset inside `step`."""
    info: Any
    """It is in Gymnasium's layout, also if the environment gave a list."""


class VectorStepper:
    """Steps a vector environment, and keeps track of its resets and action masks."""

    def __init__(self, env: VectorEnv[Any, Any, Any], label: str, observation_space: Node) -> None:
        self.mode = autoreset_mode(env)
        self.steps = 0
        """The number of calls to `step`, for error messages."""
        self.masks: Any = None
        """Each environment's mask for its next action, or None in place of a missing mask.

        It is a list, an array with a row for each, or None if the vector gives no masks.
        """
        self.resetting = np.zeros(env.num_envs, bool)
        """Which environments the next step will reset, ignoring their actions."""
        self.keeps_terminal_observations = True
        self.keeps_final_masks = False
        self.final_masks: dict[int, Any] = {}
        """If they are kept, the last mask of each episode that has just ended, or None."""
        self._env = env
        self._label = label
        self._observation_space = observation_space
        self._mask_method = vector_mask_method(env)
        self._shape = (env.num_envs,)
        self._all_false = np.zeros(env.num_envs, bool)

    def reset(self, seeds: Sequence[int] | None, write: Writer, row: int) -> Any:
        """Reset every environment. Write the observations to `row`, and return them."""
        seed: Any = None
        if seeds is not None:
            kinds_that_take_a_list = SyncVectorEnv | AsyncVectorEnv | AtariGames
            takes_list = isinstance(self._env.unwrapped, kinds_that_take_a_list)
            seed = list(seeds) if takes_list else seeds[0]
        self.resetting = self._all_false
        observations, info = self._read_reset(self._env.reset(seed=seed), write, row)
        self._read_masks(info)
        return observations

    def step(self, actions: Any, write: Writer, row: int) -> VectorStep:
        """Take a step, and write the observations that the policy sees next to `row`."""
        self.steps += 1
        result = self._env.step(actions)
        stepped_at = perf_counter()
        try:
            observations, rewards, terminated, truncated, raw_info = result
            write(row, observations)
            info = as_dict_of_arrays(raw_info, self._env.num_envs)
            rewards = self._one_per_env(rewards, np.float64)
            terminated = self._one_per_env(terminated, bool)
            truncated = self._one_per_env(truncated, bool)
            ended = terminated | truncated
            kept = ended if self.keeps_terminal_observations else ended ^ terminated
            final_observations = {}
            for i in kept.nonzero()[0].tolist():
                final_observations[i] = self._final_observation(observations, info, i)
        except CONVERSION_ERRORS as error:
            raise self._malformed(result, STEP_FIELDS, error) from None
        if final_observations and self.keeps_final_masks:
            self.final_masks = self._read_final_masks(info, list(final_observations))
        was_resetting = self.resetting
        reset_info = None
        if self.mode == AutoresetMode.NEXT_STEP:
            hidden_resets = self.resetting
            self.resetting = ended
        elif self.mode == AutoresetMode.DISABLED:
            hidden_resets = self._all_false
            if ended.any():
                reset_result = self._env.reset(options={"reset_mask": ended.copy()})
                observations, reset_info = self._read_reset(reset_result, write, row)
        else:
            hidden_resets = ended
        self._read_masks(info, reset_info, ended)
        rewards[was_resetting] = 0
        return VectorStep(
            observations,
            rewards,
            terminated,
            truncated,
            ~was_resetting,
            ended,
            final_observations,
            stepped_at,
            hidden_resets,
            info,
        )

    def location(self) -> str:
        """Name the vector environment and its current step, as the start of an error message."""
        return describe_location(self._label, None, self.steps)

    def _one_per_env(self, values: Any, dtype: type) -> NDArray[Any]:
        """Copy `values` into a flat array. It fails unless there is one for each environment."""
        array: NDArray[Any] = np.array(values, dtype)
        return array if array.shape == self._shape else array.reshape(self._shape)

    def _final_observation(self, observations: Any, info: Any, index: int) -> Any:
        """Copy the last observation of the episode that environment `index` has just ended."""
        if self.mode != AutoresetMode.SAME_STEP:
            return _copy_from_batch(self._observation_space, observations, index)
        if "final_obs" not in info:
            raise MalformedResultError(
                "an episode ended in same-step mode without info['final_obs']"
            )
        finals = info["final_obs"]
        # These are either separate objects, one for each environment, or batched like observations.
        if getattr(finals, "dtype", None) == np.dtype(object) or isinstance(finals, list):
            return copy.deepcopy(finals[index])
        return _copy_from_batch(self._observation_space, finals, index)

    def _read_reset(self, result: Any, write: Writer, row: int) -> tuple[Any, Any]:
        try:
            observations, info = result
            write(row, observations)
        except CONVERSION_ERRORS as error:
            raise self._malformed(result, RESET_FIELDS, error) from None
        return observations, as_dict_of_arrays(info, self._env.num_envs)

    def _read_masks(self, info: Any, reset_info: Any = None, was_reset: Any = None) -> None:
        """Update `masks`. If a reset followed the step, those that `was_reset` use `reset_info`."""
        (n_envs,) = self._shape
        if self._mask_method is not None:
            masks = self._mask_method()
        elif MASK_KEY in info and reset_info is None and _has_mask_of_each(info):
            masks = info[MASK_KEY]
        elif MASK_KEY in info or MASK_KEY in (reset_info or ()):
            masks = masks_in_vector_info(info, n_envs)
            if reset_info is not None:
                for index, mask in enumerate(masks_in_vector_info(reset_info or {}, n_envs)):
                    if was_reset[index]:
                        masks[index] = mask
        else:
            self.masks = None
            return
        # A finished episode may have no legal action, and its next action is ignored anyway.
        if _is_table(masks) and len(masks) == n_envs:
            self.masks = masks.copy()
            self.masks[self.resetting] = 1
            return
        self.masks = [
            None if is_resetting else mask
            for mask, is_resetting in zip(masks, self.resetting, strict=True)
        ]

    def _read_final_masks(self, info: Any, ended: list[int]) -> dict[int, Any]:
        if self.mode == AutoresetMode.SAME_STEP:
            # These environments have been reset already, so their method would give the new mask.
            if "final_info" not in info:
                return {}
            return {i: info_of_one_env(info, i, [MASK_KEY], True).get(MASK_KEY) for i in ended}
        if self._mask_method is not None:
            return dict(enumerate(self._mask_method()))
        return dict(enumerate(masks_in_vector_info(info, self._env.num_envs)))

    def _malformed(self, result: Any, fields: tuple[str, ...], cause: Exception) -> InputError:
        return malformed_result(result, fields, self._observation_space, cause, self._shape)


def _is_table(masks: Any) -> bool:
    """Whether the masks are one array of numbers, with a flat row for each environment."""
    return isinstance(masks, np.ndarray) and masks.ndim == 2 and masks.dtype.kind in "biuf"


def _has_mask_of_each(info: Any) -> bool:
    return _is_table(info[MASK_KEY]) and bool(np.all(info.get(f"_{MASK_KEY}", True)))


def _copy_from_batch(space: Node, batch: Any, index: int) -> Any:
    """Copy one environment's observation out of a batch, which may be nested."""
    if isinstance(space, Leaf):
        return np.array(batch[index])
    parts = {key: _copy_from_batch(child, batch[key], index) for key, child in space.items}
    return parts if space.kind == "dict" else tuple(parts.values())
