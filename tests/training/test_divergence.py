"""A number that is not finite stops training, and reaches neither a simulator nor a checkpoint."""

import pytest
from gymnasium import spaces
from toys import Faulty, Sampled, quick, replacing, train

from paceline import PPO


def test_a_non_finite_loss_stops_training():
    agent = quick(Faulty(replacing(1, 1e30), 43), recipe="sb3")
    with pytest.raises(FloatingPointError, match="update at step 64: the value loss is"):
        train(agent, 1000, out="run")
    assert PPO.load("run").steps == agent.steps == 32


def test_a_non_finite_action_never_reaches_the_simulator():
    env = Sampled(spaces.Box(3e38, 3.1e38, (50,)), spaces.Box(-1, 1, (1,)))
    with pytest.raises(FloatingPointError, match="step 1: the policy's action is not finite"):
        train(quick(env, recipe="sb3", activation="relu", net_arch=[64, 64, 64]), 32)
    assert not env.actions


def test_an_update_that_ruins_the_weights_is_not_saved():
    with pytest.raises(FloatingPointError, match="log_std reached"):
        train(quick("Pendulum-v1", learning_rate=300, n_epochs=1), 64, out="run")
    assert len(train(quick("Pendulum-v1", learning_rate=3e-4), 64, out="run", resume=True)) == 2
