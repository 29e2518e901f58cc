"""Training and rolling out in vector environments, in each autoreset mode."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toys import Masked, Sampled, bits, quick, train
from vector_envs import dummy_vec_env, two_counters

from paceline import rollout


def counters_in_mode(mode):
    return two_counters(SyncVectorEnv, autoreset_mode=mode, copy=False)


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.DISABLED])
def test_a_vector_learns_the_same_weights_as_separate_environments(mode):
    env = gym.make_vec("Pendulum-v1", 3, "sync", {"autoreset_mode": mode}, max_episode_steps=20)
    in_a_vector = quick(env)
    separate = quick("Pendulum-v1", n_envs=3, max_episode_steps=20)
    train(in_a_vector, 500)
    train(separate, 500)
    assert bits(in_a_vector) == bits(separate)


def value_loss_with_time_limit(make_vector, n_steps):
    """Train on one minibatch of 32 episodes, each of which is truncated after one step."""
    env = make_vector(length=1, terminated=False, truncated=True)
    return train(quick(env, n_steps=n_steps, batch_size=32, n_epochs=1), 32)[0]["value_loss"]


@pytest.mark.parametrize(
    ("make_vector", "n_steps"),
    [
        pytest.param(counters_in_mode(AutoresetMode.SAME_STEP), 16, id="SAME_STEP"),
        # Every second step only resets, so the same episodes take twice as many rows.
        pytest.param(counters_in_mode(AutoresetMode.NEXT_STEP), 32, id="NEXT_STEP"),
        pytest.param(two_counters(dummy_vec_env), 16, id="DummyVecEnv", marks=pytest.mark.slow),
    ],
)
def test_truncated_episodes_are_bootstrapped_alike_in_every_mode(make_vector, n_steps):
    expected = value_loss_with_time_limit(counters_in_mode(AutoresetMode.DISABLED), 16)
    assert value_loss_with_time_limit(make_vector, n_steps) == expected


def test_a_native_vector_environment_learns():
    env = gym.make_vec("CartPole-v1", 8, "vector_entry_point")
    result = quick(env, net_arch=[32], n_steps=64, learning_rate=3e-3).learn(20_001, progress=False)
    assert 20_001 <= result.steps < 20_009
    assert result.mean_return > 100
    assert "resets is unknown" in str(result.profile)


def test_the_mode_is_read_from_the_environment_before_its_shared_metadata():
    env = counters_in_mode(AutoresetMode.SAME_STEP)()
    env.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
    assert rollout(env, steps=12, seed=0).valid.all()


@pytest.mark.parametrize(
    "vector_class", [SyncVectorEnv, pytest.param(dummy_vec_env, marks=pytest.mark.slow)]
)
def test_observations_may_be_nested(vector_class):
    space = spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(-1, 1, (2,)))

    def make_env():
        return gym.wrappers.TimeLimit(Sampled(space, spaces.MultiDiscrete([2, 3])), 4)

    env = vector_class([make_env] * 2)
    assert np.isfinite(train(quick(env), 128)[0]["value_loss"])
    assert rollout(env, steps=9, seed=0).next_observations["b"].shape == (9, 2, 2)


class Reporting(Masked):
    """Its info has a mask, a number in most steps, a nested number, and at the end a success."""

    def step(self, action):
        *result, info = super().step(action)
        info |= {"nested": {"action": int(action)}, "odd": np.nan if action == 3 else 0.1 * action}
        if self.t > 1:
            info["late"] = self.t
        if self.t == 3:
            info["is_success"] = bool(action % 2)
        return *result, info


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.DISABLED])
def test_masks_and_infos_that_come_as_arrays_count_as_those_of_separate_environments(mode):
    keys = ["odd", "late", "nested.action"]
    separate = quick(Reporting, n_envs=5, log_info=keys)
    vector = quick(SyncVectorEnv([Reporting] * 5, autoreset_mode=mode), log_info=keys)
    expected, found = train(separate, 320)[-1], train(vector, 320)[-1]
    for name in ("success_rate", *(f"info/{key}" for key in keys)):
        assert found[name] == pytest.approx(expected[name])
    assert bits(vector) == bits(separate)
