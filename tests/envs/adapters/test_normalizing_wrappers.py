"""A wrapper that normalises is refused, since its statistics would not be saved with the policy."""

import gymnasium as gym
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from toys import Counter

from paceline import PPO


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
