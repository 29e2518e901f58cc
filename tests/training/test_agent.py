"""Making an agent: its arguments, the layers of its settings, and what it refuses."""

import inspect
from pathlib import Path

import gymnasium as gym
import pytest
from toys import Counter, OldCounter, half_way, quick

from paceline import PPO


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PPO("CartPol-v1"), "Did you mean 'CartPole-v1'"),
        (lambda: PPO(), "Name an environment"),
        (lambda: PPO(42), "is not an environment"),
        (lambda: PPO(lambda: None), "<lambda> returned None"),
        (lambda: quick(n_timesteps=9), "Did you mean 'steps'"),
        (lambda: quick(n_step=4), "Did you mean 'n_steps'"),
        (lambda: quick(recipe="clasic"), "Did you mean 'classic'"),
        (lambda: quick(device="tpu"), "auto, cpu"),
        (
            lambda: quick(Counter(), n_envs=4),
            "n_envs=4 needs 4 environments, but env is one instance",
        ),
        (lambda: quick(gym.make_vec("CartPole-v1", 3), n_envs=4), "env is a vector of 3"),
        (lambda: quick(lambda env=OldCounter(): env, n_envs=2), "the same environment twice"),  # noqa: B008
        (lambda: quick(n_steps="1e12"), "GB of memory"),
        (lambda: quick(net_arch=[65536] * 30), "GB of memory"),
        (lambda: quick(step_timeout=3), "needs workers"),
        (lambda: quick(lr_schedule=half_way, learning_rate=half_way), "both functions"),
        (lambda: quick(learning_rate=lambda p: -p).learn(64), r"learning_rate\(0.5\)=-0.5"),
        (lambda: quick().learn(2.5), "whole number"),
        (lambda: quick().learn(10, resume=True), "needs out="),
        (lambda: quick().learn(10, callback=3), "must be a function"),
        (
            lambda: quick().learn(10, callback=lambda agent, _: agent.learn(1)),
            "while the agent is learning",
        ),
        (
            lambda: quick().evaluate(env="Acrobot-v1"),
            r"observation was Box\(4,\) and is now Box\(6,\)",
        ),
        (lambda: quick().env_method("stepp"), "Did you mean 'step'"),
        (lambda: quick().save("."), "is a folder"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_arguments_override_the_config_file_which_overrides_its_recipe():
    Path("mine.yaml").write_text(
        "env: CartPole-v1\nrecipe: classic\nsteps: 512\nn_epochs: 1\ngamma: 0.9"
    )
    agent = PPO(config="mine.yaml", gamma=0.8, seed=1)
    assert [agent.settings[name] for name in ("n_envs", "n_epochs", "gamma")] == [4, 1, 0.8]
    assert agent.learn(progress=False).steps == 512
    assert PPO(config="mine.yaml", recipe="sb3").settings["n_envs"] == 1


def test_every_setting_shows_in_the_signature():
    assert list(inspect.signature(PPO).parameters) == [
        *("env", "recipe", "config", "behavior", "ray"),
        *quick().settings,
    ]


def test_a_setting_cannot_be_assigned():
    with pytest.raises(AttributeError, match="would do nothing"):
        quick().learning_rate = 0.1


def test_a_setting_given_to_learn_is_sent_to_the_constructor():
    with pytest.raises(ValueError, match=r"Pass it to learn: learn\(9\)"):
        quick(steps=9)
    with pytest.raises(ValueError, match=r"Pass it to PPO: PPO\(env, eval_every=\.\.\.\)"):
        quick().learn(9, eval_every=3)
