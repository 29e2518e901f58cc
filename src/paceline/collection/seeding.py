"""Every random generator of a run, as a function of the seed and the iteration.

No generator outlives an iteration. A resumed run therefore draws the numbers that it would have
drawn, and a worker needs to know only the indices of its environments.
"""

import secrets
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from paceline.envs.spaces.actions import ActionPlan


class Purpose(IntEnum):
    """What a generator is for. The numbers are part of its seed, so they must not change."""

    WEIGHTS = 0
    RESETS = 1
    ACTIONS = 2
    MINIBATCHES = 3
    PREDICT = 4
    EVALUATION = 5


def make_rng(
    seed: int, purpose: Purpose, iteration: int = 0, env: int = 0, stream: int = 0
) -> np.random.Generator:
    """`stream` tells the policies of a multi-agent run apart."""
    key = (purpose, iteration, env, stream) if stream else (purpose, iteration, env)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def rollout_noise(key: int, plan: ActionPlan, envs: range, rows: range) -> NDArray[np.float32]:
    """The [rows, envs, size] noise that an actor turns into actions. This imports Numba."""
    from paceline.kernels.random import fill_action_noise

    noise = np.empty((len(rows), len(envs), plan.size), np.float32)
    fill_action_noise(noise, len(plan.heads), key, envs.start, rows.start)
    return noise


def action_noise(rng: np.random.Generator, plan: ActionPlan, rows: int) -> NDArray[np.float32]:
    """The noise of `rows` actions: uniform for each choice, and normal for each dimension."""
    uniform = rng.random((rows, len(plan.heads)), np.float32)
    return np.hstack([uniform, rng.standard_normal((rows, plan.n_gaussian), np.float32)])


def make_key(seed: int, purpose: Purpose, iteration: int = 0, stream: int = 0) -> int:
    """The key for a stream of the kernels' random numbers."""
    return int(make_rng(seed, purpose, iteration, 0, stream).integers(2**63))


def env_seeds(seed: int, purpose: Purpose, iteration: int, envs: range) -> list[int]:
    """A seed for each environment. They stay below 2**30, so that any simulator takes them."""
    return [int(make_rng(seed, purpose, iteration, env).integers(2**30)) for env in envs]


def fresh_seed() -> int:
    return secrets.randbelow(2**31)
