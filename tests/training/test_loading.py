"""Saving a policy, and loading it again."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Counter, Sampled, quick, state_of, train

from paceline import PPO


def test_load_gives_the_same_policy_which_can_learn_more():
    agent = quick(
        "Pendulum-v1", net_arch={"pi": [5], "vf": [6, 7]}, n_envs=2, env_kwargs={"g": 1.0}
    )
    train(agent, 128, out="run")
    observations = np.random.default_rng(0).normal(size=(9, 3))
    assert (PPO.load("run").predict(observations)[0] == agent.predict(observations)[0]).all()
    with pytest.raises(ValueError, match="Pass env="):
        PPO.load("run").learn(10)
    with pytest.raises(ValueError, match="net_arch was"):
        PPO.load("run", net_arch=[3])
    more = PPO.load("run", env="Pendulum-v1", learning_rate=1e-5)
    assert train(more, 64)[0]["learning_rate"] == 1e-5
    assert more.steps == 192
    assert state_of(more).trainer_state.adam_steps == 12
    assert more.env_method("get_wrapper_attr", "g") == [1.0, 1.0]
    from_the_policy_file = PPO.load("run/policy.safetensors", env=gym.make("Pendulum-v1"))
    assert from_the_policy_file.learn(32, progress=False).steps == 160


def test_a_policy_matches_dict_keys_by_name_in_an_environment_with_another_order():
    def env(*keys):
        sizes = {"a": 2, "b": 3}
        space = spaces.Dict([(key, spaces.Discrete(sizes[key])) for key in keys])
        return Sampled(space, space)

    quick(env("a", "b")).save("policy.safetensors")
    assert PPO.load("policy.safetensors", env=env("b", "a")).learn(64, progress=False).steps == 64


def test_load_imports_nothing_that_the_file_names(monkeypatch):
    Path("my_simulator.py").write_text(
        "from toys import Counter as Base\nclass Env(Base): ...\ndef rate(p): return 1e-3"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    quick("my_simulator:Env", learning_rate="my_simulator:rate").save("policy.safetensors")
    del sys.modules["my_simulator"]
    agent = PPO.load("policy.safetensors")
    agent.predict([0, 0])
    assert "my_simulator" not in sys.modules
    assert agent.evaluate(1).mean_return == 5
    del sys.modules["my_simulator"]


class Configured(Counter):
    """Its episodes have the given length only if `goal` is still a tuple. It changes `options`."""

    def __init__(self, goal, options, grid=None):
        super().__init__(length=options.pop("length") if goal == (1, 2) else 1)


def test_env_kwargs_come_back_as_they_were_given_or_are_marked():
    kwargs = {"goal": (1, 2), "options": {"length": 7}}
    train(quick(Configured, env_kwargs=kwargs, n_envs=2), 64, out="run")
    assert PPO.load("run").settings["env_kwargs"] == kwargs
    assert PPO.load("run").evaluate(1, env=Configured).mean_return == 7
    train(quick(Configured, env_kwargs={**kwargs, "grid": [[0] * 200] * 200}), 32, out="large")
    assert PPO.load("large").settings["env_kwargs"] == {
        **kwargs,
        "grid": "<not repeatable: too large>",
    }


def test_a_time_limit_follows_the_policy_to_an_environment_that_is_passed_again():
    quick(lambda: Counter(), max_episode_steps=3).save("policy")
    assert PPO.load("policy").evaluate(1, env=Counter()).mean_length == 3
