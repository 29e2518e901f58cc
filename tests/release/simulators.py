"""A user's own code. The stored runs name these as `release.simulators:NAME`, so the names stay."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline import span


class Corridor(gym.Env):
    """Each episode takes `length` steps, and each step pays `pay`, whatever the action is."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = spaces.Box(0, 100, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=4, pay=1.0, env_index=0, render_mode=None):
        self.length = length
        self.pay = pay
        self.env_index = env_index
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return np.zeros(1, np.float32), {}

    @span("physics")
    def step(self, action):
        self.position += 1
        arrived = self.position == self.length
        info = {"is_success": arrived, "drag": 0.5}
        return np.full(1, self.position, np.float32), self.pay, arrived, False, info

    def render(self):
        return np.full((16, 16, 3), 10 * self.position, np.uint8)

    def describe(self, prefix, suffix=""):
        return f"{prefix}{self.env_index}{suffix}"


class Lottery(Corridor):
    """It pays the action plus a random number, so its returns tell the seed and the actions."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, action + self.np_random.random(), *rest


class Crashing(Corridor):
    def step(self, action):
        raise ZeroDivisionError("a fault in the user's own code")


class Board(gym.Env):
    """Option i pays i, but a random two of the four options are masked."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.moves = 0
        return self.moves, self.new_mask()

    def step(self, action):
        assert self.mask[action], "an illegal action arrived"
        self.moves += 1
        return self.moves, float(action), self.moves == 3, False, self.new_mask()

    def new_mask(self):
        self.mask = self.np_random.permutation([0, 0, 1, 1]).astype(np.int8)
        return {"action_mask": self.mask}


class Arm(gym.Env):
    """Its observations are a Dict of three kinds of space, and its actions are MultiDiscrete."""

    observation_space = spaces.Dict(
        angles=spaces.Box(-1, 1, (2,)),
        gears=spaces.MultiDiscrete([2, 3]),
        switches=spaces.MultiBinary(2),
    )
    action_space = spaces.MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.moves = 0
        return self.observe(), {}

    def step(self, action):
        self.moves += 1
        return self.observe(), float(action[0] - action[1]), self.moves == 8, False, {}

    def observe(self):
        return {
            "angles": self.np_random.uniform(-1, 1, 2).astype(np.float32),
            "gears": self.np_random.integers([2, 3]),
            "switches": self.np_random.integers(2, size=2, dtype=np.int8),
        }


def encoder(observation_space):
    from torch import nn

    return nn.Sequential(nn.Linear(observation_space.shape[0], 4), nn.LayerNorm(4), nn.ReLU())


def halving(remaining):
    """A schedule for the learning rate."""
    return 0.001 * (1 + remaining) / 2
