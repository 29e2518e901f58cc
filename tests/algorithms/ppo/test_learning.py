"""PPO learns tasks whose best policy or true values are known."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import train

from paceline import PPO


@pytest.mark.slow
def test_learns_cartpole_and_writes_no_file():
    agent = PPO("CartPole-v1", seed=0)
    assert agent.learn(40_000, progress=False).mean_return > 200
    assert agent.evaluate(5).mean_return > 400
    assert not list(Path().iterdir())


class Target(gym.Env):
    """Pays for an action that repeats the observation, which is a choice and a number."""

    observation_space = spaces.Dict(
        choice=spaces.Discrete(3, start=5), number=spaces.Box(-1, 1, ())
    )
    action_space = observation_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = {
            "number": self.np_random.uniform(-1, 1),
            "choice": self.np_random.integers(5, 8),
        }
        return self.goal, {}

    def step(self, action):
        reward = 1.0 if action["choice"] == self.goal["choice"] else 0.0
        reward -= abs(action["number"] - self.goal["number"])
        return self.goal, reward, True, False, {}


@pytest.mark.slow
def test_learns_mixed_actions_from_dict_observations():
    agent = PPO(Target, seed=0, n_steps=256, learning_rate=2e-3, lr_schedule="linear")
    train(agent, 15_000)
    action, state = agent.predict({"choice": 6, "number": 0.5})
    assert action["choice"] == 6
    assert state is None
    assert action["number"] == pytest.approx(0.5, abs=0.1)
    actions, _ = agent.predict({"choice": np.array([7, 5]), "number": np.array([-0.5, 0.0])})
    assert actions["choice"].tolist() == [7, 5]
    assert actions["number"] == pytest.approx([-0.5, 0], abs=0.1)
