"""A toy that needs dm_env. `toys` must not, since `make test-gpu` runs without it."""

import dm_env
import numpy as np
from dm_env import specs
from toys import Counter


class DmCounter(dm_env.Environment):
    """A Counter with dm_env's interface."""

    def __init__(self, **options):
        self.inner = Counter(**options)

    def observation_spec(self):
        return specs.Array((2,), np.float32)

    def action_spec(self):
        return specs.DiscreteArray(2)

    def reset(self):
        return dm_env.restart(self.inner.reset()[0])

    def step(self, action):
        observation, reward, terminated, truncated, _ = self.inner.step(action)
        if terminated:
            return dm_env.termination(reward, observation)
        return (dm_env.truncation if truncated else dm_env.transition)(reward, observation)
