"""Your own environment: a Dict observation, an action mask, a span, workers and a curriculum.

The command line trains it too: paceline train examples/own_environment.py:Corridor
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline import PPO, span


class Corridor(gym.Env):
    """Walk to the goal. The walls are masked, and each step costs a little."""

    def __init__(self, length=12):
        self.length = length
        self.reach = 2  # How far away the goal may be. The curriculum raises it.
        cell = spaces.Discrete(length)
        self.observation_space = spaces.Dict(position=cell, goal=cell)
        self.action_space = spaces.Discrete(2)

    def set_reach(self, reach):
        self.reach = reach

    def action_masks(self):
        return np.array([self.position > 0, self.position < self.length - 1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.integers(self.length)
        distances = np.abs(np.arange(self.length) - self.position)
        self.goal = self.np_random.choice(
            np.flatnonzero((distances > 0) & (distances <= self.reach))
        )
        return {"position": self.position, "goal": self.goal}, {}

    @span("walk")
    def step(self, action):
        self.position = self.position + (1 if action else -1)
        arrived = bool(self.position == self.goal)
        return {"position": self.position, "goal": self.goal}, arrived - 0.02, arrived, False, {}


def curriculum(agent, metrics):
    metrics["reach"] = 2 + metrics["steps"] // 3000
    agent.env_method("set_reach", metrics["reach"])


if __name__ == "__main__":
    with PPO(Corridor, n_envs=4, n_steps=256, workers=2, max_episode_steps=50, seed=1) as agent:
        result = agent.learn("50k", callback=curriculum)
    print(f"Mean return {result.mean_return:.2f}\n\n{result.profile}")
