"""What the replay buffer holds and gives, against a plain model of the environments' own notes."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from off_policy import NEVER, Diary, replay_buffer_of, sample, small, stored
from toys import Counter, Faulty, state_of, train

from paceline import DQN, SAC, TD3

MODES = [None, *AutoresetMode]
"""None stands for single environments, which paceline steps itself."""
GAMMA = 0.8


def agent_with(algorithm, make_env, n_envs, mode, **settings):
    if mode is None:
        return small(algorithm, make_env, n_envs=n_envs, **settings)
    return small(algorithm, SyncVectorEnv([make_env] * n_envs, autoreset_mode=mode), **settings)


def n_step_return(steps, number, n_steps, reward_of=float):
    """Return the discounted rewards from step `number` on, the discount, and the last step."""
    own = [step for step in steps[number:] if step.env is steps[number].env]
    total, discount = 0.0, 1.0
    for step in own[:n_steps]:
        total += discount * reward_of(step.reward)
        discount *= 0 if step.terminated else GAMMA
        if step.terminated or step.truncated:
            break
    return total, discount, step


def assert_samples_follow(agent, steps, n_steps):
    numbers, batch = sample(agent)
    assert max(0, len(steps) - agent.settings["buffer_size"]) <= numbers.min()
    assert numbers.max() < len(steps)
    rewards, discounts, lasts = zip(
        *(n_step_return(steps, n, n_steps) for n in numbers), strict=True
    )
    np.testing.assert_array_equal(batch.observations, [steps[n].observation for n in numbers])
    actions = [np.ravel(steps[n].action) for n in numbers]
    np.testing.assert_allclose(batch.actions, actions, atol=1e-6)
    np.testing.assert_allclose(batch.rewards, rewards, atol=1e-5)
    np.testing.assert_allclose(batch.discounts, discounts, rtol=1e-6)
    for index, last in enumerate(lasts):
        if not last.terminated:
            assert batch.next_observations[index].tolist() == last.next_observation.tolist()
            if last.next_mask is not None:
                assert batch.next_masks[index].tolist() == last.next_mask.tolist()


@pytest.mark.parametrize("mode", MODES)
@given(
    algorithm=st.sampled_from([TD3, DQN]),
    n_envs=st.integers(1, 5),
    capacity=st.sampled_from([1, 2, 3, 7, 20, 41, 1000]),
    n_steps=st.sampled_from([1, 2, 3, 5, 50]),
    calls=st.lists(st.integers(1, 50), min_size=1, max_size=3),
    train_freq=st.integers(1, 9),
    seed=st.integers(0, 1000),
)
@settings(max_examples=20)
def test_n_step_samples_follow_their_own_episode(
    mode, algorithm, n_envs, capacity, n_steps, calls, train_freq, seed
):
    """They stop at its end and at the newest step, in a ring that may have wrapped many times."""
    steps = []
    is_discrete = algorithm is DQN
    actions = spaces.Discrete(5) if is_discrete else spaces.Box(-1, 1, (2,))
    sizes = {"buffer_size": capacity, "n_steps": n_steps, "batch_size": 70, "gamma": GAMMA}
    counts = {"learning_starts": 5, "train_freq": train_freq, "seed": seed}
    agent = agent_with(
        algorithm, lambda: Diary(actions, 3, is_discrete, steps), n_envs, mode, **sizes, **counts
    )
    for count in calls:
        train(agent, count)
        assert agent.steps == len(steps)
        kept = [step.observation for step in steps[-capacity:]]
        np.testing.assert_array_equal(stored(agent).observations, kept)
        assert_samples_follow(agent, steps, n_steps)

    buffer = replay_buffer_of(agent)
    successors = buffer.successors.copy()
    buffer.link()
    np.testing.assert_array_equal(buffer.successors, successors)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("ending", "discount"), [((False, True), 1), ((True, False), 0), ((True, True), 0)]
)
def test_only_real_steps_are_stored_and_only_termination_stops_the_bootstrap(
    mode, ending, discount
):
    agent = agent_with(DQN, lambda: Counter(3, *ending), 2, mode, learning_starts=0, train_freq=2)
    train(agent, 18)
    held = stored(agent)
    observations = [[t, episode] for episode in range(3) for t in range(3) for _ in range(2)]
    assert held.observations.tolist() == observations
    assert held.rewards.tolist() == [1] * 18
    assert held.discounts.tolist() == [1, 1, 1, 1, discount, discount] * 3
    goes_on = held.discounts == 1
    assert (held.next_observations == held.observations + np.array([1, 0]))[goes_on].all()


class Narrowing(Counter):
    """After t steps, only option t is legal. At the time limit, that is `last_mask` instead."""

    action_space = spaces.Discrete(3)

    def __init__(self, last_mask):
        super().__init__(2, terminated=False, truncated=True)
        self.masks = np.array([[1, 0, 0], [0, 1, 0], last_mask], np.int8)

    def reset(self, **options):
        return super().reset(**options)[0], self.info()

    def step(self, action):
        return *super().step(action)[:4], self.info()

    def info(self):
        return {"action_mask": self.masks[self.t]}


class NarrowingByMethod(Narrowing):
    def info(self):
        return {}

    def action_masks(self):
        return self.masks[self.t]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("env", [Narrowing, NarrowingByMethod])
@pytest.mark.parametrize(("last_mask", "expected"), [([0, 0, 1],) * 2, ([0, 0, 0], [1, 1, 1])])
def test_a_time_limit_keeps_the_final_observations_mask(mode, env, last_mask, expected):
    """If the mask is empty, or gone because the vector has reset, every option counts."""
    if env is NarrowingByMethod and mode == AutoresetMode.SAME_STEP:
        expected = [1, 1, 1]
    agent = agent_with(DQN, lambda: env(last_mask), 2, mode, learning_starts=0, train_freq=1)
    train(agent, 12)
    assert stored(agent).next_masks.tolist() == [[0, 1, 0], [0, 1, 0], expected, expected] * 3


@pytest.mark.parametrize(("capacity", "n_envs"), [(1000, 1), (37, 3)], ids=["filling", "wrapped"])
def test_every_transition_is_sampled_equally_often(capacity, n_envs):
    sizes = {"buffer_size": capacity, "batch_size": 300, "n_envs": n_envs}
    agent = small(DQN, Counter, learning_starts=NEVER, **sizes)
    train(agent, 90)
    batches = [sample(agent)[0] for _ in range(60)]
    size = min(capacity, 90)
    counts = np.bincount(np.concatenate(batches) - (90 - size))
    assert len(counts) == size
    chi_squared = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert abs(chi_squared - (size - 1)) < 4 * np.sqrt(2 * size)
    assert len({batch.tobytes() for batch in batches}) == 60


@pytest.mark.parametrize(
    "settings",
    [{"normalize_reward": True}, {"clip_reward": True, "reward_scale": 3.0}],
    ids=["normalised", "clipped and scaled"],
)
def test_the_buffer_holds_raw_values_and_sampling_normalises_by_the_latest_moments(settings):
    env = Diary(spaces.Box(-1, 1, (1,)))
    agent = small(SAC, env, normalize_obs=True, gamma=GAMMA, n_steps=2, batch_size=99, **settings)
    for count in (20, 100):
        train(agent, count)
    observations = np.array([step.observation for step in env.steps])
    np.testing.assert_array_equal(stored(agent).observations, observations)
    np.testing.assert_allclose(stored(agent).rewards, [each.reward for each in env.steps], 1e-6)

    def normalized(vectors):
        return (vectors - observations.mean(0)) / observations.std(0)

    def reward_of(reward):
        if "clip_reward" in settings:
            return 3 * np.clip(reward, -1, 1)
        return reward / state_of(agent).return_moments.std[0]

    numbers, batch = sample(agent)
    np.testing.assert_allclose(batch.observations, normalized(observations[numbers]), atol=1e-5)
    for index, number in enumerate(numbers):
        reward, discount, last = n_step_return(env.steps, number, 2, reward_of)
        assert batch.rewards[index] == pytest.approx(reward, abs=1e-5)
        if discount:
            expected = normalized(last.next_observation)
            assert batch.next_observations[index] == pytest.approx(expected, abs=1e-5)


def test_an_outlier_is_clipped_when_it_is_sampled():
    env = Faulty(lambda result: (np.float32([1e6, 0]), 1e6, *result[2:]), length=1000)
    normalizing = {"normalize_obs": True, "normalize_reward": True, "gamma": 0}
    agent = small(DQN, env, learning_starts=NEVER, batch_size=3000, **normalizing)
    train(agent, 200)
    _, batch = sample(agent)
    assert batch.observations.max() == batch.next_observations.max() == batch.rewards.max() == 10


@pytest.mark.parametrize("capacity", [1000, 40, 10])
def test_an_interval_that_failed_leaves_no_transition_and_no_link(capacity):
    env = Faulty(lambda _: 1 / 0, at=45, length=1000)
    sizes = {"buffer_size": capacity, "n_steps": 3, "gamma": 1, "batch_size": 500}
    agent = small(DQN, env, learning_starts=0, train_freq=1, **sizes)
    train(agent, 30)
    with pytest.raises(ZeroDivisionError):
        train(agent, 30)
    train(agent, 5)
    # The 14 steps that were dropped had overwritten the oldest.
    expected = [[t, 0] for t in range(max(0, 44 - capacity), 30)] + [[t, 1] for t in range(5)]
    assert stored(agent).observations.tolist() == expected
    _, batch = sample(agent)
    t, episode = batch.observations.T
    np.testing.assert_array_equal(batch.rewards, np.minimum(3, np.where(episode, 5, 30) - t))


@pytest.mark.parametrize(("capacity", "oldest"), [(1000, 10), (35, 10), (20, 20)])
def test_forget_share_leaves_the_oldest_steps_out_of_minibatches(capacity, oldest):
    steps = []
    sizes = {"buffer_size": capacity, "forget_share": 0.25, "batch_size": 1000, "gamma": GAMMA}
    agent = small(TD3, lambda: Diary(spaces.Box(-1, 1, (2,)), 3, False, steps), n_steps=1, **sizes)
    train(agent, 40)
    numbers, _ = sample(agent)
    assert set(numbers.tolist()) == set(range(oldest, 40))
    assert_samples_follow(agent, steps, n_steps=1)
