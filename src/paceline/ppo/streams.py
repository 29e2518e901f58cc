"""Every random stream of a run, as a function of the seed and the iteration.

No stream has state that outlives an iteration. So a resumed run goes on with the streams that it
would have had, and a worker needs only the numbers of its environments.
"""

import secrets
from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    WEIGHTS = 0
    RESETS = 1
    ACTIONS = 2
    MINIBATCHES = 3
    PREDICT = 4
    EVALUATION = 5


def stream(seed: int, purpose: Purpose, iteration: int = 0, env: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, iteration, env)))


def env_seeds(seed: int, purpose: Purpose, iteration: int, envs: range) -> list[int]:
    """Below 2**30, so that any simulator takes them, also with an index added."""
    return [int(stream(seed, purpose, iteration, env).integers(2**30)) for env in envs]


def fresh_seed() -> int:
    return secrets.randbelow(2**31)
