"""Asking a policy for its actions, its values and its probabilities."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Counter, Sampled, quick, train

from paceline import PPO


def test_predict_samples_only_when_asked():
    agent = quick("Pendulum-v1", log_std_init=-1)
    batch = np.zeros((4000, 3))
    assert agent.predict(batch)[0].std() == 0
    assert agent.predict(batch, deterministic=False)[0].std() == pytest.approx(np.exp(-1), rel=0.05)
    choices, _ = quick().predict(np.zeros((4000, 4)), deterministic=False)
    assert choices.mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (0.5, r"shape \(\), but its space has shape \(4,\)"),
        (np.zeros((2, 3)), r"shape \(2, 3\)"),
        ("text", "numbers of shape"),
    ],
)
def test_predict_refuses_the_wrong_shape(observation, message):
    with pytest.raises(ValueError, match=message):
        quick().predict(observation)


def test_predict_refuses_nan():
    with pytest.raises(FloatingPointError, match=r"observation\[2\] is nan"):
        quick().predict([0, 0, np.nan, 0])


@pytest.mark.parametrize(
    "settings",
    [
        {"reward_scale": 0.1},
        pytest.param(
            {"lstm_hidden_size": 4, "n_epochs": 3}, marks=[pytest.mark.slow, pytest.mark.extras]
        ),
    ],
    ids=["MLP", "LSTM"],
)
def test_the_value_is_the_discounted_return_in_the_rewards_own_units(settings):
    options = {
        "gamma": 0.5,
        "learning_rate": 0.02,
        "n_steps": 64,
        "n_epochs": 8,
        "lr_schedule": "linear",
    }
    env = gym.wrappers.TransformObservation(Counter(length=3), lambda each: each * (1, 0), None)
    agent = quick(env, normalize_reward=True, **{**options, **settings})
    train(agent, 2560)
    agent.save("policy.safetensors")
    agent = PPO.load("policy.safetensors")
    state = None
    values = []
    for step in range(3):
        values.append(agent.value([step, 0], state))
        _, state = agent.predict([step, 0], state)
    assert values == pytest.approx([1.75, 1.5, 1], abs=0.05)
    assert type(values[0]) is float
    assert agent.value([[0, 0]] * 2) == pytest.approx([values[0]] * 2)


def test_action_probs_are_how_often_each_option_is_sampled():
    agent = quick(Sampled(spaces.Box(-9, 9, (2,)), spaces.MultiDiscrete([2, 3])), ortho_init=False)
    observations = np.full((4000, 2), 5.0)
    mask = [1, 1, 0, 1, 1]
    actions, _ = agent.predict(
        observations, deterministic=False, action_masks=[mask] * len(observations)
    )
    frequencies = np.concatenate([np.bincount(each) for each in actions.T]) / len(observations)
    probabilities = agent.action_probs(observations[0], action_masks=mask)
    assert probabilities == pytest.approx(frequencies, abs=0.03)
    assert probabilities[2] == 0
    assert probabilities.sum() == pytest.approx(2)
    assert agent.action_probs(observations).shape == (4000, 5)
    with pytest.raises(ValueError, match="action_probs needs discrete actions"):
        quick("Pendulum-v1").action_probs([0, 0, 0])
