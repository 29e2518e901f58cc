import numpy as np
import pytest
from gymnasium import spaces

from paceline.collection.seeding import action_noise
from paceline.collection.teams.random_play import random_actions
from paceline.envs.spaces.actions import ActionPlan
from paceline.envs.spaces.layout import describe_spaces


def test_actions_are_uniform_over_what_is_legal():
    box = spaces.Box(np.float32([2, 0]), np.float32([6, np.inf]))
    space = spaces.Tuple([spaces.Discrete(4), box])
    plan = ActionPlan(describe_spaces(spaces.Discrete(2), space).action)
    noise = action_noise(np.random.default_rng(0), plan, 20_000)
    masks = np.tile([False, True, False, True], (len(noise), 1))
    choices, bounded, half_open = random_actions(plan, masks, noise).T
    shares = np.bincount(choices.astype(int)) / len(noise)
    assert shares == pytest.approx([0, 0.5, 0, 0.5], abs=0.02)
    assert np.quantile(bounded, [0, 0.25, 0.5, 1]) == pytest.approx([2, 3, 4, 6], abs=0.05)
    assert half_open.min() == 0 < half_open.max() < 6
