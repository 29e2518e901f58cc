"""Fixtures that run a test once for each algorithm, with a small agent."""

import pytest
from off_policy import OFF_POLICY, SMALL, actions_for, shorten_intervals

from paceline import DQN, PPO, SAC, TD3

ROWS = 32
"""The steps that each environment takes in a logging interval, for an agent from `make`."""
OWN_SETTINGS = {
    PPO: {"recipe": "sb3", "net_arch": [8], "batch_size": 32, "n_epochs": 2, "seed": 1},
    SAC: SMALL | {"learning_starts": 8, "train_freq": 4, "n_steps": 2},
    TD3: SMALL | {"learning_starts": 8, "train_freq": 4, "action_noise": "ou 0.5"},
    DQN: SMALL | {"learning_starts": 8, "n_steps": 3, "target_update_interval": 20},
}


@pytest.fixture(params=[PPO, *OFF_POLICY])
def algorithm(request):
    return request.param


@pytest.fixture
def make(algorithm, monkeypatch):
    """Make a small, seeded agent whose intervals have `ROWS` rows."""

    def make_agent(env, **given):
        rows = {"n_steps": ROWS} if algorithm is PPO else {}
        agent = algorithm(env, **OWN_SETTINGS[algorithm] | rows | given)
        shorten_intervals(monkeypatch, ROWS * agent.settings["n_envs"])
        return agent

    return make_agent


@pytest.fixture
def toy(algorithm):
    """Return a subclass of a toy environment, with actions that the algorithm takes."""
    actions = actions_for(algorithm)
    return lambda base: type(base.__name__, (base,), {"action_space": actions})
