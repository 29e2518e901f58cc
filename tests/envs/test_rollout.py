import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Counter, Sampled, Slow, quick

from paceline import rollout


def test_it_stops_at_the_first_end_if_asked():
    assert len(rollout(Counter(5), stop_at_done=True, seed=0)) == 5
    vector = gym.vector.SyncVectorEnv([lambda: Counter(5), lambda: Counter(3)])
    assert len(rollout(vector, stop_at_done=True, seed=0)) == 3


def test_it_closes_only_an_environment_that_it_made():
    given, made = Counter(), Counter()
    assert len(rollout(given, steps=5, seed=0)) == 5
    assert len(rollout(lambda: made, steps="5", seed=0)) == 5
    assert (given.closed, made.closed) == (0, 1)


def test_each_time_lands_in_its_own_array():
    """A busy machine only makes a sleep longer, so these lower bounds hold under any load."""

    def policy(_):
        time.sleep(0.002)
        return 0

    data = rollout(Slow(step_s=0.004, reset_s=0.008, length=2), policy, 4, seed=0)
    assert data.time_step.min() >= 0.004
    assert data.time_policy.min() >= 0.002
    assert data.time_reset[::2].min() >= 0.008
    assert not data.time_reset[1::2].any()


def test_stored_data_is_safe_from_an_environment_that_reuses_arrays():
    class Reusing(Counter):
        action_space = spaces.Box(0, 9, (1,))
        array = np.zeros(2, np.float32)

        def observe(self):
            self.array[:] = super().observe()
            return self.array

        def step(self, action):
            action[:] = 9
            return super().step(action)

    data = rollout(Reusing(2), lambda observation: observation[:1].copy(), 4, seed=0)
    assert data.observations[:, 0].tolist() == data.actions[:, 0].tolist() == [0, 1, 0, 1]
    assert data.next_observations[:, 0].tolist() == [1, 2, 1, 2]


def test_random_actions_are_seeded_and_cover_the_space():
    space = spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(2, 4, (1,))])
    first = rollout(Sampled(spaces.Discrete(2), space), seed=1)
    second = rollout(Sampled(spaces.Discrete(2), space), seed=1)
    assert (first.actions[1] == second.actions[1]).all()
    assert np.bincount(first.actions[0]) == pytest.approx([0, 333, 333, 333], abs=50)
    assert np.percentile(first.actions[1], [25, 75]) == pytest.approx([2.5, 3.5], abs=0.1)


def paceline_agent():
    return quick("Pendulum-v1")


def sb3_agent():
    import stable_baselines3

    return stable_baselines3.PPO("MlpPolicy", "Pendulum-v1", device="cpu", seed=0)


@pytest.mark.parametrize(
    "make_agent",
    [paceline_agent, pytest.param(sb3_agent, marks=[pytest.mark.slow, pytest.mark.extras])],
)
def test_an_agent_is_a_policy(make_agent):
    agent = make_agent()
    data = rollout("Pendulum-v1", agent, 20, seed=0)
    np.testing.assert_allclose(
        data.actions, agent.predict(data.observations, deterministic=True)[0], atol=1e-6
    )
    assert rollout("Pendulum-v1", agent, 20, seed=0, deterministic=False).actions.std() > 0.3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"policy": lambda _: [0.5, 1]},
            r"step 1: the policy's action has shape \(2,\), but its space has shape \(1,\)",
        ),
        ({"policy": "random"}, "must be a function"),
        ({"steps": 2.5}, "whole number"),
        ({"steps": 1e13}, "GB of memory"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        rollout("Pendulum-v1", **arguments)
