"""What SB3's PPO refuses, the drop-in refuses too."""

import numpy as np
import pytest
import stable_baselines3
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from toys import Sampled

from paceline.sb3 import PPO

SMALL = {"n_steps": 32, "batch_size": 16, "n_epochs": 1, "seed": 1, "device": "cpu"}


class ChangingTheBuffer(BaseCallback):
    def __init__(self, name, change):
        super().__init__()
        self.name = name
        self.change = change

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        buffer = self.model.rollout_buffer
        setattr(buffer, self.name, self.change(getattr(buffer, self.name)))


def with_attribute(name, value):
    def misuse(model):
        setattr(model, name, value)
        model.learn(16)

    return misuse


def collect(model, env):
    callback = model._init_callback(None)
    model.collect_rollouts(env, callback, model.rollout_buffer, model.n_steps)


def collect_from_more_envs(model):
    model.learn(32)
    env = make_vec_env("CartPole-v1", 2)
    model._last_obs = env.reset()
    collect(model, env)


def train_on_half_a_rollout(model):
    model.learn(32, lambda *_: model.num_timesteps < 16)
    model.train()


MISUSES = {
    "fewer steps than the buffer has rows": with_attribute("n_steps", 16),
    "more steps than the buffer has rows": with_attribute("n_steps", 64),
    "no epochs": with_attribute("n_epochs", 0),
    "no reset": lambda model: collect(model, model.env),
    "more environments": collect_from_more_envs,
    "half a rollout": train_on_half_a_rollout,
    "actions out of range": lambda model: model.learn(
        32, ChangingTheBuffer("actions", lambda actions: actions + 2)
    ),
    "too few returns": lambda model: model.learn(
        32, ChangingTheBuffer("returns", lambda returns: returns[:8])
    ),
}


@pytest.mark.parametrize("misuse", MISUSES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_it_raises_what_sb3_raises_and_leaves_the_weights(misuse):
    with pytest.raises(Exception) as theirs:  # noqa: PT011
        MISUSES[misuse](stable_baselines3.PPO("MlpPolicy", "CartPole-v1", **SMALL))
    model = PPO("MlpPolicy", "CartPole-v1", **SMALL)
    with pytest.raises(theirs.type):
        MISUSES[misuse](model)
    assert model._n_updates == (1 if misuse == "more environments" else 0)


def test_advantages_that_a_callback_replaces_with_float64_are_trained_on():
    def trained_with(dtype):
        callback = ChangingTheBuffer("advantages", lambda array: -array.astype(dtype))
        model = PPO("MlpPolicy", "CartPole-v1", **SMALL).learn(32, callback)
        return model.policy.parameters_to_vector()

    assert np.array_equal(trained_with(np.float64), trained_with(np.float32))


def test_an_observation_outside_a_discrete_space_is_named_with_the_range():
    class OneTooHigh(Sampled):
        def step(self, action):
            return 19, *super().step(action)[1:]

    model = PPO("MlpPolicy", OneTooHigh(spaces.Discrete(19), spaces.Discrete(2)), **SMALL)
    with pytest.raises(ValueError, match=r"step 1: observation is \[19.*from 0 to 18"):
        model.learn(32)
