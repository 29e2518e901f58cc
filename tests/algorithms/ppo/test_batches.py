"""What reaches the learner from a rollout: actions, normalised inputs, rewards and returns."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Counter, Sampled, bits, quick, spy_on, state_of, train

from paceline import PPO
from paceline.algorithms.ppo.fused.learner import FusedLearner


@pytest.fixture
def batches(monkeypatch):
    """The batches that the fused learner is given, in order."""
    return spy_on(monkeypatch, FusedLearner)


def test_the_environment_gets_clipped_actions_and_the_loss_sampled_ones(batches):
    low = np.array([0.1, -np.inf, -np.inf])
    high = np.array([0.3, 0.2, np.inf])
    env = Sampled(spaces.Discrete(2), spaces.Box(low, high, dtype=np.float64))
    (row,) = train(quick(env, n_epochs=1), 32)
    sampled = batches[0].actions
    assert (np.array(env.actions) == sampled.clip(low, high)).all()
    assert (sampled[:, 0] < 0.1).any()
    assert (sampled[:, 1] > 0.2).any()
    assert row["approx_kl"] == pytest.approx(0, abs=1e-6)


class FarFromZero(Counter):
    def observe(self):
        return np.array([1e6 + self.t, 7.3], np.float32)


def test_observations_and_rewards_are_normalised_by_statistics_that_only_training_changes(batches):
    agent = quick(FarFromZero(), n_steps=40, normalize_obs=True, normalize_reward=True)
    rows = train(agent, 400)
    normalizer = state_of(agent).policy.normalizer
    assert normalizer.count == 400
    assert normalizer.mean[0] == pytest.approx(1e6 + 2, abs=1e-6)  # float32 is not this precise.
    assert normalizer.variance == pytest.approx([2, 0], abs=1e-9)
    assert batches[0].inputs.max() == 10
    assert batches[-1].inputs[:5, 0] == pytest.approx(np.arange(-2, 3) / np.sqrt(2))
    assert not batches[-1].inputs[:, 1].any()  # This feature is constant.
    discounted = np.cumsum(0.99 ** np.arange(5))
    assert batches[-1].returns[4] == pytest.approx(1 / discounted.std(), rel=1e-4)
    assert {row["mean_return"] for row in rows} == {5}

    before = bits(agent)
    assert agent.evaluate(3).mean_return == 5
    agent.predict([0, 0])
    agent.save("policy.safetensors")
    assert bits(agent) == before == bits(PPO.load("policy.safetensors"))


def test_a_small_grid_of_bytes_is_not_scaled_like_an_image(batches):
    train(quick(Sampled(spaces.Box(0, 9, (7, 7, 3), np.uint8), spaces.Discrete(2))), 32)
    assert batches[0].inputs.max() == 9


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"clip_reward": True}, 1),
        ({"reward_scale": 0.5}, 2),
        ({"clip_reward": True, "reward_scale": 3}, 3),
    ],
)
def test_shaped_rewards_are_learned_from_and_raw_ones_reported(batches, settings, expected):
    env = gym.wrappers.TransformReward(Counter(length=1), lambda _: 4)
    (row,) = train(quick(env, recipe="sb3", **settings), 32)
    assert row["mean_return"] == 4
    assert set(batches[0].returns.round(5)) == {expected}


def test_the_estimate_bootstraps_at_the_time_horizon(batches):
    agent = quick(Counter(length=5), recipe="sb3", gamma=1, gae_lambda=1, time_horizon=3)
    train(agent, 64)
    _, batch = batches  # It begins two steps into an episode, so its first step is at the horizon.
    values = batch.values
    expected = [1 + values[1], 2, 1, 3 + values[6], 2 + values[6], 1 + values[6], 2, 1]
    assert batch.returns[:8] == pytest.approx(expected, abs=1e-5)
