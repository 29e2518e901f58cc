"""Environments in the styles that make a step slow, and a way to apply a finding's rewrite."""

import math
import re
import statistics
from pathlib import Path

import gymnasium as gym
import numpy as np


class _Base(gym.Env):
    """A subclass's `advance` returns the reward."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(-2, 2, (2,))
    observation = np.zeros(1, np.float32)
    t = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observation, {}

    def step(self, action):
        self.t += 1
        return self.observation, self.advance(action), False, self.t >= 200, {}


class EqualLines(_Base):
    """None of its eight lines makes a call, so Python takes no sample in any of them."""

    values = np.ones(20_000)

    def advance(self, action):
        values = self.values
        total = values * 2.0
        total = values * 3.0
        total = values * 4.0
        total = values * 5.0
        total = values * 6.0
        total = values * 7.0
        total = values * 8.0
        total = values * 9.0
        return total[0]


class Market(_Base):
    def __init__(self):
        import pandas as pd

        values = np.random.default_rng(0).random((300, 3))
        self.table = pd.DataFrame(values, columns=["open", "close", "volume"])

    def advance(self, action):
        price = self.table.iloc[self.t]["close"]
        volume = self.table.loc[self.t, "volume"]
        window = self.table.loc[self.t : self.t + 9, ["open", "close"]].values
        return price * volume + window[-1, 0]


class Summary(Market):
    def advance(self, action):
        summary = self.table.describe()
        return summary.size


class Cart(_Base):
    position = velocity = 0.1

    def advance(self, action):
        force = np.clip(action[0], -1.0, 1.0)
        self.velocity = np.clip(self.velocity + 0.1 * force, -2.0, 2.0)
        self.position = np.clip(self.position + self.velocity, -5.0, 5.0)
        effort = np.sqrt(np.sum(action**2))
        return -np.abs(self.position) - effort


class Drone(_Base):
    position = np.zeros(2)

    def advance(self, action):
        thrust = np.clip(action, -1.0, 1.0)
        self.position = self.position * 0.9 + thrust
        distance = np.linalg.norm(self.position)
        return -distance - np.mean(thrust)


class Heat(_Base):
    def __init__(self):
        self.grid = np.ones((1200, 1200))

    def advance(self, action):
        flow = self.grid * 0.5 + 1.0
        loss = flow * flow * flow * 0.1
        net = flow - loss
        return net[0, 0]


class Surrogate(_Base):
    def __init__(self):
        from sklearn.linear_model import Ridge
        from sklearn.preprocessing import StandardScaler
        from sklearn.tree import DecisionTreeRegressor

        inputs = np.random.default_rng(0).random((100, 2))
        self.scaler = StandardScaler().fit(inputs)
        self.models = [kind().fit(inputs, inputs[:, 0]) for kind in (Ridge, DecisionTreeRegressor)]

    def advance(self, action):
        inputs = self.scaler.transform(action[None])
        linear = self.models[0].predict(inputs)
        tree = self.models[1].predict(inputs)
        return linear[0] + tree[0]


class Spring(_Base):
    """With `library=np`, it is its own faster form."""

    def __init__(self, library=None):
        import torch

        self.library = library or torch
        self.position = self.library.ones(2)
        self.velocity = self.library.zeros(2)

    def advance(self, action):
        library = self.library
        force = library.asarray(action)
        pull = force - 3.0 * self.position - 0.1 * self.velocity * self.velocity * self.velocity
        self.velocity = self.velocity + 0.01 * pull
        self.position = library.tanh(self.position)
        return float(self.position[0])


def rewrite(source, code):
    """Apply a finding's `code` to a file's text. Return that, and the lines to run once."""
    lines = source.splitlines()
    once = []
    for block in code.split("\n\n"):
        quote, *new_lines = block.splitlines()
        index = int(re.match(r"# .*?:(\d+) is: ", quote)[1]) - 1
        indent = re.match(" *", lines[index])[0]
        once += [line for line in new_lines if "# Once" in line]
        lines[index] = "\n".join(indent + line for line in new_lines if "# Once" not in line)
    return "\n".join(lines), once


def rewritten_env(name, code):
    """Make one of these environments, with a finding's `code` applied."""
    source, once = rewrite(Path(__file__).read_text(), code)
    variables = {"__name__": "rewritten", "math": math, "statistics": statistics}
    exec(source, variables)
    env = variables[name]()
    made_once = {"self": env, "shape": (1200, 1200), "dtype": float}
    exec("\n".join(once), variables, made_once)
    return env
