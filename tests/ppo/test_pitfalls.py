"""Ways in which PPO trainers go wrong while still learning CartPole."""

import gc
import random

import gymnasium as gym
import numpy as np
import pytest
import threadpoolctl
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from toys import Counter, Faulty, Sampled, bits, quick, replacing, spy_on, state_of, train, value

from paceline import PPO
from paceline.ppo.fused.learner import FusedLearner


@pytest.fixture
def batches(monkeypatch):
    return spy_on(monkeypatch, FusedLearner)


class TwoRooms(gym.Env):
    """One-step episodes. Room 1 pays 4 and terminates. Room 0 pays 0, and ends in room 1."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, ending):
        self.ending = ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = self.np_random.integers(2)
        return self.room, {}

    def step(self, action):
        return (0, 4.0, True, False, {}) if self.room else (1, 0.0, *self.ending, {})


@pytest.mark.parametrize(
    ("ending", "expected"), [((False, True), 2), ((True, False), 0), ((True, True), 0)]
)
def test_a_time_limit_bootstraps_from_the_true_last_observation(ending, expected):
    agent = quick(
        TwoRooms(ending), recipe="sb3", gamma=0.5, learning_rate=0.01, lr_schedule="linear"
    )
    train(agent, 8000)
    assert [value(agent, 0), value(agent, 1)] == pytest.approx([expected, 4], abs=0.05)


class Reusing(gym.Wrapper):
    """Returns the same array on every step, and overwrites the action that it was given."""

    def reset(self, **options):
        self.array = getattr(self, "array", np.zeros(3, np.float32))
        self.array[:], info = self.env.reset(**options)
        return self.array, info

    def step(self, action):
        self.array[:], *rest = self.env.step(action)
        action[:] = np.nan
        return self.array, *rest


@pytest.mark.parametrize("settings", [{}, {"frame_stack": 3, "frame_skip": 2}])
def test_reused_buffers_do_not_reach_stored_data(settings):
    plain, reusing = (
        quick(env, **settings)
        for env in (gym.make("Pendulum-v1"), Reusing(gym.make("Pendulum-v1")))
    )
    for agent in (plain, reusing):
        train(agent, 640)
    assert bits(plain) == bits(reusing)


def test_the_environment_gets_clipped_actions_and_the_loss_sampled_ones(batches):
    low, high = np.array([0.1, -np.inf, -np.inf]), np.array([0.3, 0.2, np.inf])
    env = Sampled(spaces.Discrete(2), spaces.Box(low, high, dtype=np.float64))
    (row,) = train(quick(env, n_epochs=1), 32)
    sampled = batches[0].actions
    assert (np.array(env.actions) == sampled.clip(low, high)).all()
    assert (sampled[:, 0] < 0.1).any()
    assert (sampled[:, 1] > 0.2).any()
    assert row["approx_kl"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("reward", "total"),
    [
        (2, 6),
        (np.int8(2), 6),
        (np.float32(0.5), 4.5),
        (np.array([2.0]), 6),
        (np.array(2), 6),
        ([2], 6),
        (True, 5),
        (None, 4),
    ],
)
def test_loose_rewards(reward, total):
    assert quick(Faulty(replacing(1, reward))).learn(5, progress=False).mean_return == total


@pytest.mark.parametrize(
    "observation", [[3, 0], (3.0, 0.0), np.array([3.0, 0.0]), np.array([3, 0])]
)
def test_loose_observations(observation):
    plain, loose = quick(Counter()), quick(Faulty(replacing(0, observation)))
    for agent in (plain, loose):
        train(agent, 64)
    assert bits(plain) == bits(loose)


class Huge(Counter):
    def observe(self):
        return np.array([1e6 + self.t, 7.3], np.float32)


def test_normalisers(batches, tmp_path):
    agent = quick(Huge(), n_steps=40, normalize_obs=True, normalize_reward=True)
    rows = train(agent, 400)
    normalizer = state_of(agent).policy.normalizer
    assert normalizer.count == 400
    assert normalizer.mean[0] == pytest.approx(1e6 + 2, abs=1e-6)  # Beyond float32.
    assert normalizer.variance == pytest.approx([2, 0], abs=1e-9)
    assert batches[0].inputs.max() == 10
    assert batches[-1].inputs[:5, 0] == pytest.approx(np.arange(-2, 3) / np.sqrt(2))
    assert not batches[-1].inputs[:, 1].any()  # The constant feature.
    discounted = np.cumsum(0.99 ** np.arange(5))
    assert batches[-1].returns[4] == pytest.approx(1 / discounted.std(), rel=1e-4)
    assert {row["mean_return"] for row in rows} == {5}

    before = bits(agent)
    assert agent.evaluate(3).mean_return == 5
    agent.predict([0, 0])
    agent.save("policy.safetensors")
    assert bits(agent) == before == bits(PPO.load("policy.safetensors"))


def test_a_last_minibatch_of_one_sample_gives_no_nan():
    agent = quick(n_steps=33)
    assert all(np.isfinite(row["policy_loss"]) for row in train(agent, 99))
    assert state_of(agent).adam.steps == 3 * 2 * 2


def test_a_batch_larger_than_the_rollout_is_lowered():
    with pytest.warns(UserWarning, match="batch_size=500 .* lowered to 64"):
        agent = quick(batch_size=500, n_envs=2)
    assert agent.settings["batch_size"] == 64
    assert train(agent, 64)[0]["value_loss"] > 0


def normalized():
    return gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))


@pytest.mark.parametrize(
    ("make", "setting"),
    [
        (lambda: gym.wrappers.RecordEpisodeStatistics(normalized()), "normalize_obs"),
        (lambda: gym.wrappers.NormalizeReward(Counter()), "normalize_reward"),
        (lambda: VecNormalize(DummyVecEnv([Counter])), "normalize_obs=True and normalize_reward"),
        (
            lambda: gym.wrappers.vector.NormalizeReward(gym.make_vec("CartPole-v1", 2)),
            "normalize_reward",
        ),
        (lambda: gym.vector.SyncVectorEnv([normalized]), "normalize_obs"),
        (lambda: gym.vector.AsyncVectorEnv([normalized], context="fork"), "normalize_obs"),
        (lambda: SubprocVecEnv([normalized], "fork"), "normalize_obs"),
    ],
)
def test_an_environment_that_is_already_normalised_is_refused(make, setting):
    with pytest.raises(ValueError, match=f"Remove the wrapper, and pass {setting}=True"):
        PPO(make)


@pytest.mark.parametrize(
    ("fault", "at", "message"),
    [
        (replacing(0, np.array([0, np.nan])), 43, r"observation\[1\] is nan"),
        (replacing(0, np.array([-np.inf, 0])), 64, r"observation\[0\] is -inf"),
        (replacing(1, np.nan), 43, "the reward is nan"),
        (replacing(1, np.inf), 33, "the reward is inf"),
        (lambda _: (np.array([np.nan, 0]), 0.0, False, True, {}), 43, r"observation\[0\] is nan"),
    ],
)
def test_non_finite_values_stop_training_and_the_last_good_checkpoint_stays(fault, at, message):
    envs = [Counter(), Faulty(fault, at)]
    agent = quick(lambda env_index: envs[env_index], n_envs=2, normalize_obs=True)
    with pytest.raises(FloatingPointError, match=rf"\(environment 1\), step {at}: {message}"):
        train(agent, 1000, out="run")
    healthy = quick(Counter, n_envs=2, normalize_obs=True)
    train(healthy, 64)
    assert bits(PPO.load("run/checkpoint.safetensors")) == bits(agent) == bits(healthy)


def test_no_action_from_a_non_finite_observation_reaches_the_simulator():
    env = Faulty(replacing(0, np.array([np.nan, 0])))
    with pytest.raises(FloatingPointError):
        train(quick(env), 32)
    assert env.total_steps == 3


def test_a_non_finite_loss_stops_training():
    agent = quick(Faulty(replacing(1, 1e30), 43), recipe="sb3")
    with pytest.raises(FloatingPointError, match="update at step 64: the value loss is"):
        train(agent, 1000, out="run")
    assert PPO.load("run").steps == agent.steps == 32


def test_a_non_finite_action_never_reaches_the_simulator():
    env = Sampled(spaces.Box(3e38, 3.1e38, (50,)), spaces.Box(-1, 1, (1,)))
    with pytest.raises(FloatingPointError, match="step 1: the policy's action is not finite"):
        train(quick(env, recipe="sb3", activation="relu", net_arch=[64, 64, 64]), 32)
    assert not env.actions


def test_the_same_seed_gives_the_same_bits_and_global_state_is_left_alone():
    def global_state():
        limits = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
        return random.getstate(), np.random.get_state()[1].tobytes(), limits  # noqa: NPY002

    train(quick(), 32)
    before, agents = global_state(), [quick("Pendulum-v1", seed=n, n_envs=2) for n in (1, 1, 2)]
    for agent in agents:
        train(agent, 256)
    assert bits(agents[0]) == bits(agents[1]) != bits(agents[2])
    assert global_state() == before


def test_neighbouring_seeds_share_no_environment_stream():
    seeds = []
    for seed in (1, 2):
        agent = quick(Counter, n_envs=8, seed=seed)
        train(agent, 256)
        seeds += [each[0] for each in agent.env_method("report", "seeds")]
        assert len({tuple(each) for each in agent.env_method("report", "actions")}) == 8
    assert len(set(seeds)) == 16


def test_without_a_seed_one_is_drawn_and_recorded():
    first, second = quick(seed=None), quick(seed=None)
    again = quick(seed=first.settings["seed"])
    assert bits(first) == bits(again) != bits(second)


@pytest.mark.parametrize(
    ("steps", "taken", "is_trained"), [(100, 102, False), (130, 132, True), (192, 192, True)]
)
def test_the_budget_cuts_the_last_rollout_short(steps, taken, is_trained):
    agent = quick(Counter, n_envs=3)
    rows = train(agent, steps)
    assert [row["steps"] for row in rows] == [96, taken]
    assert sum(agent.env_method("report", "total_steps")) == taken
    assert (rows[-1]["value_loss"] is not None) == is_trained


def test_learning_twice_goes_on_from_where_it_was():
    once, twice = quick("Pendulum-v1"), quick("Pendulum-v1")
    whole = once.learn(640, progress=False)
    twice.learn(256, progress=False)
    second = twice.learn(384, progress=False)
    assert (second.steps, second.mean_return, second.profile.steps) == (640, whole.mean_return, 640)
    assert bits(once) == bits(twice)


def test_without_a_finished_episode_the_return_is_unknown(capsys):
    result = quick(Counter(length=1000)).learn(64)
    assert result.mean_return is None
    assert "return unknown" in capsys.readouterr().err


def test_the_mean_return_covers_the_last_hundred_episodes():
    class Growing(Counter):
        def step(self, action):
            return replacing(1, self.episode)(super().step(action))

    row = train(quick(Growing(length=1)), 250)[-1]
    assert (row["episodes"], row["mean_return"], row["mean_length"]) == (250, 199.5, 1)


def test_a_small_grid_of_bytes_is_no_image(batches):
    train(quick(Sampled(spaces.Box(0, 9, (7, 7, 3), np.uint8), spaces.Discrete(2))), 32)
    assert batches[0].inputs.max() == 9


class Factory:
    def __init__(self, make=Counter):
        self.make, self.made = make, []

    def __call__(self):
        self.made.append(self.make())
        return self.made[-1]

    @property
    def closes(self):
        return [env.closed for env in self.made]


def test_exactly_n_envs_are_made_and_then_closed():
    factory = Factory()
    with quick(factory, n_envs=3) as agent:
        train(agent, 96)
        train(agent, 96, out="run", resume=True)
        assert factory.closes == [0, 0, 0]
    assert factory.closes == [1, 1, 1]


def test_environments_are_closed_when_the_agent_is_discarded():
    factory = Factory()
    gc.disable()
    try:
        result = quick(factory, n_envs=2).learn(64, progress=False)
    finally:
        gc.enable()
    assert (result.steps, factory.closes) == (64, [1, 1])


def test_environments_are_closed_after_an_error_which_keeps_its_traceback():
    factory = Factory(lambda: Faulty(lambda _: 1 / 0))
    agent = quick(factory, n_envs=2)
    with pytest.raises(ZeroDivisionError) as caught:
        train(agent, 64)
    assert caught.value.__notes__ == ["In Factory (environment 0), step 3"]
    assert factory.closes == [1, 1]


def test_environments_are_closed_when_making_a_later_one_fails():
    factory = Factory(lambda: Counter() if len(factory.made) < 2 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        quick(factory, n_envs=3)
    assert factory.closes == [1, 1]


def test_an_environment_that_was_passed_in_stays_open():
    env = Faulty(lambda _: 1 / 0, at=40)
    with pytest.raises(ZeroDivisionError), quick(env) as agent:
        train(agent, 64)
    agent.evaluate(1)
    assert env.closed == 0


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"clip_reward": True}, 1),
        ({"reward_scale": 0.5}, 2),
        ({"clip_reward": True, "reward_scale": 3}, 3),
    ],
)
def test_shaped_rewards_are_learned_from_and_raw_ones_reported(batches, settings, expected):
    env = gym.wrappers.TransformReward(Counter(length=1), lambda _: 4)
    (row,) = train(quick(env, recipe="sb3", **settings), 32)
    assert (row["mean_return"], set(batches[0].returns.round(5))) == (4, {expected})


def test_the_estimate_bootstraps_at_the_time_horizon(batches):
    agent = quick(Counter(length=5), recipe="sb3", gamma=1, gae_lambda=1, time_horizon=3)
    train(agent, 64)
    _, batch = batches  # It begins two steps into an episode, so its first step is at the horizon.
    values = batch.values
    expected = [1 + values[1], 2, 1, 3 + values[6], 2 + values[6], 1 + values[6], 2, 1]
    assert batch.returns[:8] == pytest.approx(expected, abs=1e-5)
