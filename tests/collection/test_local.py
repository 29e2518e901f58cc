"""Collecting from environments that reuse their arrays, or are loose about their types."""

import gymnasium as gym
import numpy as np
import pytest
from toys import Counter, Faulty, bits, quick, replacing, train


class Reusing(gym.Wrapper):
    """Returns the same array on every step, and overwrites the action that it was given."""

    def reset(self, **options):
        self.array = getattr(self, "array", np.zeros(3, np.float32))
        self.array[:], info = self.env.reset(**options)
        return self.array, info

    def step(self, action):
        self.array[:], *rest = self.env.step(action)
        action[:] = np.nan
        return self.array, *rest


@pytest.mark.parametrize("settings", [{}, {"frame_stack": 3, "frame_skip": 2}])
def test_reused_buffers_do_not_reach_stored_data(settings):
    plain, reusing = (
        quick(env, **settings)
        for env in (gym.make("Pendulum-v1"), Reusing(gym.make("Pendulum-v1")))
    )
    for agent in (plain, reusing):
        train(agent, 640)
    assert bits(plain) == bits(reusing)


@pytest.mark.parametrize(
    ("reward", "total"),
    [
        (2, 6),
        (np.int8(2), 6),
        (np.float32(0.5), 4.5),
        (np.array([2.0]), 6),
        (np.array(2), 6),
        ([2], 6),
        (True, 5),
        (None, 4),
    ],
)
def test_a_reward_may_be_any_kind_of_number_or_none(reward, total):
    assert quick(Faulty(replacing(1, reward))).learn(5, progress=False).mean_return == total


@pytest.mark.parametrize(
    "observation", [[3, 0], (3.0, 0.0), np.array([3.0, 0.0]), np.array([3, 0])]
)
def test_an_observation_may_be_any_sequence_of_numbers(observation):
    plain = quick(Counter())
    loose = quick(Faulty(replacing(0, observation)))
    for agent in (plain, loose):
        train(agent, 64)
    assert bits(plain) == bits(loose)
