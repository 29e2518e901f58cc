"""The LSTM: acting, learning and `predict` see the same states, and none crosses an episode."""

import functools

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import Counter, quick, state_of, train

from paceline import PPO, rollout
from paceline.ppo.torch.sequences import lay_out, shuffle_sequences, unroll

MEMORY = {"lstm_hidden_size": 6, "ortho_init": False}


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(1, 9), st.integers(1, 30))
def test_minibatches_of_sequences_equal_a_plain_loop_and_keep_episodes_apart(labels, length, size):
    torch.manual_seed(0)
    episodes, lstm = np.array(labels), torch.nn.LSTM(2, 3).double()
    inputs = torch.randn(len(labels), 2, dtype=torch.float64, requires_grad=True)
    latest, brought, expected = {}, [], []
    for label, x in zip(labels, inputs.detach(), strict=True):
        state = latest.get(label) or tuple(torch.randn(2, 1, 3, dtype=torch.float64))
        output, latest[label] = lstm(x[None], state)
        brought.append(torch.cat(state, 1)[0].detach())
        expected.append(output[0].detach())

    order, begins = shuffle_sequences(episodes, length, np.random.default_rng(0))
    assert sorted(order) == list(range(len(labels)))
    grids = lay_out(order, begins, size, torch.device("cpu"))
    for picks, grid in zip(torch.tensor(order).split(size), grids, strict=True):
        outputs = unroll(lstm, inputs[picks], torch.stack(brought)[grid.firsts], grid)
        torch.testing.assert_close(outputs, torch.stack(expected)[picks])
        (gradient,) = torch.autograd.grad(outputs[-1].sum(), inputs)
        (reached,) = gradient.any(1).numpy().nonzero()
        assert set(episodes[reached]) == {labels[picks[-1]]}
        assert max(reached) == picks[-1]
        assert len(reached) <= length


def vector(mode):
    makers = [
        functools.partial(Counter, length=n, terminated=False, truncated=True) for n in (5, 7)
    ]
    return lambda: gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)


@pytest.mark.parametrize("shared", ["none", "all"])
@pytest.mark.parametrize("env", [Counter, *map(vector, gym.vector.AutoresetMode)])
def test_the_learner_sees_what_acting_saw_and_each_episode_starts_clear(batches, env, shared):
    settings = {"learning_rate": 0, "gae_lambda": 1, "sequence_length": 2, "n_epochs": 1}
    agent = quick(env, recipe="sb3", shared=shared, n_steps=16, batch_size=4, **settings, **MEMORY)
    rows = train(agent, 96)
    for row, batch in zip(rows[:2], batches, strict=False):
        assert row["approx_kl"] < 1e-7
        assert (batch.memories.any(axis=1) == (batch.inputs[:, 0] > 0)).all()
        if len(batch.inputs) % 4 == 0:
            assert row["value_loss"] == pytest.approx(np.mean(batch.advantages**2), rel=1e-4)
    assert batches[1].memories[0].any()  # An episode goes on from the first rollout.


def test_a_time_limit_bootstraps_with_the_memory_of_its_episode(batches):
    env = Counter(length=3, terminated=False, truncated=True)
    agent = quick(env, recipe="sb3", gamma=0.5, **MEMORY)
    policy = state_of(agent).policy
    memory = np.zeros((1, policy.memory_size), np.float32)
    for t in range(4):
        observed = policy.plan.observations.flatten([[t, 0]], (1,))
        _, (value,), memory = policy._inference.run(observed, memory)
    train(agent, 32)
    assert batches[0].returns[2] == pytest.approx(1 + 0.5 * value, abs=1e-6)


def test_predict_carries_and_clears_its_state():
    agent = quick("Pendulum-v1", **MEMORY)
    observations = np.ones((2, 3))
    first, state = agent.predict(observations)
    later, after = agent.predict(observations, state, episode_start=[True, False])
    assert later[0] == first[0] != later[1]
    assert (after[0] == state[0]).all()
    alone, _ = agent.predict(observations[1], state[1:])
    assert alone == pytest.approx(later[1], abs=1e-6)
    with pytest.raises(
        ValueError, match=r"state must be None, or what predict returned.*\(1, 24\)"
    ):
        agent.predict(observations[0], state)
    with pytest.raises(ValueError, match="3 flags"):
        agent.predict(observations, state, [True] * 3)


@pytest.mark.parametrize("lstm_hidden_size", [16, None])
def test_the_memory_variant_is_solved_with_the_lstm_and_not_without(lstm_hidden_size):
    env = "paceline/Goal1DMemory-v0"
    sizes = {"n_envs": 8, "n_steps": 32, "batch_size": 128, "n_epochs": 4, "net_arch": [32]}
    agent = PPO(env, lstm_hidden_size=lstm_hidden_size, learning_rate=3e-3, seed=1, **sizes)
    best = max(row["mean_return"] or 0 for row in train(agent, 15_000)[10:])
    played = rollout(env, agent, 300, seed=0)
    is_solved = [
        best > 0.9,
        min(agent.evaluate(20).returns) > 0.9,
        min(played.rewards) > -1 and played.dones.sum() > 40,
    ]
    assert is_solved == [lstm_hidden_size is not None] * 3
