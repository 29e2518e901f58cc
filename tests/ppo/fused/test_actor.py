"""Fused acting, held to the plain forward pass."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from paceline.envs.layout import describe_spaces
from paceline.envs.transitions import Plan, Transitions
from paceline.ppo.fused.actor import FusedActor
from paceline.ppo.normalizer import Moments
from paceline.ppo.protocols import Rollout
from paceline.ppo.state import TrainingState
from paceline.settings.schema import Settings, parse_settings

MIXED = spaces.Tuple([spaces.Box(-0.5, 1, (2,)), spaces.MultiDiscrete([3, 4])])


def make_policy(inputs=3, **settings):
    plan = Plan(describe_spaces(spaces.Box(-np.inf, np.inf, (inputs,)), MIXED))
    chosen = Settings(**parse_settings({"ortho_init": False, "log_std_init": -0.4, **settings}))
    policy = TrainingState.initial(plan, chosen, 0).policy
    return replace(policy, normalizer=Moments(np.full(inputs, 0.3), np.full(inputs, 0.02), 9))


def act(policy, observations, noise, masks=True):
    transitions = Transitions.empty(policy.plan, 1, len(observations))
    transitions.observations[0], transitions.masks[0] = observations, masks
    rollout = Rollout(
        transitions, noise[None].astype(np.float32), np.zeros((1, len(noise)), np.float32)
    )
    controls = np.zeros(noise.shape)
    fault = FusedActor().bind(policy, rollout, controls)(0)
    return fault, rollout.actions[0], rollout.log_probs[0], controls


def draw_noise(rng, n):
    return np.hstack([rng.random((n, 2), np.float32), rng.standard_normal((n, 2), np.float32)])


@given(
    st.integers(1, 80),
    st.lists(st.integers(1, 100), max_size=3),
    st.sampled_from(["tanh", "relu", "silu"]),
)
def test_agrees_with_numpy_and_rows_are_independent(inputs, net_arch, activation):
    policy, rng = (
        make_policy(inputs, net_arch=net_arch, activation=activation),
        np.random.default_rng(inputs),
    )
    observations, noise = rng.standard_normal((9, inputs), np.float32), draw_noise(rng, 9)
    fault, actions, log_probs, controls = act(policy, observations, noise)
    outputs = policy.architecture.forward(policy.weights, "actor", policy.inputs(observations))
    expected = (-0.5 * noise[:, 2:] ** 2 + 0.4 - 0.5 * np.log(2 * np.pi)).sum(1)
    for head, logits in enumerate((outputs[:, :3], outputs[:, 3:7])):
        expected += logits[range(9), actions[:, head].astype(int)] - np.log(np.exp(logits).sum(1))
    assert fault == 0
    np.testing.assert_allclose(log_probs, expected, atol=2e-5)
    np.testing.assert_allclose(
        actions[:, 2:], outputs[:, 7:] + np.exp(-0.4) * noise[:, 2:], atol=2e-5
    )
    assert (controls == np.hstack([actions[:, :2], actions[:, 2:].clip(-0.5, 1)])).all()
    _, alone, log_prob_alone, _ = act(policy, observations[4:5], noise[4:5])
    assert (alone[0].tobytes(), log_prob_alone[0]) == (actions[4].tobytes(), log_probs[4])


def test_choices_follow_the_masked_softmax():
    policy, n = make_policy(net_arch=[]), 20_000
    observations, mask = np.full((n, 3), 0.5, np.float32), np.array([1, 1, 1, 0, 1, 1, 0], bool)
    noise = draw_noise(np.random.default_rng(0), n)
    noise[:2, 1] = 0, np.nextafter(np.float32(1), np.float32(0))
    choices = act(policy, observations, noise, mask)[1][:, 1].astype(int)
    logits = policy.architecture.forward(policy.weights, "actor", policy.inputs(observations[:1]))[
        0
    ]
    weights = np.exp(logits[3:7]) * mask[3:]
    assert set(choices) == {1, 2}
    np.testing.assert_allclose(
        np.bincount(choices, minlength=4) / n, weights / weights.sum(), atol=0.01
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_flags_the_environment_that_is_not_finite_although_the_normaliser_clips(bad):
    observations = np.zeros((4, 3), np.float32)
    observations[2, 1] = bad
    assert act(make_policy(), observations, np.zeros((4, 4)))[0] == 3
