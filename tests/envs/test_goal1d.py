import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from paceline import make, rollout

VARIANTS = ["", "Discrete", "Image", "Memory"]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("is_right", [True, False])
def test_five_full_strides_end_an_episode(variant, is_right):
    env = gym.make(f"paceline.envs:paceline/Goal1D{variant}-v0")
    check_env(env.unwrapped, skip_render_check=True)
    goals = set()
    for seed in range(8):
        goals.add(goal := bool(env.reset(seed=seed)[0].max() > 0))
        rightwards = goal == is_right
        action = int(rightwards) if variant == "Discrete" else [9 if rightwards else -9]
        steps = [env.step(action)[1:3] for _ in range(5)]
        assert steps == [(-0.01, False)] * 4 + [(1.06 if is_right else -1.06, True)]
    assert goals == {True, False}


def test_the_memory_variant_shows_the_goal_for_two_steps():
    data = rollout("paceline/Goal1DMemory-v0", lambda _: np.ones(1), 10, seed=0)
    assert np.abs(data.observations[:, 0]).tolist() == [1, 1, 0, 0, 0] * 2
    assert make("paceline/Goal1DImage-v0").observation_space.shape == (20, 20, 3)
