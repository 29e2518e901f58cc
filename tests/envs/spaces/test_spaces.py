"""Flat observations and actions, compared with Gymnasium's own functions on spaces."""

import gymnasium as gym
import msgspec
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given, settings
from space_strategies import any_space
from toys import Sampled, quick, train

from paceline import PPO, make, rollout
from paceline.envs.spaces.layout import Spaces, describe_spaces
from paceline.envs.spaces.plan import SpacePlan


def plan_of(space):
    """Make the plan from a description that has been through JSON, as a policy file's has."""
    stored = msgspec.json.encode(describe_spaces(space, space))
    return SpacePlan(msgspec.json.decode(stored, type=Spaces))


def with_reversed_keys(value):
    if isinstance(value, dict):
        return {key: with_reversed_keys(value[key]) for key in reversed(value)}
    return tuple(map(with_reversed_keys, value)) if isinstance(value, tuple) else value


def types_of(value):
    """Return the nesting of `value`, with the dtype and the shape of each array."""
    if isinstance(value, dict | tuple):
        keys = value if isinstance(value, dict) else range(len(value))
        return isinstance(value, dict), {key: types_of(value[key]) for key in keys}
    return value.dtype, value.shape


def check_observations_flatten_as_in_gymnasium(space):
    plan = plan_of(space).observations
    batched_space = batch_space(space, 3)
    batched_space.seed(0)
    batch = batched_space.sample()
    samples = list(iterate(batched_space, batch))
    expected = np.array([spaces.flatten(space, each) for each in samples], np.float32)
    assert (plan.flatten(with_reversed_keys(samples[0])).vectors == expected[0]).all()
    assert (plan.flatten(with_reversed_keys(batch), (3,)).vectors == expected).all()
    assert plan.batch_shape(batch) == (3,)
    assert plan.batch_shape(samples[0]) == ()


def check_actions_have_the_spaces_type_and_shape(space):
    plan = plan_of(space).actions
    rng = np.random.default_rng(0)
    scores = rng.random((3, plan.n_logits))
    env_actions = plan.choose(scores, None, rng.normal(0, 5, (3, plan.n_gaussian)))
    read_as_batch = iterate(batch_space(space, 3), plan.reader(env_actions)())
    space.seed(0)
    expected_types = types_of(space.sample())
    for row, from_batch in zip(env_actions, read_as_batch, strict=True):
        action = plan.reader(row)()
        assert space.contains(action)
        assert types_of(action) == expected_types
        assert (spaces.flatten(space, action) == spaces.flatten(space, from_batch)).all()


def check_training_and_rollouts(observation_space, action_space):
    env = Sampled(observation_space, action_space)  # It checks that each action is in its space.
    agent = quick(env)
    assert np.isfinite(train(agent, 64)[-1]["policy_loss"])
    assert len(rollout(env, agent, 3, seed=0)) == len(rollout(env, None, 3, seed=0)) == 3


def test_a_space_with_every_kind_of_leaf():
    space = spaces.Dict(
        choice=spaces.Discrete(3, start=-1),
        choices=spaces.MultiDiscrete([[2, 3]], start=[[1, -2]]),
        bits=spaces.MultiBinary(2),
        boxes=spaces.Tuple([spaces.Box(-1, 1, (2, 2)), spaces.Box(2, 9, (), np.int32)]),
    )
    check_observations_flatten_as_in_gymnasium(space)
    check_actions_have_the_spaces_type_and_shape(space)
    check_training_and_rollouts(space, space)


@pytest.mark.slow
@given(any_space)
@settings(max_examples=200)
def test_generated_spaces_convert_to_and_from_flat_arrays(space):
    check_observations_flatten_as_in_gymnasium(space)
    check_actions_have_the_spaces_type_and_shape(space)


@pytest.mark.slow
@given(any_space, any_space)
@settings(max_examples=30)
def test_generated_spaces_train_predict_and_roll_out(observation_space, action_space):
    check_training_and_rollouts(observation_space, action_space)


def test_each_column_reaches_its_own_leaf():
    space = spaces.Tuple(
        [
            spaces.Box(-9, 9, (1, 2)),
            spaces.Discrete(3, start=-1),
            spaces.MultiBinary(2),
            spaces.Box(-9, 9, (), int),
        ]
    )
    head_indices, gaussian_values = [2, 0, 1], [0.5, 1.5, -2.6]
    read_action = plan_of(space).actions.reader(np.array(head_indices + gaussian_values))
    box, choice, bits, integer = read_action()
    assert (box.tolist(), choice, bits.tolist(), integer) == ([[0.5, 1.5]], 1, [0, 1], -3)


@pytest.mark.parametrize(
    "space",
    [spaces.Text(5), spaces.Sequence(spaces.Discrete(2)), spaces.Graph(spaces.Discrete(2), None)],
    ids=lambda space: type(space).__name__,
)
def test_spaces_without_a_fixed_size_are_refused_by_key(space):
    nested = spaces.Dict(fine=spaces.Discrete(2), notes=spaces.Tuple([space]))
    name = type(space).__name__
    with pytest.raises(ValueError, match=rf"observation\['notes'\]\[0\] is {name}"):
        PPO(Sampled(nested, spaces.Discrete(2)))
    with pytest.raises(ValueError, match=f"action is {name}"):
        PPO(Sampled(spaces.Discrete(2), space))


def test_nesting_has_a_limit():
    space = spaces.Discrete(2)
    for _ in range(20):
        space = spaces.Tuple([space])
    with pytest.raises(ValueError, match="nested more than 16"):
        PPO(Sampled(space, spaces.Discrete(2)))


@pytest.mark.parametrize(
    "name",
    [
        "FrozenLake-v1",
        "Blackjack-v1",
        "Taxi",
        pytest.param("HalfCheetah-v5", marks=pytest.mark.slow),
        pytest.param("LunarLander-v3", marks=pytest.mark.slow),
    ],
)
@pytest.mark.extras
def test_real_environments_train(name):
    assert isinstance(make(name), gym.Env)
    assert np.isfinite(train(quick(name), 64)[-1]["value_loss"])
