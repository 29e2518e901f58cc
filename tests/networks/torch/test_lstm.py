"""The LSTM: acting, learning and `predict` see the same states, and none crosses an episode."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from toys import Counter, quick, state_of, train

from paceline import PPO, rollout

LSTM = {"lstm_hidden_size": 6, "ortho_init": False}


def vector(mode):
    makers = [
        functools.partial(Counter, length=n, terminated=False, truncated=True) for n in (5, 7)
    ]
    return lambda: gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)


@pytest.mark.parametrize("shared", ["none", "all"])
@pytest.mark.parametrize("env", [Counter, *map(vector, gym.vector.AutoresetMode)])
def test_the_learner_gets_the_states_from_acting_and_each_episode_starts_at_zero(
    torch_batches, env, shared
):
    settings = {"learning_rate": 0, "gae_lambda": 1, "sequence_length": 2, "n_epochs": 1}
    agent = quick(env, recipe="sb3", shared=shared, n_steps=16, batch_size=4, **settings, **LSTM)
    rows = train(agent, 96)
    for row, batch in zip(rows[:2], torch_batches, strict=False):
        assert row["approx_kl"] < 1e-7
        assert (batch.hidden_states.any(axis=1) == (batch.inputs[:, 0] > 0)).all()
        if len(batch.inputs) % 4 == 0:  # A short last minibatch would weigh more in the mean.
            assert row["value_loss"] == pytest.approx(np.mean(batch.advantages**2), rel=1e-4)
    assert torch_batches[1].hidden_states[0].any()  # An episode goes on from the first rollout.


def test_a_time_limit_bootstraps_with_the_hidden_state_of_its_episode(torch_batches):
    env = Counter(length=3, terminated=False, truncated=True)
    agent = quick(env, recipe="sb3", gamma=0.5, **LSTM)
    policy = state_of(agent).policy
    hidden_state = np.zeros((1, policy.hidden_state_size), np.float32)
    for t in range(4):
        observed = policy.plan.observations.flatten([[t, 0]], (1,))
        _, (value,), hidden_state = policy._inference.run(observed, hidden_state)
    train(agent, 32)
    assert torch_batches[0].returns[2] == pytest.approx(1 + 0.5 * value, abs=1e-6)


def test_predict_carries_and_clears_its_state():
    agent = quick("Pendulum-v1", **LSTM)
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


@pytest.mark.slow
@pytest.mark.parametrize("lstm_hidden_size", [16, None])
def test_the_memory_task_is_solved_with_an_lstm_and_not_without(lstm_hidden_size):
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
