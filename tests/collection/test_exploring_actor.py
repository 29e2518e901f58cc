"""The actions that SAC, TD3 and DQN take in training, against `predict`'s NumPy forward pass."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from off_policy import NEVER, Diary, actions_for, set_weights, shorten_intervals, small, stored
from toys import Counter, state_of, train

from paceline import DQN, SAC, TD3

FROZEN = {"learning_starts": 0, "gradient_steps": 0}
UNEVEN = spaces.Box(np.float32([100, -7, 0.25]), np.float32([104, -6.5, 0.25]))


def epsilon(rate):
    return {"exploration_initial_eps": rate, "exploration_final_eps": rate}


def column(steps, field):
    return np.array([getattr(step, field) for step in steps])


class Steered(Counter):
    action_space = spaces.Box(-1, 1, (2,))


def centered_td3(env, **settings):
    """Its policy always gives the middle of the range, so an action shows only the noise."""
    agent = small(TD3, env, net_arch=[], **FROZEN, **settings)
    set_weights(agent, {"actor.0.weight": 0, "actor.0.bias": 0})
    return agent


@pytest.mark.parametrize("algorithm", [SAC, TD3, DQN])
@given(
    n_inputs=st.integers(1, 80),
    net_arch=st.lists(st.integers(1, 100), max_size=3),
    size=st.integers(1, 40),
    activation=st.sampled_from(["tanh", "relu", "silu", "elu", "gelu"]),
)
@settings(max_examples=20)
def test_any_shape_acts_as_predict_does(algorithm, n_inputs, net_arch, size, activation):
    steps = []
    own = epsilon(0) if algorithm is DQN else {}
    network = {"net_arch": net_arch, "activation": activation, "normalize_obs": True}
    agent = small(
        algorithm,
        lambda: Diary(actions_for(algorithm, size), n_inputs, steps=steps),
        n_envs=2,
        **FROZEN | own | network,
    )
    if algorithm is SAC:  # Its samples are then its means.
        set_weights(agent, {f"actor.{len(net_arch)}.bias": [0.1] * size + [-99] * size})
    train(agent, 4)  # So few observations give a normaliser that clips some later ones.
    policy = state_of(agent).policy
    train(agent, 10)
    expected, _ = policy.predict(column(steps[4:], "observation"), None, None, None, None)
    np.testing.assert_allclose(column(steps[4:], "action"), expected, atol=2e-5)


def test_sac_samples_from_its_squashed_gaussian_with_a_clamped_spread():
    env = Diary(spaces.Box(-1, 1, (3,), np.float64))
    agent = small(SAC, env, net_arch=[], **FROZEN)
    set_weights(agent, {"actor.0.weight": 0, "actor.0.bias": [0.5, -1, 0, -1, 0, 9]})
    train(agent, 1500)
    predicted, _ = agent.predict(np.zeros((1500, 3)), deterministic=False)
    for actions in (column(env.steps, "action"), predicted):
        samples = np.arctanh(actions[:, :2].clip(-1 + 1e-9, 1 - 1e-9))
        standardized = (samples - [0.5, -1]) / np.exp([-1, 0])
        assert standardized.mean(0) == pytest.approx([0, 0], abs=0.1)
        assert np.cov(standardized.T) == pytest.approx(np.eye(2), abs=0.12)
        # The median of |z| is 0.6745.
        assert (np.abs(actions[:, 2]) < np.tanh(0.6745 * np.exp(2) / 2)).mean() == pytest.approx(
            0.264, abs=0.04
        )


@pytest.mark.parametrize("algorithm", [SAC, TD3])
def test_warm_up_is_uniform_within_uneven_bounds_and_is_stored_scaled(algorithm):
    env = Diary(UNEVEN)
    agent = small(algorithm, env, learning_starts=NEVER)
    train(agent, 1000)
    actions, scaled = column(env.steps, "action"), stored(agent).actions
    assert all(action in UNEVEN for action in actions)
    np.testing.assert_allclose(actions, [102, -6.75, 0.25] + scaled * [2, 0.25, 0], atol=1e-5)
    assert np.abs(np.sort(scaled, 0) - np.linspace(-1, 1, 1000)[:, None]).max() < 0.13
    assert abs(np.corrcoef(scaled.T)[0, 1]) < 0.12


def test_the_policy_takes_over_exactly_at_learning_starts():
    agent = small(TD3, Steered, n_envs=2, net_arch=[], learning_starts=10, gradient_steps=0)
    set_weights(agent, {"actor.0.weight": 0, "actor.0.bias": 0})
    train(agent, 16)
    assert stored(agent).actions.any(axis=1).tolist() == [True] * 10 + [False] * 6


def test_each_step_acts_with_the_weights_of_the_latest_update():
    settings = {"learning_starts": 0, "learning_rate": 0.05, "policy_delay": 1}
    whole, stepwise = (small(TD3, Steered, **settings) for _ in range(2))
    train(whole, 8)
    observations, actions = stored(whole).observations, stored(whole).actions
    for observation, action in zip(observations, actions, strict=True):
        assert stepwise.predict(observation)[0] == pytest.approx(action, abs=1e-5)
        train(stepwise, 1)
    assert not np.allclose(actions[0], actions[5], atol=0.01)


def test_noise_is_in_scaled_units_and_is_clipped_before_it_is_stored():
    env = Diary(UNEVEN)
    agent = centered_td3(env, action_noise="normal 1")
    train(agent, 1000)
    actions, scaled = column(env.steps, "action"), stored(agent).actions
    assert (np.abs(scaled) == 1).mean() == pytest.approx(0.317, abs=0.03)
    np.testing.assert_allclose(actions, [102, -6.75, 0.25] + scaled * [2, 0.25, 0], atol=1e-5)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_each_environment_has_its_own_noise_which_restarts_with_its_episode(monkeypatch, mode):
    """Episodes of 3 and 4 steps end both within the intervals of 5 rows and at their ends."""
    shorten_intervals(monkeypatch, 10)

    def actions_with(action_noise):
        envs = [Steered(3), Steered(4, terminated=False, truncated=True)]
        makers = [lambda env=env: env for env in envs]
        env = (
            SyncVectorEnv(makers, autoreset_mode=mode)
            if mode
            else lambda env_index: envs[env_index]
        )
        train(centered_td3(env, n_envs=2, action_noise=action_noise), 120)
        return [np.array(env.actions[:48]) for env in envs]

    normals = [each / 0.1 for each in actions_with("normal 0.1")]
    assert abs(np.corrcoef(normals[0].ravel(), normals[1].ravel())[0, 1]) < 0.3
    assert len(np.unique(normals)) == 2 * 48 * 2
    for length, draws, actions in zip((3, 4), normals, actions_with("ou 0.5"), strict=True):
        for t, (draw, action) in enumerate(zip(draws, actions, strict=True)):
            before = actions[t - 1] if t % length else 0
            expected = before - 0.15 * 0.01 * before + 0.5 * np.sqrt(0.01) * draw
            assert action == pytest.approx(expected, abs=1e-6)


def greedy_for_option_0(env, **settings):
    agent = small(DQN, env, net_arch=[], **FROZEN, **settings)
    biases = -np.arange(state_of(agent).policy.plan.actions.n_logits)
    set_weights(agent, {"actor.0.weight": 0, "actor.0.bias": biases})
    return agent


def test_each_environment_draws_its_own_epsilon():
    agent = greedy_for_option_0(lambda: Diary(spaces.Discrete(100)), n_envs=2, **epsilon(0.3))
    train(agent, 3000)
    is_random = stored(agent).actions.reshape(-1, 2) != 0
    assert is_random.mean(0) == pytest.approx([0.297, 0.297], abs=0.04)
    assert is_random.all(1).mean() == pytest.approx(0.297**2, abs=0.025)


def test_epsilon_falls_within_an_interval():
    env = Diary(spaces.Discrete(100))
    agent = greedy_for_option_0(env, exploration_fraction=0.5, exploration_final_eps=0)
    (row,) = train(agent, 1600)
    shares = (column(env.steps, "action") != 0).reshape(4, -1).mean(1)
    assert shares == pytest.approx([0.75, 0.25, 0, 0], abs=0.07)
    assert row["exploration_rate"] == 0


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize("rate", [0, 1])
def test_masks_hold_for_greedy_and_for_random_actions(mode, rate):
    seen = []

    class Checking(Diary):
        def observe(self):
            self.info = super().observe()
            return self.info

        def step(self, action):
            seen.append((np.flatnonzero(self.info["action_mask"]).tolist(), action))
            return super().step(action)

    def make():
        return Checking(spaces.Discrete(5), is_masked=True)

    env = SyncVectorEnv([make] * 2, autoreset_mode=mode) if mode else make
    train(greedy_for_option_0(env, n_envs=2, **epsilon(rate)), 400)
    assert all(action in legal for legal, action in seen)
    ranks = [legal.index(action) for legal, action in seen if len(legal) == 3]
    shares = np.bincount(ranks, minlength=3) / len(ranks)
    assert shares == pytest.approx([1 / 3] * 3 if rate else [1, 0, 0], abs=0.14 * rate)


@pytest.mark.parametrize(
    ("algorithm", "exploration"),
    [(SAC, {"action_noise": "ou 9"}), (TD3, {"action_noise": "normal 1"}), (DQN, epsilon(1))],
)
def test_evaluation_does_not_explore(algorithm, exploration):
    steps = []
    actions = actions_for(algorithm, 5)
    evaluation = {"eval_env": lambda: Diary(actions, steps=steps), "eval_every": 20}
    agent = small(algorithm, Diary(actions), learning_starts=NEVER, **exploration, **evaluation)
    train(agent, 20)
    agent.evaluate(3)
    assert len(steps) >= 13
    expected, _ = agent.predict(column(steps, "observation"))
    np.testing.assert_allclose(column(steps, "action"), expected, atol=1e-6)
