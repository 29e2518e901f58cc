"""The one-dimensional task with which ML-Agents tests and times its trainer."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.settings.values import boolean, count, optional, parse

_STRIDE, _STEP_COST, _PRIZE = 0.2, 0.01, 1.06
_STEPS_SHOWN = 2


class Goal1D(gym.Env[Any, Any]):
    """Walk from 0 to the goal, -1 or +1, which is all that is observed. The best return is 1.02.

    Args:
        discrete: Choose left or right, in place of a speed from -1 to 1.
        image_size: Show the goal as a square colour image with this side: black, or white for +1.
        memory: Show the goal for the first two steps only, and then 0, or grey.
    """

    def __init__(
        self, discrete: bool = False, image_size: int | None = None, memory: bool = False
    ) -> None:
        self._discrete = parse("discrete", boolean, discrete)
        self._memory = parse("memory", boolean, memory)
        self._side = parse("image_size", optional(count(20, 1024)), image_size)
        self.action_space = spaces.Discrete(2) if self._discrete else spaces.Box(-1, 1, (1,))
        self.observation_space = (
            spaces.Box(-1, 1, (1,))
            if self._side is None
            else spaces.Box(0, 255, (self._side, self._side, 3), np.uint8)
        )
        self._goal, self._position, self._steps = 1, 0.0, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._goal = 1 if self.np_random.random() < 0.5 else -1
        self._position, self._steps = 0.0, 0
        return self._observe(), {}

    def step(self, action: Any) -> Any:
        speed = 2 * int(action) - 1 if self._discrete else min(max(float(action[0]), -1), 1)
        # Rounded, so that five full strides reach the end by any path.
        self._position = min(max(round(self._position + _STRIDE * speed, 9), -1), 1)
        self._steps += 1
        ended = abs(self._position) == 1
        reward = _PRIZE * self._position * self._goal if ended else -_STEP_COST
        return self._observe(), reward, ended, False, {}

    def _observe(self) -> Any:
        shown = 0 if self._memory and self._steps >= _STEPS_SHOWN else self._goal
        if self._side is None:
            return np.array([shown], np.float32)
        return np.full((self._side, self._side, 3), round(127.5 * (shown + 1)), np.uint8)
