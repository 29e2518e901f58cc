import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.running_mean_std import RunningMeanStd

from paceline.envs.transitions import RUNNING, TERMINATED, TRUNCATED
from paceline.ppo.normalizer import Moments
from paceline.ppo.returns import advantages, running_sums


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


def test_advantages_by_hand():
    ends = column(False, True, False, dtype=bool)
    estimates = advantages(column(1, 2, 3), column(4, 2, 1), column(2, 0, 6), ends, 0.5, 0.5)
    # The errors are -2, 0 and 5. Only the first takes in the next, at a quarter.
    assert estimates[:, 0].tolist() == [-2, 0, 5]
    estimates = advantages(
        column(1, 2, 3), column(4, 2, 1), column(2, 1, 6), ends & False, 0.5, 0.5
    )
    assert estimates[:, 0].tolist() == [-2 + 1.75 / 4, 0.5 + 5 / 4, 5]


@given(st.integers(1, 40), st.integers(1, 4), st.floats(0, 1), st.floats(0, 1), st.integers(0, 999))
def test_advantages_agree_with_sb3s_buffer(rows, n_envs, gamma, gae_lambda, seed):
    rng = np.random.default_rng(seed)
    rewards, final_values = rng.normal(size=(2, rows, n_envs))
    values = rng.standard_normal((rows + 1, n_envs), np.float32)
    outcomes = rng.choice([RUNNING, TERMINATED, TRUNCATED], (rows, n_envs), p=[0.7, 0.15, 0.15])
    bootstrap = final_values * (outcomes == TRUNCATED)
    space = spaces.Discrete(2)
    buffer = stable_baselines3.common.buffers.RolloutBuffer(
        rows, space, space, "cpu", gae_lambda, gamma, n_envs
    )
    buffer.rewards[:], buffer.values[:] = rewards + gamma * bootstrap, values[:-1]
    buffer.episode_starts[1:] = outcomes[:-1] != RUNNING
    buffer.compute_returns_and_advantage(torch.tensor(values[-1]), outcomes[-1] != RUNNING)
    next_values = np.where(outcomes == RUNNING, values[1:], bootstrap)
    ours = advantages(rewards, values[:-1], next_values, outcomes != RUNNING, gamma, gae_lambda)
    np.testing.assert_allclose(ours, buffer.advantages, atol=1e-5)


def test_running_sums_restart_with_each_episode_and_carry_over():
    carry = np.array([4.0])
    ends = column(False, True, False, dtype=bool)
    assert running_sums(column(1, 1, 1), ends, 0.5, carry)[:, 0].tolist() == [5, 3.5, 1]
    assert carry.tolist() == [0.5]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=6), st.integers(0, 999))
def test_moments_are_those_of_all_rows_however_they_arrive(sizes, seed):
    rng = np.random.default_rng(seed)
    parts = [rng.normal(1e4, 3, (size, 2)).astype(np.float32) for size in [2, *sizes]]
    moments, theirs = Moments.empty(2), RunningMeanStd(epsilon=0, shape=(2,))
    for part in parts:
        moments = moments.including(part)
    theirs.update(np.concatenate(parts).astype(np.float64))
    assert moments.mean == pytest.approx(theirs.mean, rel=1e-12)
    assert moments.variance == pytest.approx(theirs.var, rel=1e-8)
    assert moments.count == theirs.count
