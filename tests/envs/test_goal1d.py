import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from paceline import make, rollout

VARIANTS = ["", "Discrete", "Image", "Memory"]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("walks_to_goal", [True, False])
def test_five_full_strides_end_an_episode(variant, walks_to_goal):
    env = gym.make(f"paceline.envs:paceline/Goal1D{variant}-v0")
    env.action_space.seed(0)
    check_env(env.unwrapped, skip_render_check=True)
    goals = set()
    for seed in range(8):
        observation, _ = env.reset(seed=seed)
        goal = 1 if observation.max() > 0 else -1
        goals.add(goal)
        direction = goal if walks_to_goal else -goal
        # A speed beyond the bounds must be clipped to one full stride.
        action = int(direction > 0) if variant == "Discrete" else [9 * direction]
        rewards_and_ends = [env.step(action)[1:3] for _ in range(5)]
        last_reward = 1.06 if walks_to_goal else -1.06
        assert rewards_and_ends == [(-0.01, False)] * 4 + [(last_reward, True)]
    assert goals == {-1, 1}


def test_the_memory_variant_shows_the_goal_for_two_steps():
    data = rollout("paceline/Goal1DMemory-v0", lambda _: np.ones(1), 10, seed=0)
    assert np.abs(data.observations[:, 0]).tolist() == [1, 1, 0, 0, 0] * 2


def test_the_image_variant_observes_a_small_colour_image():
    assert make("paceline/Goal1DImage-v0").observation_space.shape == (20, 20, 3)
