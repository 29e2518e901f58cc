"""Step single environments one after another. This is the hot loop of training."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from paceline.base.closing import close_each
from paceline.base.errors import InputError, did_you_mean
from paceline.envs.errors import CONVERSION_ERRORS
from paceline.envs.results import (
    RESET_FIELDS,
    STEP_FIELDS,
    add_location_to_errors,
    as_reward,
    describe_location,
    malformed_result,
)
from paceline.envs.spaces.observations import FlatObservation
from paceline.envs.spaces.plan import MASK_KEY, SpacePlan
from paceline.envs.spaces.writers import Writer
from paceline.envs.stepping.infos import SUCCESS_KEY, InfoSums, read_success
from paceline.envs.stepping.masks import mask_method, warn_of_misnamed_mask
from paceline.envs.stepping.transitions import (
    NO_PAUSES,
    PHASES_OF_A_STEP,
    TERMINATED,
    TRUNCATED,
    EnvInfo,
    FinalObservation,
    Pauses,
    ProgressCallback,
    Transitions,
)
from paceline.timing.account import Phase
from paceline.timing.recording.laps import charge_readings
from paceline.timing.recording.recorder import Recorder


def _flat_memoryview(array: NDArray[np.float64]) -> Any:
    """Return a flat view of a contiguous array. It stores a float faster than the array does."""
    return array.ravel().data


class SingleBatch:
    """An `EnvBatch` of ordinary Gymnasium environments.

    `indices` are their numbers within the run, and `label` is what error messages call them.
    """

    def __init__(
        self,
        envs: list[gym.Env[Any, Any]],
        info: EnvInfo,
        indices: range,
        label: str,
        owns_envs: bool,
    ) -> None:
        self.info = info
        self._envs = envs
        self._indices = indices
        self._label = label
        self._owns_envs = owns_envs
        self._plan = SpacePlan(info.spaces)
        self._has_discrete_actions = bool(self._plan.actions.heads)
        self._mask_methods = [
            mask_method(env) if self._has_discrete_actions else None for env in envs
        ]
        self._steps_per_env = 0

    def start(self, plan: SpacePlan, seeds: Sequence[int], steps: int) -> Transitions:
        self._plan = plan
        self._steps_per_env = steps
        self._flatten_mask = plan.actions.mask_reader(self.info.spaces.action)
        into = Transitions.empty(plan, 0, len(self._envs))
        write = self._writer(into.observed.at(0), into.masks[0])
        for i, seed in enumerate(seeds):
            with add_location_to_errors(functools.partial(self.location, i, 0)):
                self._reset(i, seed, write, into.masks[0], i)
        return into

    def run(
        self,
        into: Transitions,
        act: Callable[[int], Any],
        env_actions: NDArray[np.float64],
        max_steps: int,
        recorder: Recorder,
        on_progress: ProgressCallback,
        pauses: Pauses = NO_PAUSES,
    ) -> int:
        n_envs = len(self._envs)
        rows = min(len(into.rewards), (max_steps + n_envs - 1) // n_envs)
        # One index is faster than two, so these views are indexed by `cell` = row * n_envs + i.
        # The observation and the mask that follow a step are at `cell + n_envs`.
        write, masks, rewards = self._flat_views(into)
        # For each row, the clock is read when each of these phases ends. `slot` indexes the flat
        # view of the readings. A phase that did not take place keeps a reading of 0.
        phases: list[Phase] = [pauses.phase, "policy", *PHASES_OF_A_STEP * n_envs]
        readings = np.zeros((rows, len(phases)))
        flat_readings = _flat_memoryview(readings)
        clock = recorder.clock
        per_env = self._prepare_steps(into.sums, env_actions)
        row = i = cell = slot = 0
        pause_rows = iter(pauses.rows)
        next_pause = next(pause_rows, -1)
        next_progress_at = on_progress(0)
        with contextlib.ExitStack() as stack:
            stack.callback(charge_readings, recorder, readings, phases)
            # The step count does not include this run yet, so the current step lies ahead of it.
            stack.enter_context(add_location_to_errors(lambda: self.location(i, -row - 1)))
            for row in range(rows):
                if row == next_pause:
                    pauses.call(row)
                    next_pause = next(pause_rows, -1)
                    flat_readings[slot] = clock()
                if act(row):
                    rows = row
                    break
                flat_readings[slot + 1] = clock()
                slot += 2
                for i, step, read_action, has_mask_method in per_env:
                    result = step(read_action())
                    try:
                        observation, reward, terminated, truncated, info = result
                        rewards[cell] = reward if isinstance(reward, float) else as_reward(reward)
                        write(cell + n_envs, observation)
                        ended = bool(terminated or truncated)
                        has_mask = MASK_KEY in info or has_mask_method
                    except CONVERSION_ERRORS as error:
                        raise self._malformed(result, STEP_FIELDS, error) from None
                    if ended:
                        flat_readings[slot] = clock()
                        self._end_episode(into, row, i, bool(terminated), info)
                        if SUCCESS_KEY in info:
                            into.successes[row, i] = read_success(info)
                        self._reset(i, None, write, masks, cell + n_envs)
                        now = flat_readings[slot + 1] = clock()
                    else:
                        if has_mask:
                            self._store_mask(i, info, masks, cell + n_envs)
                        now = flat_readings[slot] = clock()
                    cell += 1
                    if now >= next_progress_at:
                        next_progress_at = on_progress(cell)
                        flat_readings[slot + 2] = clock()
                    slot += 3
        self._steps_per_env += rows
        return rows

    def _flat_views(self, into: Transitions) -> tuple[Writer, NDArray[np.bool_], Any]:
        """Return an observation writer, the masks and the rewards, with rows and envs merged."""
        n_cells = len(into.observations) * len(self._envs)
        observed = FlatObservation(
            into.observations.reshape(n_cells, into.observations.shape[2]),
            into.pixels.reshape(n_cells, into.pixels.shape[2]),
        )
        masks = into.masks.reshape(n_cells, self._plan.actions.n_logits)
        return self._writer(observed, masks), masks, _flat_memoryview(into.rewards)

    def _writer(self, observed: FlatObservation, masks: NDArray[np.bool_]) -> Writer:
        """Make the writer of observations. It also stores the masks that they hold."""
        write = self._plan.observations.writer(observed)
        columns = self._plan.mask_columns
        if columns is None:
            return write
        has_one_head = len(self._plan.actions.heads) == 1

        def write_with_mask(cell: int, observation: Any) -> None:
            write(cell, observation)
            flags = observed.vectors[cell].take(columns)
            is_usable = has_one_head and np.count_nonzero(flags)  # This saves a slower call.
            masks[cell] = flags if is_usable else self._plan.masks_in(observed.vectors[cell])

        return write_with_mask

    def _prepare_steps(
        self, sums: list[InfoSums], env_actions: NDArray[np.float64]
    ) -> list[tuple[int, Callable[[Any], Any], Callable[[], Any], bool]]:
        """Look up what the loop needs for each environment, so that a step looks up nothing.

        That is its index, its `step`, the reader of its action, and whether it has a mask method.
        """
        per_env = []
        for i, env in enumerate(self._envs):
            step = sums[i].wrap_step(env.step) if sums else env.step
            read_action = self._plan.actions.reader(env_actions[i])
            per_env.append((i, step, read_action, self._mask_methods[i] is not None))
        return per_env

    def _end_episode(
        self, into: Transitions, row: int, i: int, terminated: bool, info: Any
    ) -> None:
        into.outcomes[row, i] = TERMINATED if terminated else TRUNCATED
        if not terminated:  # The reset is about to overwrite the final observation.
            observation = into.observed.at((row + 1, i)).copy()
            mask = None
            if into.keeps_final_masks:
                mask = self._read_mask(i, info)
                if mask is None:
                    mask = self._plan.masks_in(observation.vectors)
            into.final_observations.append(FinalObservation(row, i, observation, mask))

    def _reset(
        self, i: int, seed: int | None, write: Writer, masks: NDArray[np.bool_], cell: int
    ) -> None:
        """Reset environment `i`, and store its first observation and mask at `cell`."""
        result = self._envs[i].reset() if seed is None else self._envs[i].reset(seed=seed)
        try:
            observation, info = result
            write(cell, observation)
            has_mask = MASK_KEY in info or self._mask_methods[i]
        except CONVERSION_ERRORS as error:
            raise self._malformed(result, RESET_FIELDS, error) from None
        if has_mask:
            self._store_mask(i, info, masks, cell)
        elif seed is not None and self._has_discrete_actions and not self._plan.spaces.has_mask:
            # Only the first reset has a seed.
            warn_of_misnamed_mask(self._envs[i], info)

    def _store_mask(self, i: int, info: Any, masks: NDArray[np.bool_], cell: int) -> None:
        mask = self._read_mask(i, info)
        if mask is not None:
            masks[cell] = mask

    def _read_mask(self, i: int, info: Any) -> NDArray[np.bool_] | None:
        method = self._mask_methods[i]
        if not self._has_discrete_actions or not (method or MASK_KEY in info):
            return None
        mask = method() if method else info[MASK_KEY]
        return None if mask is None else self._flatten_mask(mask)

    def _malformed(self, result: Any, fields: tuple[str, ...], cause: Exception) -> InputError:
        return malformed_result(result, fields, self._plan.spaces.observation, cause)

    def location(self, env: int, steps_ago: int) -> str:
        return describe_location(self._label, self._indices[env], self._steps_per_env - steps_ago)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        for env in self._envs:
            if not env.has_wrapper_attr(name) or not callable(env.get_wrapper_attr(name)):
                suggestion = did_you_mean(name, dir(env.unwrapped))
                raise InputError(f"{self._label} has no method {name!r}.{suggestion}")
        return [env.get_wrapper_attr(name)(*args, **kwargs) for env in self._envs]

    def close(self) -> None:
        envs = self._envs
        self._envs = []
        if self._owns_envs:
            close_each(envs)
