"""Step single environments one after another. This is the hot loop of training."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import InputError, did_you_mean
from paceline.envs.infos import SUCCESS_KEY, Sums, success_in
from paceline.envs.masks import INFO_KEY, mask_method, warn_of_misnamed_mask
from paceline.envs.observations import Observed
from paceline.envs.results import RESET, STEP, as_reward, located, malformed, where
from paceline.envs.transitions import (
    TERMINATED,
    TRUNCATED,
    CutOff,
    EnvInfo,
    Plan,
    Pulse,
    Transitions,
)
from paceline.envs.writers import MALFORMED
from paceline.timing.account import Phase
from paceline.timing.laps import charge_readings
from paceline.timing.recorder import Recorder

_PHASES_OF_A_STEP: list[Phase] = ["env_step", "env_reset", "other"]


def _cells(array: NDArray[np.float64]) -> Any:
    """A flat view of a contiguous array, which takes a float faster than the array does."""
    return array.ravel().data


class SingleBatch:
    """An `EnvBatch` of the environments numbered `indices` within a run."""

    def __init__(
        self, envs: list[gym.Env[Any, Any]], info: EnvInfo, indices: range, label: str, owned: bool
    ) -> None:
        self.info = info
        self._envs, self._indices, self._label, self._owned = envs, indices, label, owned
        self._plan = Plan(info.spaces)
        self._has_heads = bool(self._plan.actions.heads)
        self._mask_methods = [mask_method(env) if self._has_heads else None for env in envs]
        self._steps = 0

    def start(self, plan: Plan, seeds: Sequence[int], steps: int) -> Transitions:
        self._plan, self._steps = plan, steps
        self._flat_mask = plan.actions.mask_reader(self.info.spaces.action)
        into = Transitions.empty(plan, 0, len(self._envs))
        write = plan.observations.writer(into.observed.at(0))
        for i, seed in enumerate(seeds):
            with located(functools.partial(self.place, i, 0)):
                self._reset(i, seed, write, into.masks[0], i)
        return into

    def run(
        self,
        into: Transitions,
        act: Callable[[int], Any],
        controls: NDArray[np.float64],
        max_steps: int,
        recorder: Recorder,
        pulse: Pulse,
    ) -> int:
        plan, n_envs, clock = self._plan, len(self._envs), recorder.clock
        rows = min(len(into.rewards), -(-max_steps // n_envs))
        # These are indexed by row * n_envs + i.
        cells = into.observations.shape[0] * n_envs
        flat = (each.reshape(cells, each.shape[2]) for each in into.observed)
        write = plan.observations.writer(Observed._make(flat))
        masks, rewards = into.masks.reshape(cells, plan.actions.n_logits), _cells(into.rewards)
        phases: list[Phase] = ["policy", *_PHASES_OF_A_STEP * n_envs]
        readings = np.zeros((rows, len(phases)))
        stamps = _cells(readings)
        steps = [env.step for env in self._envs]
        members = [
            (i, step, plan.actions.reader(controls[i]), self._mask_methods[i] is not None)
            for i, step in enumerate(map(Sums.hearing, into.sums, steps) if into.sums else steps)
        ]
        row = i = cell = slot = 0
        next_pulse = pulse(0)
        with contextlib.ExitStack() as stack:
            stack.callback(charge_readings, recorder, readings, phases)
            stack.enter_context(located(lambda: self.place(i, -row - 1)))
            for row in range(rows):
                if act(row):
                    rows = row
                    break
                stamps[slot] = clock()
                slot += 1
                for i, step, read_action, has_method in members:
                    result = step(read_action())
                    try:
                        observation, reward, terminated, truncated, info = result
                        rewards[cell] = reward if isinstance(reward, float) else as_reward(reward)
                        write(cell + n_envs, observation)
                        ended = bool(terminated or truncated)
                        has_mask = INFO_KEY in info or has_method
                    except MALFORMED as error:
                        raise self._malformed(result, STEP, error) from None
                    if ended:
                        stamps[slot] = clock()
                        self._end_episode(into, row, i, bool(terminated))
                        if SUCCESS_KEY in info:
                            into.successes[row, i] = success_in(info)
                        self._reset(i, None, write, masks, cell + n_envs)
                        now = stamps[slot + 1] = clock()
                    else:
                        if has_mask:
                            self._read_mask(i, info, masks, cell + n_envs)
                        now = stamps[slot] = clock()
                    cell += 1
                    if now >= next_pulse:
                        next_pulse = pulse(cell)
                        stamps[slot + 2] = clock()
                    slot += 3
        self._steps += rows
        return rows

    def _end_episode(self, into: Transitions, row: int, i: int, terminated: bool) -> None:
        into.outcomes[row, i] = TERMINATED if terminated else TRUNCATED
        if not terminated:
            into.cut_off.append(CutOff(row, i, into.observed.at((row + 1, i)).copy()))

    def _reset(
        self, i: int, seed: int | None, write: Any, masks: NDArray[np.bool_], cell: int
    ) -> None:
        result = self._envs[i].reset() if seed is None else self._envs[i].reset(seed=seed)
        try:
            observation, info = result
            write(cell, observation)
            has_mask = INFO_KEY in info or self._mask_methods[i]
        except MALFORMED as error:
            raise self._malformed(result, RESET, error) from None
        if has_mask:
            self._read_mask(i, info, masks, cell)
        elif seed is not None and self._has_heads:
            warn_of_misnamed_mask(self._envs[i], info)

    def _read_mask(self, i: int, info: Any, masks: NDArray[np.bool_], cell: int) -> None:
        method = self._mask_methods[i]
        mask = method() if method else info[INFO_KEY]
        if mask is not None and self._has_heads:
            masks[cell] = self._flat_mask(mask)

    def _malformed(self, result: Any, fields: tuple[str, ...], cause: Exception) -> InputError:
        return malformed(result, fields, self._plan.spaces.observation, cause)

    def place(self, env: int, steps_ago: int) -> str:
        return where(self._label, self._indices[env], self._steps - steps_ago)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        for env in self._envs:
            if not env.has_wrapper_attr(name) or not callable(env.get_wrapper_attr(name)):
                nearest = did_you_mean(name, dir(env.unwrapped))
                raise InputError(f"{self._label} has no method {name!r}.{nearest}")
        return [env.get_wrapper_attr(name)(*args, **kwargs) for env in self._envs]

    def close(self) -> None:
        envs, self._envs = self._envs, []
        if self._owned:
            with contextlib.ExitStack() as closing:  # Closes the rest even if one raises.
                for env in envs:
                    closing.callback(env.close)
