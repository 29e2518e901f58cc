"""Fill transitions from a Gymnasium vector environment."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from paceline.base.errors import InputError
from paceline.envs.adapters.atari import AtariGames
from paceline.envs.errors import MalformedResultError
from paceline.envs.results import add_location_to_errors, describe_location
from paceline.envs.spaces.plan import SpacePlan
from paceline.envs.stepping.infos import SUCCESS_KEY, VectorInfoSums, info_of_one_env, read_success
from paceline.envs.stepping.transitions import (
    LIFE_LOST,
    NO_PAUSES,
    TERMINATED,
    TRUNCATED,
    EnvInfo,
    FinalObservation,
    Pauses,
    ProgressCallback,
    Transitions,
)
from paceline.envs.stepping.vector_stepper import VectorStep, VectorStepper
from paceline.timing.account import Phase
from paceline.timing.recording.laps import charge_readings
from paceline.timing.recording.recorder import Recorder


class VectorBatch:
    """An `EnvBatch` around a Gymnasium vector environment.

    Within the run, its environments are numbered from `first_index`. `label` is what error
    messages call them.
    """

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        info: EnvInfo,
        first_index: int,
        label: str,
        owns_env: bool,
    ) -> None:
        self.info = info
        self._env = env
        self._first_index = first_index
        self._label = label
        self._owns_env = owns_env
        self._plan = SpacePlan(info.spaces)
        self._stepper = VectorStepper(env, label, info.spaces.observation)
        self._stepper.keeps_terminal_observations = False

    def start(self, plan: SpacePlan, seeds: Sequence[int], steps: int) -> Transitions:
        self._plan = plan
        self._stepper.steps = steps
        self._flatten_mask = plan.actions.mask_reader(self.info.spaces.action)
        self._has_actions_in_order = self.info.spaces.action == plan.actions.node
        into = Transitions.empty(plan, 0, self.info.n_envs)
        with add_location_to_errors(self._stepper.location):
            self._stepper.reset(seeds, plan.observations.writer(into.observed), 0)
            self._store_masks(into, 0)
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
        stepper = self._stepper
        stepper.keeps_final_masks = into.keeps_final_masks
        clock = recorder.clock
        write = self._plan.observations.writer(into.observed)
        read_actions = self._plan.actions.reader(env_actions)
        # For each row, the clock is read when each of these phases ends. A phase that did not take
        # place keeps a reading of 0.
        phases: list[Phase] = [pauses.phase, "policy", "env_step", "env_reset", "other"]
        readings = np.zeros((len(into.rewards), len(phases)))
        sums = VectorInfoSums(into.sums) if into.sums else None
        row = steps = 0
        next_progress_at = on_progress(0)
        with contextlib.ExitStack() as stack:
            stack.callback(charge_readings, recorder, readings, phases)
            stack.enter_context(add_location_to_errors(stepper.location))
            while row < len(into.rewards) and steps < max_steps:
                if row in pauses.rows:
                    pauses.call(row)
                    readings[row, 0] = clock()
                if act(row):
                    break
                readings[row, 1] = clock()
                step = stepper.step(read_actions(), write, row + 1)
                readings[row, 2] = step.stepped_at
                if stepper.mode == AutoresetMode.DISABLED and step.ended.any():
                    readings[row, 3] = clock()
                self._store_step(step, into, row)
                if sums is not None:
                    self._add_info(step, sums)
                recorder.lane.hidden_resets += int(np.count_nonzero(step.hidden_resets))
                steps += int(np.count_nonzero(step.valid))
                if step.stepped_at >= next_progress_at:
                    next_progress_at = on_progress(steps)
                readings[row, 4] = clock()
                row += 1
        if sums is not None:
            sums.hand_over()
        return row

    def _store_step(self, step: VectorStep, into: Transitions, row: int) -> None:
        """Store all of a step but its observations, which the stepper has written."""
        into.rewards[row] = step.rewards
        into.valid[row] = step.valid
        if isinstance(self._env, AtariGames) and self._env.protocol.terminal_on_life_loss:
            into.outcomes[row, self._env.lost_life] = LIFE_LOST
        if np.count_nonzero(step.ended):
            self._store_endings(step, into, row)
        self._store_masks(into, row + 1)

    def _store_endings(self, step: VectorStep, into: Transitions, row: int) -> None:
        into.outcomes[row][step.terminated] = TERMINATED
        if SUCCESS_KEY in step.info or "final_info" in step.info:
            for i in step.ended.nonzero()[0].tolist():
                into.successes[row, i] = read_success(self._info_of(step, i, [SUCCESS_KEY]))
        for i, final in step.final_observations.items():  # These are the truncated episodes.
            into.outcomes[row, i] = TRUNCATED
            try:
                observation = self._plan.observations.flatten(final)
            except InputError as error:
                raise MalformedResultError(f"the final {str(error).rstrip('.')}") from None
            mask = self._stepper.final_masks.get(i)
            if mask is None:
                flat_mask = self._plan.masks_in(observation.vectors)
            else:
                flat_mask = self._flatten_mask(mask)
            into.final_observations.append(FinalObservation(row, i, observation, flat_mask))
        # The action for these observations is ignored, so a NaN there must not stop the run.
        into.observations[row + 1][self._stepper.resetting.nonzero()[0]] = 0

    def _add_info(self, step: VectorStep, sums: VectorInfoSums) -> None:
        has_resets = self._stepper.mode == AutoresetMode.SAME_STEP and "final_info" in step.info
        in_final_info = step.ended & has_resets
        other_keys = sums.add_arrays(step.info, step.valid & ~in_final_info)
        one_by_one = step.valid if other_keys else in_final_info
        for i in one_by_one.nonzero()[0].tolist():
            keys = sums.keys if in_final_info[i] else other_keys
            sums.add_one(i, self._info_of(step, i, keys))

    def _info_of(self, step: VectorStep, env: int, keys: list[str]) -> Any:
        was_reset = step.ended[env] and self._stepper.mode == AutoresetMode.SAME_STEP
        return info_of_one_env(step.info, env, keys, was_reset)

    def _store_masks(self, into: Transitions, row: int) -> None:
        observed_masks = self._plan.masks_in(into.observations[row])
        if observed_masks is not None:
            into.masks[row] = observed_masks
        masks = self._stepper.masks
        if masks is None or not self._plan.actions.heads:
            return
        is_flat = isinstance(masks, np.ndarray) and masks.shape == into.masks[row].shape
        if is_flat and self._has_actions_in_order and ((masks == 0) | (masks == 1)).all():
            into.masks[row] = masks
            return
        for i, mask in enumerate(masks):
            if mask is not None:
                into.masks[row, i] = self._flatten_mask(mask)

    def location(self, env: int, steps_ago: int) -> str:
        step = self._stepper.steps - steps_ago
        return describe_location(self._label, self._first_index + env, step)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        unwrapped: Any = self._env.unwrapped
        if hasattr(unwrapped, "call"):
            return list(unwrapped.call(name, *args, **kwargs))
        # A natively vectorised environment has no separate copies, so its own method is called.
        if not callable(getattr(unwrapped, name, None)):
            raise InputError(f"{self._label} has no method {name!r}.")
        return [getattr(unwrapped, name)(*args, **kwargs)]

    def close(self) -> None:
        if self._owns_env:
            self._env.close()
