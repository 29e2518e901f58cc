import time

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from torchrl import envs as torchrl
from toys import Counter, Sampled, Slow, quick

from paceline import make, rollout

TIMES = ("time_step", "time_policy", "time_reset")


def test_stops_at_the_first_end_if_asked_and_closes_only_what_it_made():
    given, made = Counter(), Counter()
    assert len(rollout(given, stop_at_done=True)) == len(rollout(lambda: made, steps="5")) == 5
    assert (given.closed, made.closed) == (0, 1)
    assert (
        len(rollout(gym.vector.SyncVectorEnv([Counter, lambda: Counter(3)]), stop_at_done=True))
        == 3
    )


def test_each_time_lands_in_its_own_array():
    def policy(_):
        time.sleep(0.002)
        return 0

    data = rollout(Slow(0.004, 0.008, length=2), policy, 4)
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

    data = rollout(Reusing(2), lambda observation: observation[:1].copy(), 4)
    assert data.observations[:, 0].tolist() == data.actions[:, 0].tolist() == [0, 1, 0, 1]
    assert data.next_observations[:, 0].tolist() == [1, 2, 1, 2]


def test_random_actions_are_seeded_and_cover_the_space():
    space = spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(2, 4, (1,))])
    first, second = (rollout(Sampled(spaces.Discrete(2), space), seed=1) for _ in range(2))
    assert (first.actions[1] == second.actions[1]).all()
    assert np.bincount(first.actions[0]) == pytest.approx([0, 333, 333, 333], abs=50)
    assert np.percentile(first.actions[1], [25, 75]) == pytest.approx([2.5, 3.5], abs=0.1)


@pytest.mark.parametrize(
    "build",
    [
        lambda: quick("Pendulum-v1"),
        lambda: stable_baselines3.PPO("MlpPolicy", "Pendulum-v1", device="cpu"),
    ],
)
def test_an_agent_is_a_policy(build):
    agent = build()
    data = rollout("Pendulum-v1", agent, 20)
    np.testing.assert_allclose(
        data.actions, agent.predict(data.observations, deterministic=True)[0], atol=1e-6
    )
    assert rollout("Pendulum-v1", agent, 20, deterministic=False).actions.std() > 0.3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"policy": lambda _: 0.5},
            r"step 1: the policy's action has shape \(\), but its space has shape \(1,\)",
        ),
        ({"policy": "random"}, "must be a function"),
        ({"steps": 2.5}, "whole number"),
        ({"steps": 1e13}, "GB of memory"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        rollout("Pendulum-v1", **arguments)


def seeded_as_torchrl_does(name, steps, seed):
    """Its `set_seed` resets once, and its `rollout` again."""
    env = make(name)
    env.reset(seed=seed)
    env.action_space.seed(seed)
    return rollout(env, lambda _: env.action_space.sample(), steps)


def replay(env, actions, seed):
    ready = iter(torch.as_tensor(actions))

    def policy(tensordict):
        return tensordict.set("action", next(ready))

    env = torchrl.TransformedEnv(env, torchrl.Timer())
    env.set_seed(seed, static_seed=True)
    return env.rollout(len(actions), policy, break_when_any_done=False)


def assert_same_layout(ours, theirs, rows=slice(None)):
    assert (ours.batch_size, ours.names) == (theirs.batch_size, theirs.names)
    assert set(ours.keys(True, True)) == set(theirs.keys(True, True))
    for key, expected in theirs.items(True, True):
        assert ours[key].shape == expected.shape, key
        if (key if isinstance(key, str) else key[-1]) in TIMES:
            assert ours[key].dtype == expected.dtype
            assert ((ours[key] == 0) == (expected == 0))[rows].all(), key
        else:
            torch.testing.assert_close(
                ours[key][rows], expected[rows], check_dtype=key != ("next", "reward"), msg=str(key)
            )


@pytest.mark.parametrize(("name", "steps"), [("CartPole-v1", 80), ("Pendulum-v1", 210)])
def test_to_tensordict_is_torchrls_rollout(name, steps):
    data = seeded_as_torchrl_does(name, steps, 4)
    with torchrl.set_gym_backend("gymnasium"):
        theirs = replay(torchrl.GymEnv(name, categorical_action_encoding=True), data.actions, 4)
    assert data.dones.any()
    assert_same_layout(data.to_tensordict(), theirs)


def test_to_tensordict_on_dm_control():
    data = seeded_as_torchrl_does("dm_control/walker-walk", 30, 4)
    assert_same_layout(
        data.to_tensordict(), replay(torchrl.DMControlEnv("walker", "walk"), data.actions, 4)
    )


def test_to_tensordict_puts_environments_first_and_numbers_tuples():
    space = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (3,))])
    data = rollout(gym.vector.SyncVectorEnv([lambda: Sampled(space, space)] * 2), steps=9)
    layout = data.to_tensordict()
    assert (layout.batch_size, layout.names) == ((2, 9), [None, "time"])
    assert (layout["next", "observation", "1"][1].numpy() == data.next_observations[1][:, 1]).all()
    assert layout["valid"][0, :, 0].tolist() == data.valid[:, 0].tolist()
