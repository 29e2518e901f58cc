"""The errors for an environment whose `step` or `reset` returns something malformed."""

import gymnasium as gym
import numpy as np
import pytest
from dm_toys import DmCounter
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from toys import Counter, Faulty, OldCounter, quick, replacing, train

from paceline import Timer, make, rollout


def train_on(env):
    train(quick(env), 32)


def roll_out(env):
    rollout(env, seed=0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            replacing(0, np.zeros(3)),
            r"observation has shape \(3,\), but its space has shape \(2,\)",
        ),
        (replacing(0, np.zeros(1)), r"observation has shape \(1,\)"),
        (replacing(0, np.zeros((1, 2))), r"observation has shape \(1, 2\)"),
        (replacing(0, 0.5), r"observation has shape \(\)"),
        (replacing(0, np.float32(0.5)), r"observation has shape \(\)"),
        (replacing(0, None), "observation is None"),
        (replacing(0, {"a": 1}), "observation is {'a': 1}"),
        (replacing(1, np.ones(2)), r"reward is array\(\[1., 1.\]\), but one value"),
        (replacing(1, "1"), "reward is '1'"),
        (replacing(2, np.ones(2)), "terminated is array"),
        (lambda result: result[:4], "step returned 4 values, but 5 values were expected"),
        (lambda _: None, "step returned None"),
    ],
)
@pytest.mark.parametrize("use", [train_on, roll_out])
def test_a_malformed_step_names_the_environment_the_step_and_the_expectation(use, fault, message):
    with pytest.raises(ValueError, match=f"^Faulty.*, step 3: {message}"):
        use(Faulty(fault))


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"a": 0}, r"observation has no key 'b'"),
        ({"a": 3, "b": (0, [0, 0])}, r"observation\['a'\] is 3.0, but must be whole, from 0 to 2"),
        ({"a": -1, "b": (0, [0, 0])}, r"observation\['a'\] is -1.0"),
        ({"a": 0.5, "b": (0, [0, 0])}, r"observation\['a'\] is 0.5"),
        ({"a": 0, "b": (0, [0, 2])}, r"observation\['b'\]\[1\] is \[0.0, 2.0\]"),
        ({"a": 0, "b": ([0, 0], [0, 0])}, r"observation\['b'\]\[0\] has shape \(2,\)"),
        ({"a": 0, "b": (0,)}, r"observation\['b'\] is \(0,\), but a tuple of 2"),
    ],
)
def test_a_malformed_nested_observation_is_named_by_its_key(observation, message):
    class Nested(Counter):
        observation_space = spaces.Dict(
            a=spaces.Discrete(3),
            b=spaces.Tuple([spaces.Box(0, 1, ()), spaces.MultiDiscrete([2, 2])]),
        )

        def observe(self):
            return observation

    with pytest.raises(ValueError, match=f"first reset: {message}"):
        train_on(Nested)


class OldGymWithThreeValues(OldCounter):
    def step(self, action):
        return super().step(action)[:3]


class ResetWithoutInfo(Counter):
    def reset(self, *, seed=None, options=None):
        return super().reset()[0]


class DmEnvWithoutTimeStep(DmCounter):
    def step(self, action):
        return 1.0


class VectorWithoutBatchAxis(gym.vector.VectorObservationWrapper):
    def __init__(self):
        super().__init__(SyncVectorEnv([Counter] * 2))

    def observations(self, observations):
        return observations[0]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (OldGymWithThreeValues, "step 1: step returned 3 values, but 4 values"),
        (ResetWithoutInfo, "first reset: reset returned array"),
        (DmEnvWithoutTimeStep, "step 1: step returned 1.0, but a TimeStep"),
        (VectorWithoutBatchAxis, r"observation has shape \(2,\), but its space has shape \(2, 2\)"),
    ],
)
def test_the_error_describes_the_environments_own_interface(env, message):
    with pytest.raises(ValueError, match=message):
        train_on(env)


@pytest.mark.parametrize(
    "wrap",
    [Timer, lambda env: make(env, max_episode_steps=9), lambda env: SyncVectorEnv([lambda: env])],
    ids=["Timer", "TimeLimit", "SyncVectorEnv"],
)
def test_a_wrong_number_of_values_is_explained_beneath_a_wrapper(wrap):
    with pytest.raises(ValueError, match=r"step 3: step must return 5 values.*got 4"):
        train_on(wrap(Faulty(lambda result: result[:4])))
