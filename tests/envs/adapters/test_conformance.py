"""The behaviour that every kind of environment must show, whichever adapter it goes through."""

import functools

import gym as old_gym
import gymnasium as gym
import numpy as np
import pytest
from dm_toys import DmCounter
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from toys import Counter, OldCounter, quick, state_of, train
from vector_envs import dummy_vec_env, subproc_vec_env, two_counters

from paceline import Timer, make, rollout


class RealOldGym(OldCounter, old_gym.Env):
    observation_space = old_gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = old_gym.spaces.Discrete(2)


class HalfPorted(OldCounter, gym.Env):
    """This inherits from Gymnasium's class, but keeps the old interface."""


COUNTERS = {
    "gymnasium": Counter,
    "old gym": RealOldGym,
    "old gym, duck-typed": OldCounter,
    "old gym, half ported": HalfPorted,
    "dm_env": DmCounter,
    **{
        mode.name: two_counters(SyncVectorEnv, autoreset_mode=mode, copy=False)
        for mode in AutoresetMode
    },
    **{
        f"async {mode.name}": two_counters(AsyncVectorEnv, autoreset_mode=mode, context="fork")
        for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)
    },
    "DummyVecEnv": two_counters(dummy_vec_env),
    "SubprocVecEnv": two_counters(subproc_vec_env),
}
SB3_KINDS = ("DummyVecEnv", "SubprocVecEnv")
KINDS = [
    pytest.param(kind, marks=pytest.mark.slow if kind in SB3_KINDS else ()) for kind in COUNTERS
]
ENDINGS = {"terminated": {}, "truncated": {"terminated": False, "truncated": True}}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_rollout(kind, ending):
    data = rollout(lambda: Timer(COUNTERS[kind](length=3, **ENDINGS[ending])), steps=12, seed=0)

    def steps_of(array):
        """Return the first nine valid steps, which are three episodes, of one environment."""
        if data.valid.ndim == 2:
            array = array[:, -1][data.valid[:, -1]]
        return array[:9].tolist()

    episodes = range(3)
    assert steps_of(data.observations) == [[t, each] for each in episodes for t in (0, 1, 2)]
    assert steps_of(data.next_observations) == [[t, each] for each in episodes for t in (1, 2, 3)]
    assert steps_of(data.rewards) == [1] * 9
    assert steps_of(getattr(data, ending)) == steps_of(data.dones) == [False, False, True] * 3
    assert not (data.terminated & data.truncated).any()
    assert steps_of(data.time_reset != 0) == [True, False, False] * 3
    assert min(steps_of(data.time_step) + steps_of(data.time_policy)) > 0
    assert data.valid.all() == ("NEXT_STEP" not in kind)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_training(kind, ending):
    """A step that only resets must not reach the step count, a return, the normaliser or a loss."""
    make_env = functools.partial(COUNTERS[kind], length=4, **ENDINGS[ending])
    with quick(
        make_env, normalize_obs=True, n_steps=40, batch_size=1, n_epochs=1, learning_rate=0
    ) as agent:
        rows = train(agent, 160)
        assert agent.evaluate(3).returns == (4, 4, 4)
    state = state_of(agent)
    assert (rows[-1]["steps"], rows[-1]["episodes"]) == (160, 40)
    assert (rows[-1]["mean_return"], rows[-1]["mean_length"]) == (4, 4)
    assert state.trainer_state.adam_steps == state.policy.normalizer.count == 160
    assert state.policy.normalizer.mean[0] == pytest.approx(1.5)


@pytest.mark.parametrize("kind", KINDS)
def test_make_returns_a_gymnasium_environment(kind):
    env = make(COUNTERS[kind])
    env.action_space.seed(0)
    assert isinstance(env, gym.Env | VectorEnv)
    assert env.reset(seed=0)[0] in env.observation_space
    assert env.step(env.action_space.sample())[0] in env.observation_space
    env.close()
