"""When the off-policy loop updates and moves its targets, and what goes on after a resume."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from off_policy import (
    OFF_POLICY,
    Diary,
    actions_for,
    learned_arrays,
    set_weights,
    shorten_intervals,
    small,
    update_once,
)
from toys import Counter, bits, state_of, train

from paceline import DQN, SAC, TD3
from paceline.training.state import TARGET_PREFIX


def diary_agent(algorithm, **settings):
    return small(algorithm, functools.partial(Diary, actions_for(algorithm)), **settings)


def updates_after(agent, steps, **options):
    return train(agent, steps, **options)[-1]["n_updates"]


@pytest.mark.parametrize(
    ("n_envs", "train_freq", "gradient_steps", "expected"),
    [
        (1, 1, 1, 180),
        (1, 4, 1, 45),
        (1, 5, 3, 108),
        (1, 7, 1, 26),  # The pauses are at steps 63, 70, ..., 238.
        (3, 1, 1, 60),
        (3, 4, 2, 30),
        (1, 4, -1, 180),
        (3, 4, -1, 180),
        (1, 1, "0.25 per step", 45),
        (3, 2, "0.1 per step", 18),
        (4, 5, "1.5 per step", 270),
        (2, 1, 0, 0),
        (1, 300, 1, 0),
    ],
)
@pytest.mark.parametrize("how", ["one interval", "many intervals", "three calls"])
def test_the_number_of_updates(monkeypatch, how, n_envs, train_freq, gradient_steps, expected):
    """Of the 240 steps, the first 60 come before `learning_starts`."""
    if how == "many intervals":
        shorten_intervals(monkeypatch, 11)
    counts = {"n_envs": n_envs, "train_freq": train_freq, "gradient_steps": gradient_steps}
    agent = small(DQN, Counter, learning_starts=60, **counts)
    for steps in (36, 96, 108) if how == "three calls" else (240,):
        updates = updates_after(agent, steps)
    assert (agent.steps, updates) == (240, expected)


@pytest.mark.parametrize(
    ("n_envs", "train_freq", "gradient_steps", "expected"),
    [(1, 7, 2, 68), (3, 5, -1, 240), (3, 5, "0.1 per step", 24)],
)
def test_a_resume_neither_repeats_nor_skips_an_update(n_envs, train_freq, gradient_steps, expected):
    """The first run ends between two pauses."""
    counts = {"n_envs": n_envs, "train_freq": train_freq, "gradient_steps": gradient_steps}
    train(small(DQN, Counter, learning_starts=0, **counts), 132, out="run")
    assert updates_after(DQN(Counter), 240, out="run", resume=True) == expected


def test_the_updates_for_each_step_are_printed_since_more_environments_lower_them(capsys):
    for n_envs, ratio in [(1, "1 update"), (4, "0.25 updates")]:
        diary_agent(SAC, n_envs=n_envs).learn(4)
        assert f" {ratio} per step" in capsys.readouterr().err


def test_a_step_that_only_resets_earns_no_update():
    envs = SyncVectorEnv([functools.partial(Counter, length) for length in (2, 3, 7)])
    agent = small(DQN, envs, learning_starts=0, train_freq=1, gradient_steps=-1)
    assert updates_after(agent, 200) == agent.steps
    assert agent.steps == sum(env.total_steps for env in envs.envs)


def test_a_loaded_policy_refills_its_buffer_before_it_updates():
    agent = small(DQN, Counter, learning_starts=20, train_freq=1)
    train(agent, 50)
    agent.save("policy.safetensors")
    loaded = DQN.load("policy.safetensors", env=Counter)
    assert updates_after(loaded, 20) == 0
    assert bits(loaded) == bits(agent)
    assert updates_after(loaded, 5) == 5


@pytest.mark.parametrize(("steps", "is_too_short"), [(20, True), (21, False)])
def test_a_run_that_ends_before_its_first_update_says_so(capsys, steps, is_too_short):
    small(DQN, Counter, learning_starts=20, train_freq=1).learn(steps)
    printed = capsys.readouterr().err
    assert ("before the first update" in printed) == is_too_short
    assert "Updates wait" not in printed


def test_a_loaded_policy_says_how_long_its_updates_wait(capsys):
    agent = small(DQN, Counter, learning_starts=20)
    train(agent, 50)
    agent.save("policy.safetensors")
    DQN.load("policy.safetensors", env=Counter).learn(30)
    assert "Updates wait until step 70," in capsys.readouterr().err


def test_the_first_update_sees_normalised_observations():
    class Distant(Counter):
        def observe(self):
            return super().observe() + np.float32(1e6)

    rows = train(small(DQN, Distant, normalize_obs=True, learning_starts=50), 60)
    assert rows[-1]["n_updates"] == 3
    assert rows[-1]["loss"] < 10


def targets_of(agent):
    arrays = state_of(agent).trainer_state.arrays
    return {
        name.removeprefix(TARGET_PREFIX): array
        for name, array in arrays.items()
        if name.startswith(TARGET_PREFIX)
    }


def changes_over_calls(agent, calls, read):
    """Learn one row at a time, and return after which calls the arrays from `read` had changed."""
    before, changes = state_of(agent).policy.weights, []
    for call in range(1, calls + 1):
        train(agent, 1)
        now = read(agent)
        if any((now[name] != before[name]).any() for name in now):
            changes.append(call)
        before = now
    return changes


def actor_of(agent):
    return {"actor.1.bias": state_of(agent).policy.weights["actor.1.bias"]}


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize(
    ("algorithm", "setting", "read"),
    [
        (TD3, "policy_delay", actor_of),
        (TD3, "policy_delay", targets_of),
        (SAC, "policy_delay", actor_of),
        (SAC, "target_update_interval", targets_of),
    ],
)
def test_delays_count_updates_over_the_whole_run(algorithm, setting, read, n_envs):
    agent = diary_agent(algorithm, n_envs=n_envs, learning_starts=0, **{setting: 3})
    assert changes_over_calls(agent, 10, read) == [3, 6, 9]


@pytest.mark.parametrize(("n_envs", "steps"), [(1, [10, 20]), (2, [10, 20]), (4, [12, 20])])
def test_dqns_target_follows_the_steps_of_all_environments(n_envs, steps):
    settings = {"learning_starts": 0, "train_freq": 1, "target_update_interval": 10}
    agent = diary_agent(DQN, n_envs=n_envs, **settings)
    assert [n_envs * call for call in changes_over_calls(agent, 24 // n_envs, targets_of)] == steps


@pytest.mark.parametrize(("tau", "interval", "share"), [(1, 8, 1), (0.25, 8, 0.25), (0.5, 2, 0.75)])
def test_dqns_target_moves_by_tau_for_each_interval_that_has_passed(tau, interval, share):
    settings = {"learning_starts": 0, "learning_rate": 0.1, "target_update_interval": interval}
    agent = diary_agent(DQN, tau=tau, train_freq=4, **settings)
    first = state_of(agent).policy.weights
    train(agent, 4)
    updated = state_of(agent).policy.weights
    train(agent, 4)
    for name, target in targets_of(agent).items():
        expected = first[name] + share * (updated[name] - first[name])
        np.testing.assert_allclose(target, expected, atol=1e-6)


@pytest.mark.parametrize("algorithm", OFF_POLICY)
def test_loading_with_more_environments_rewrites_no_setting(algorithm):
    own = {"policy_delay": 3} if algorithm is TD3 else {"target_update_interval": 6}
    agent = diary_agent(algorithm, n_envs=2, learning_starts=4, gradient_steps=-1, **own)
    train(agent, 16, out="run")
    loaded = algorithm.load("run", env=lambda: Diary(actions_for(algorithm)), n_envs=4)
    train(loaded, 16)
    assert loaded.settings == agent.settings | {"n_envs": 4}


@pytest.mark.parametrize("algorithm", OFF_POLICY)
def test_a_resume_restores_the_targets_alpha_the_optimisers_and_the_counters(algorithm):
    def make_env():
        return Diary(actions_for(algorithm))

    own = {"target_update_interval": 8} if algorithm is DQN else {"policy_delay": 3}
    first = small(algorithm, make_env, learning_starts=10, train_freq=1, **own)
    train(first, 30, out="run")
    expected = learned_arrays(first)
    assert all(array.any() for array in expected.values())
    assert ("log_ent_coef" in expected) == (algorithm is SAC)
    resumed = algorithm(make_env, gradient_steps=0)
    assert updates_after(resumed, 31, out="run", resume=True) == 20
    np.testing.assert_equal(learned_arrays(resumed), expected)
    assert state_of(resumed).trainer_state.counters == state_of(first).trainer_state.counters


@pytest.mark.parametrize("algorithm", [SAC, TD3])
def test_the_actors_adam_counts_its_own_steps_when_the_delay_is_changed(algorithm):
    def make_env():
        return Diary(actions_for(algorithm))

    train(small(algorithm, make_env, learning_starts=0, policy_delay=5), 11, out="run")
    agent = algorithm(make_env, policy_delay=1, learning_rate=0.01, gradient_steps=0)
    train(agent, 12, out="run", resume=True)
    before = learned_arrays(agent)["actor.1.bias"]
    update_once(agent)
    after = learned_arrays(agent)
    mean = after["adam.m.actor.1.bias"] / (1 - 0.9**3)  # This was the actor's third step.
    square = after["adam.v.actor.1.bias"] / (1 - 0.999**3)
    np.testing.assert_allclose(before - after["actor.1.bias"], 0.01 * mean / np.sqrt(square), 1e-3)


def test_what_sac_learns_does_not_depend_on_the_actions_units():
    def learned(low, high):
        agent = small(SAC, Diary(spaces.Box(low, high, (2,))), learning_starts=10)
        (row,) = train(agent, 40)
        return row["actor_loss"], row["ent_coef_loss"], bits(agent)

    assert learned(-1, 1) == learned(1000, 1500)


def test_the_log_probability_of_a_saturated_action_comes_from_before_the_tanh():
    """The action is exactly 1, from which the sample could not be recovered."""
    agent = small(SAC, Diary(actions_for(SAC, 1)), net_arch=[], ent_coef=1.0, learning_rate=0)
    critics = {f"critic_{i}.0.{kind}": 0 for i in (1, 2) for kind in ("weight", "bias")}
    set_weights(agent, {"actor.0.weight": 0, "actor.0.bias": [30, -1], **critics})
    train(agent, 10)
    losses, draws = update_once(agent)
    log_probs = -0.5 * draws.noise**2 + 1 - 0.5 * np.log(2 * np.pi) - np.log(1e-6)
    assert losses["actor_loss"] == pytest.approx(log_probs.mean(), rel=1e-5)


class OneStep(gym.Env):
    """Pays 3, and ends in a state that differs from the next episode's first."""

    observation_space = spaces.Box(0, 9, (1,))

    def __init__(self, action_space, ending):
        self.action_space = action_space
        self.ending = ending

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.full(1, 4, np.float32), 3.0, *self.ending, {}


