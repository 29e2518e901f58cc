"""Choose actions uniformly among the legal ones, for agents that are held at random play."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paceline.envs.spaces.actions import ActionPlan, EnvActions
from paceline.networks.spec import Floats

_erf = np.vectorize(math.erf, otypes=[np.float64])


def as_uniform(normal: Floats) -> NDArray[Any]:
    """Turn standard normal numbers into ones that are uniform from -1 to 1."""
    return np.asarray(_erf(normal / math.sqrt(2)))


def random_actions(plan: ActionPlan, masks: NDArray[np.bool_], noise: Floats) -> EnvActions:
    """Turn [n, size] noise from `action_noise` into actions.

    A dimension is uniform between its bounds. If it lacks one, it is a clipped standard normal.
    """
    env_actions = np.empty(noise.shape)
    for head, columns in enumerate(plan.head_columns):
        legal_so_far = masks[:, columns].cumsum(axis=1)
        threshold = noise[:, head, None] * legal_so_far[:, -1:]
        env_actions[:, head] = (legal_so_far > threshold).argmax(axis=1)
    if plan.n_gaussian:
        normal = noise[:, len(plan.heads) :]
        is_bounded = np.isfinite(plan.bounds).all(axis=0)
        low, high = np.where(is_bounded, plan.bounds, 0)
        uniform = low + (high - low) * 0.5 * (1 + as_uniform(normal))
        env_actions[:, len(plan.heads) :] = np.where(is_bounded, uniform, normal).clip(*plan.bounds)
    return env_actions
