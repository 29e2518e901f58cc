"""The seed decides everything that is random in a run."""

import random

import numpy as np
import pytest
import threadpoolctl
from toys import Counter, bits, mixed_env, quick, train

from paceline.collection.seeding import rollout_noise
from paceline.envs.batch import spaces_of
from paceline.envs.spaces.plan import SpacePlan


def test_the_same_seed_gives_the_same_bits_and_global_state_is_left_alone():
    def global_state():
        limits = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
        return random.getstate(), np.random.get_state()[1].tobytes(), limits  # noqa: NPY002

    train(quick(), 32)
    before = global_state()
    agents = [quick("Pendulum-v1", seed=n, n_envs=2) for n in (1, 1, 2)]
    for agent in agents:
        train(agent, 256)
    assert bits(agents[0]) == bits(agents[1]) != bits(agents[2])
    assert global_state() == before


def test_neighbouring_seeds_give_every_environment_its_own_seed_and_actions():
    seeds = []
    for seed in (1, 2):
        agent = quick(Counter, n_envs=8, seed=seed)
        train(agent, 256)
        seeds += [each[0] for each in agent.env_method("report", "seeds")]
        assert len({tuple(each) for each in agent.env_method("report", "actions")}) == 8
    assert len(set(seeds)) == 16


def test_without_a_seed_one_is_drawn_and_recorded():
    first = quick(seed=None)
    second = quick(seed=None)
    again = quick(seed=first.settings["seed"])
    assert bits(first) == bits(again) != bits(second)


def test_rollout_noise_depends_only_on_the_key_the_environment_and_the_row():
    plan = SpacePlan(spaces_of(mixed_env())).actions
    whole = rollout_noise(7, plan, range(300), range(200))
    part = rollout_noise(7, plan, range(100, 130), range(50, 60))
    np.testing.assert_array_equal(part, whole[50:60, 100:130])
    assert np.mean(rollout_noise(8, plan, range(300), range(200)) == whole) < 0.001

    choices, normal = whole[..., :2], whole[..., 2]
    assert 0 < choices.min() < choices.max() < 1
    assert (choices.mean(), choices.var()) == pytest.approx((1 / 2, 1 / 12), abs=0.005)
    assert (normal.mean(), normal.var()) == pytest.approx((0, 1), abs=0.02)
    neighbours = [whole[:-1, :-1], whole[1:, :-1], whole[:-1, 1:]]
    correlations = np.corrcoef(np.concatenate(neighbours, axis=2).reshape(-1, 9).T)
    np.testing.assert_allclose(correlations, np.eye(9), atol=0.02)
