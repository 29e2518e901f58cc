import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toys import Counter, quick, train

from paceline import Timer
from paceline.envs import timer


class Clock:
    """A clock that moves only when a test adds to `now`."""

    now = 100.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    fake = Clock()
    monkeypatch.setattr(timer, "perf_counter", fake)
    return fake


class Ticking(Counter):
    """A step takes 1 s and a reset 8 s. It returns the same info dict every time."""

    def __init__(self, clock):
        super().__init__(length=2)
        self.clock = clock
        self.info = {"time": {"mine": 1}}

    def reset(self, *, seed=None, options=None):
        self.clock.now += 8
        return super().reset(seed=seed)[0], self.info

    def step(self, action):
        self.clock.now += 1
        return *super().step(action)[:4], self.info


def times(info, prefix="time"):
    """Return [step, policy, reset], or for a vector environment a list of those."""
    return np.array([info[f"{prefix}_{name}"] for name in ("step", "policy", "reset")]).T.tolist()


def test_times_and_the_account(clock):
    env = Timer(Ticking(clock))
    clock.now += 1000
    infos = [env.reset()[1]]
    for policy_s in (2, 4):
        clock.now += policy_s
        infos.append(env.step(0)[4])
    clock.now += 16
    infos.append(env.reset()[1])
    assert list(map(times, infos)) == [[0, 0, 8], [1, 2, 0], [1, 4, 0], [0, 0, 8]]
    assert env.unwrapped.info == {"time": {"mine": 1}}
    account = env.profile
    totals = {
        name: (stats.total_s, stats.count) for name, stats in account.phases.items() if stats.count
    }
    assert totals == {"env_step": (2, 2), "env_reset": (16, 2), "policy": (6, 2), "other": (16, 1)}
    assert (account.steps, account.wall_s, env.profile.steps) == (2, 40, 2)


def test_the_account_covers_a_long_run_in_fixed_memory(clock):
    env = Timer(Ticking(clock))
    env.reset()
    for _ in range(10_000):
        env.step(0)
    assert len(env._step_times) < 4096
    assert env.profile.phases["env_step"].total_s == env.profile.steps == 10_000


def test_the_keys_may_have_another_prefix_or_be_nested(clock):
    assert times(Timer(Ticking(clock), time_key="t").reset()[1], "t") == [0, 0, 8]
    env = Timer(Ticking(clock), out_keys=[("time", "a"), "b", ("time", "c", "d")])
    assert env.reset()[1] == {"time": {"mine": 1, "a": 0, "c": {"d": 8}}, "b": 0}
    assert env.unwrapped.info == {"time": {"mine": 1}}


@pytest.mark.parametrize("keys", [[], ["a", "b"], ["a", "b", "c", "d"], "abc"])
def test_any_count_of_keys_but_three_is_a_type_error_and_a_value_error(keys):
    with pytest.raises(TypeError, match="three keys") as caught:
        Timer(Counter(), out_keys=keys)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("keys", [["a", "a", "b"], ["a", ("a", "b"), "c"], [1, 2, 3]])
def test_keys_that_collide_are_refused(keys):
    with pytest.raises(ValueError, match="different names"):
        Timer(Counter(), out_keys=keys)


@pytest.mark.parametrize(
    ("mode", "reset_in_step", "steps"),
    [(AutoresetMode.NEXT_STEP, 2, 4), (AutoresetMode.SAME_STEP, 1, 6)],
)
def test_a_reset_hidden_in_a_vector_step_is_unknown(clock, mode, reset_in_step, steps):
    env = Timer(SyncVectorEnv([lambda: Ticking(clock)] * 2, autoreset_mode=mode))
    assert times(env.reset()[1]) == [[0, 0, 16]] * 2
    infos = [env.step(np.zeros(2, int))[4] for _ in range(3)]
    assert times(infos[0]) == [[2, 0, 0]] * 2
    unknown = [n for n, info in enumerate(infos) if np.isnan(info["time_reset"]).all()]
    assert unknown == [reset_in_step]
    assert infos[0]["_time_step"].all()
    account = env.profile
    assert (account.steps, account.to_dict()["phases"]["env_reset"]["hidden"]) == (steps, 2)
    assert "time of 2 resets is unknown" in str(account)


def test_a_reset_that_the_caller_makes_is_known(clock):
    env = Timer(SyncVectorEnv([lambda: Ticking(clock)] * 2, autoreset_mode=AutoresetMode.DISABLED))
    env.reset()
    assert [env.step(np.zeros(2, int))[4]["time_reset"].tolist() for _ in range(2)] == [[0, 0]] * 2
    _, info = env.reset(options={"reset_mask": np.array([False, True])})
    assert info["time_reset"].tolist() == [0, 8]


def test_it_is_an_ordinary_wrapper():
    env = Timer("CartPole-v1", time_key="t")
    for duplicate in (copy.deepcopy(env), pickle.loads(pickle.dumps(env)), gym.make(env.spec)):
        assert duplicate.reset(seed=0)[1]["t_reset"] > 0
    train(quick(env), 64)
    assert env.profile.steps == 64
