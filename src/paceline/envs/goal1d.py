"""The one-dimensional task with which ML-Agents tests and times its trainer."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.settings.values import boolean, count, optional, parse

_STRIDE = 0.2
_STEP_COST = 0.01
_GOAL_REWARD = 1.06
_STEPS_WITH_GOAL_SHOWN = 2


class Goal1D(gym.Env[Any, Any]):
    """Walk along a line from 0 to a goal at -1 or +1. Only the goal is observed.

    An episode ends at either end of the line. The best return is 1.02.

    Args:
        discrete: Choose left or right, in place of a speed from -1 to 1.
        image_size: Show the goal as a colour image of this height and width, which is black for -1
            and white for +1.
        memory: Show the goal for the first two steps only. After that, show 0 or a grey image.
    """

    def __init__(
        self, discrete: bool = False, image_size: int | None = None, memory: bool = False
    ) -> None:
        self._discrete = parse("discrete", boolean, discrete)
        self._memory = parse("memory", boolean, memory)
        self._image_size = parse("image_size", optional(count(20, 1024)), image_size)
        self.action_space = spaces.Discrete(2) if self._discrete else spaces.Box(-1, 1, (1,))
        if self._image_size is None:
            self.observation_space = spaces.Box(-1, 1, (1,))
        else:
            shape = (self._image_size, self._image_size, 3)
            self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        self._goal = 1
        self._position = 0.0
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._goal = 1 if self.np_random.random() < 0.5 else -1
        self._position = 0.0
        self._steps = 0
        return self._observe(), {}

    def step(self, action: Any) -> Any:
        speed = 2 * int(action) - 1 if self._discrete else min(max(float(action[0]), -1), 1)
        # The position is rounded, so that floating-point error cannot leave it just short of 1.
        self._position = min(max(round(self._position + _STRIDE * speed, 9), -1), 1)
        self._steps += 1
        ended = abs(self._position) == 1
        reward = _GOAL_REWARD * self._position * self._goal if ended else -_STEP_COST
        return self._observe(), reward, ended, False, {}

    def _observe(self) -> Any:
        shown = 0 if self._memory and self._steps >= _STEPS_WITH_GOAL_SHOWN else self._goal
        if self._image_size is None:
            return np.array([shown], np.float32)
        brightness = round(127.5 * (shown + 1))
        return np.full((self._image_size, self._image_size, 3), brightness, np.uint8)