@pytest.mark.parametrize("ending", [(False, True), (True, False), (True, True)])
def test_only_termination_stops_sacs_bootstrap_and_its_entropy_term(ending):
    """Both critics are Q(s, a) = s, and the actor's Gaussian is standard."""
    settings = {"net_arch": [], "ent_coef": 2.0, "gamma": 0.5, "learning_rate": 0}
    agent = small(SAC, OneStep(actions_for(SAC, 1), ending), **settings)
    weights = dict.fromkeys(state_of(agent).policy.weights, 0)
    set_weights(agent, weights | {f"critic_{i}.0.weight": [1, 0] for i in (1, 2)})
    train(agent, 10)
    losses, draws = update_once(agent)
    z = draws.next_noise.astype(float)
    log_probs = -0.5 * z**2 - 0.5 * np.log(2 * np.pi) - np.log(1 - np.tanh(z) ** 2 + 1e-6)
    targets = 3 if ending[0] else 3 + 0.5 * (4 - 2 * log_probs)
    assert losses["critic_loss"] == pytest.approx(np.mean(targets**2), rel=1e-5)


def test_each_update_sample_and_dimension_gets_its_own_noise():
    agent = small(SAC, Diary(actions_for(SAC, 3)), batch_size=300)
    train(agent, 10)
    draws = [update_once(agent)[1] for _ in range(2)]
    noise = np.hstack([each for draw in draws for each in (draw.noise, draw.next_noise)])
    assert len(np.unique(noise)) > 0.99 * noise.size
    assert np.cov(noise.T) == pytest.approx(np.eye(12), abs=0.3)


def test_the_learning_rate_follows_its_schedule_from_interval_to_interval(monkeypatch):
    shorten_intervals(monkeypatch, 25)
    rows = train(small(DQN, Counter, learning_rate=0.4, lr_schedule="linear"), 100)
    assert [row["learning_rate"] for row in rows] == pytest.approx([0.4, 0.3, 0.2, 0.1])
    assert [row["loss"] for row in rows] == [None] * 4
