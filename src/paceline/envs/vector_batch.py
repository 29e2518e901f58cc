"""Fill transitions from a ready-made vector environment."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from paceline.base.errors import InputError
from paceline.envs.adapters.atari import AtariGames
from paceline.envs.infos import SUCCESS_KEY, one_of_many, success_in
from paceline.envs.results import MalformedResultError, located, where
from paceline.envs.transitions import (
    LIFE_LOST,
    TERMINATED,
    TRUNCATED,
    CutOff,
    EnvInfo,
    Plan,
    Pulse,
    Transitions,
)
from paceline.envs.vector import VectorStep, VectorStepper
from paceline.timing.account import Phase
from paceline.timing.laps import charge_readings
from paceline.timing.recorder import Recorder

_PHASES: list[Phase] = ["policy", "env_step", "env_reset", "other"]


class VectorBatch:
    """An `EnvBatch` around a Gymnasium vector environment, numbered from `first` in its run."""

    def __init__(
        self, env: VectorEnv[Any, Any, Any], info: EnvInfo, first: int, label: str, owned: bool
    ) -> None:
        self.info = info
        self._env, self._first, self._label, self._owned = env, first, label, owned
        self._plan = Plan(info.spaces)
        self._stepper = VectorStepper(env, label, info.spaces.observation)

    def start(self, plan: Plan, seeds: Sequence[int], steps: int) -> Transitions:
        self._plan, self._stepper.steps = plan, steps
        self._flat_mask = plan.actions.mask_reader(self.info.spaces.action)
        into = Transitions.empty(plan, 0, self.info.n_envs)
        with located(self._stepper.place):
            self._stepper.reset(seeds, plan.observations.writer(into.observed), 0)
            self._write_masks(into, 0)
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
        stepper, clock = self._stepper, recorder.clock
        write = self._plan.observations.writer(into.observed)
        read_actions = self._plan.actions.reader(controls)
        readings = np.zeros((len(into.rewards), len(_PHASES)))
        row = steps = 0
        next_pulse = pulse(0)
        with contextlib.ExitStack() as stack:
            stack.callback(charge_readings, recorder, readings, _PHASES)
            stack.enter_context(located(stepper.place))
            while row < len(into.rewards) and steps < max_steps and not act(row):
                readings[row, 0] = clock()
                step = stepper.step(read_actions(), write, row + 1)
                readings[row, 1] = step.stepped_at
                if step.finals and stepper.mode == AutoresetMode.DISABLED:
                    readings[row, 2] = clock()
                self._store(step, into, row)
                recorder.lane.hidden_resets += int(np.count_nonzero(step.hidden_resets))
                steps += int(np.count_nonzero(step.valid))
                if step.stepped_at >= next_pulse:
                    next_pulse = pulse(steps)
                readings[row, 3] = clock()
                row += 1
        return row

    def _store(self, step: VectorStep, into: Transitions, row: int) -> None:
        into.rewards[row], into.valid[row] = step.rewards, step.valid
        if isinstance(self._env, AtariGames) and self._env.protocol.terminal_on_life_loss:
            into.outcomes[row, self._env.lost_life] = LIFE_LOST
        for i, sums in enumerate(into.sums):
            if step.valid[i]:
                sums.add(self._info_of(step, i, list(sums.totals)))
        for i, final in step.finals.items():
            into.successes[row, i] = success_in(self._info_of(step, i, [SUCCESS_KEY]))
            into.outcomes[row, i] = TERMINATED if step.terminated[i] else TRUNCATED
            if not step.terminated[i]:
                try:
                    into.cut_off.append(CutOff(row, i, self._plan.observations.flatten(final)))
                except InputError as error:
                    raise MalformedResultError(f"the final {str(error).rstrip('.')}") from None
            if self._stepper.resetting[i]:  # No action depends on it, so it need not be finite.
                into.observations[row + 1, i] = 0
        self._write_masks(into, row + 1)

    def _info_of(self, step: VectorStep, env: int, keys: list[str]) -> Any:
        was_reset = env in step.finals and self._stepper.mode == AutoresetMode.SAME_STEP
        return one_of_many(step.info, env, keys, was_reset)

    def _write_masks(self, into: Transitions, row: int) -> None:
        if self._plan.actions.heads:
            for i, mask in enumerate(self._stepper.masks or ()):
                if mask is not None:
                    into.masks[row, i] = self._flat_mask(mask)

    def place(self, env: int, steps_ago: int) -> str:
        return where(self._label, self._first + env, self._stepper.steps - steps_ago)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        core: Any = self._env.unwrapped
        if hasattr(core, "call"):
            return list(core.call(name, *args, **kwargs))
        if not callable(getattr(core, name, None)):
            raise InputError(f"{self._label} has no method {name!r}.")
        return [getattr(core, name)(*args, **kwargs)]

    def close(self) -> None:
        if self._owned:
            self._env.close()
