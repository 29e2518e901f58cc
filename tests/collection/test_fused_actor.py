"""The fused actor against the plain forward pass in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from paceline.algorithms.ppo.agent import PPOAlgorithm
from paceline.algorithms.ppo.settings import SCHEMA, PPOSettings
from paceline.collection.fused_actor import FusedActor
from paceline.collection.protocols import Rollout
from paceline.envs.spaces.layout import describe_spaces
from paceline.envs.spaces.plan import SpacePlan
from paceline.envs.stepping.transitions import Transitions
from paceline.networks.normalizer import Moments
from paceline.networks.policy import Policy

MIXED = spaces.Tuple([spaces.Box(-0.5, 1, (2,)), spaces.MultiDiscrete([3, 4])])


def make_policy(inputs=3, **settings):
    plan = SpacePlan(describe_spaces(spaces.Box(-np.inf, np.inf, (inputs,)), MIXED))
    chosen = PPOSettings(**SCHEMA.parse({"ortho_init": False, "log_std_init": -0.4, **settings}))
    spec = PPOAlgorithm().network_spec(plan, chosen)
    policy = Policy.initial(plan, spec, chosen.normalize_obs, np.random.default_rng(0))
    return replace(policy, normalizer=Moments(np.full(inputs, 0.3), np.full(inputs, 0.02), 9))


def act(policy, observations, noise, masks=True):
    """Act once. `fault` is 0, or 1 + the index of the environment whose input is not finite."""
    transitions = Transitions.empty(policy.plan, 1, len(observations))
    transitions.observations[0] = observations
    transitions.masks[0] = masks
    rollout = Rollout(
        transitions, noise[None].astype(np.float32), np.zeros((1, len(noise)), np.float32)
    )
    env_actions = np.zeros(noise.shape)
    fault = FusedActor().bind(policy, rollout, env_actions)(0)
    return fault, rollout.actions[0], rollout.log_probs[0], env_actions


def draw_noise(rng, n):
    return np.hstack([rng.random((n, 2), np.float32), rng.standard_normal((n, 2), np.float32)])


@given(
    st.integers(1, 80),
    st.lists(st.integers(1, 100), max_size=3),
    st.sampled_from(["tanh", "relu", "silu", "elu", "gelu"]),
)
def test_agrees_with_numpy_and_rows_are_independent(inputs, net_arch, activation):
    policy = make_policy(inputs, net_arch=net_arch, activation=activation)
    rng = np.random.default_rng(inputs)
    observations = rng.standard_normal((9, inputs), np.float32)
    noise = draw_noise(rng, 9)
    fault, actions, log_probs, env_actions = act(policy, observations, noise)
    outputs = policy.forward("actor", policy.inputs(observations))
    expected = (-0.5 * noise[:, 2:] ** 2 + 0.4 - 0.5 * np.log(2 * np.pi)).sum(1)
    for head, logits in enumerate((outputs[:, :3], outputs[:, 3:7])):
        expected += logits[range(9), actions[:, head].astype(int)] - np.log(np.exp(logits).sum(1))
    assert fault == 0
    np.testing.assert_allclose(log_probs, expected, atol=2e-5)
    np.testing.assert_allclose(
        actions[:, 2:], outputs[:, 7:] + np.exp(-0.4) * noise[:, 2:], atol=2e-5
    )
    assert (env_actions == np.hstack([actions[:, :2], actions[:, 2:].clip(-0.5, 1)])).all()
    _, alone, log_prob_alone, _ = act(policy, observations[4:5], noise[4:5])
    assert alone[0].tobytes() == actions[4].tobytes()
    assert log_prob_alone[0] == log_probs[4]


def test_choices_follow_the_masked_softmax():
    policy = make_policy(net_arch=[])
    n = 20_000
    observations = np.full((n, 3), 0.5, np.float32)
    mask = np.array([1, 1, 1, 0, 1, 1, 0], bool)
    noise = draw_noise(np.random.default_rng(0), n)
    noise[:2, 1] = 0, np.nextafter(np.float32(1), np.float32(0))
    choices = act(policy, observations, noise, mask)[1][:, 1].astype(int)
    logits = policy.forward("actor", policy.inputs(observations[:1]))[0]
    weights = np.exp(logits[3:7]) * mask[3:]
    assert set(choices) == {1, 2}
    np.testing.assert_allclose(
        np.bincount(choices, minlength=4) / n, weights / weights.sum(), atol=0.01
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_observation_that_is_not_finite_is_flagged_although_the_normaliser_clips_it(bad):
    observations = np.zeros((4, 3), np.float32)
    observations[2, 1] = bad
    assert act(make_policy(), observations, np.zeros((4, 4)))[0] == 3
