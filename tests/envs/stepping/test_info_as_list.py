"""A vector's `info` may be a list with a dict for each environment."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.vector import DictInfoToList
from toys import quick, train

from paceline import Timer


class Reporting(gym.Wrapper):
    """A CartPole with a time limit, whose `info` has a number and says whether it succeeded."""

    def __init__(self):
        super().__init__(gym.make("CartPole-v1", max_episode_steps=12))

    def step(self, action):
        observation, reward, terminated, truncated, _ = self.env.step(action)
        info = {"position": float(observation[0]), "is_success": truncated}
        return observation, reward, terminated, truncated, info


@pytest.mark.parametrize("mode", AutoresetMode)
def test_training_reads_the_same_from_both_forms(mode):
    def metrics(wrap):
        env = wrap(SyncVectorEnv([Reporting] * 2, autoreset_mode=mode))
        last = train(quick(env, log_info=["position"]), 256)[-1]
        return [last[key] for key in ("value_loss", "info/position", "success_rate")]

    assert metrics(DictInfoToList) == metrics(lambda env: env)


def test_the_timer_keeps_the_list_and_adds_to_each_dict():
    env = Timer(DictInfoToList(SyncVectorEnv([Reporting] * 2)))
    assert [info["time_reset"] > 0 for info in env.reset(seed=1)[1]] == [True, True]
    infos = env.step(np.zeros(2, int))[4]
    assert [info["time_step"] > 0 and "position" in info for info in infos] == [True, True]


def test_a_list_of_the_wrong_length_is_an_error():
    class TooShort(VectorWrapper):
        def step(self, actions):
            return *self.env.step(actions)[:4], [{}]

    with pytest.raises(ValueError, match=r"step 1: info is \[{}\], but must be .* of 2 dicts"):
        train(quick(TooShort(SyncVectorEnv([Reporting] * 2))), 64)
