"""The cached plans, held to Gymnasium's plain functions on generated spaces."""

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
from paceline.envs.layout import Spaces, describe_spaces
from paceline.envs.transitions import Plan


def plan_of(space):
    """Through JSON, as a policy file holds it."""
    return Plan(
        msgspec.json.decode(msgspec.json.encode(describe_spaces(space, space)), type=Spaces)
    )


def reordered(value):
    if isinstance(value, dict):
        return {key: reordered(value[key]) for key in reversed(value)}
    return tuple(map(reordered, value)) if isinstance(value, tuple) else value


def types_of(value):
    if isinstance(value, dict | tuple):
        keys = value if isinstance(value, dict) else range(len(value))
        return isinstance(value, dict), {key: types_of(value[key]) for key in keys}
    return value.dtype, value.shape


@given(any_space)
@settings(max_examples=200)
def test_observations_flatten_as_gymnasium_does(space):
    plan, batched = plan_of(space).observations, batch_space(space, 3)
    batched.seed(0)
    batch = batched.sample()
    samples = list(iterate(batched, batch))
    expected = np.array([spaces.flatten(space, each) for each in samples], np.float32)
    assert (plan.flatten(reordered(samples[0])).vectors == expected[0]).all()
    assert (plan.flatten(reordered(batch), (3,)).vectors == expected).all()
    assert (plan.batch_shape(batch), plan.batch_shape(samples[0])) == ((3,), ())


@given(any_space)
@settings(max_examples=200)
def test_actions_arrive_in_the_spaces_own_type_and_shape(space):
    plan, rng = plan_of(space).actions, np.random.default_rng(0)
    controls = plan.choose(
        rng.random((3, plan.n_logits)), None, rng.normal(0, 5, (3, plan.n_gaussian))
    )
    batched = batch_space(space, 3)
    for row, in_batch in zip(controls, iterate(batched, plan.reader(controls)()), strict=True):
        action = plan.reader(row)()
        assert space.contains(action)
        assert types_of(action) == types_of(space.sample())
        assert (spaces.flatten(space, action) == spaces.flatten(space, in_batch)).all()


@given(any_space, any_space)
@settings(max_examples=30)
def test_every_space_trains_predicts_and_rolls_out(observation_space, action_space):
    env = Sampled(observation_space, action_space)  # It checks every action.
    agent = quick(env)
    assert np.isfinite(train(agent, 64)[-1]["policy_loss"])
    assert len(rollout(env, agent, 3)) == len(rollout(env, None, 3)) == 3


def test_each_column_reaches_its_own_leaf():
    space = spaces.Tuple(
        [
            spaces.Box(-9, 9, (1, 2)),
            spaces.Discrete(3, start=-1),
            spaces.MultiBinary(2),
            spaces.Box(-9, 9, (), int),
        ]
    )
    box, choice, bits, whole = plan_of(space).actions.reader(np.array([2, 0, 1, 0.5, 1.5, -2.6]))()
    assert (box.tolist(), choice, bits.tolist(), whole) == ([[0.5, 1.5]], 1, [0, 1], -3)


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
    "name", ["FrozenLake-v1", "Blackjack-v1", "Taxi", "HalfCheetah-v5", "LunarLander-v3"]
)
@pytest.mark.extras
def test_real_environments_train(name):
    assert isinstance(make(name), gym.Env)
    assert np.isfinite(train(quick(name), 64)[-1]["value_loss"])
