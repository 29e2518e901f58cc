"""Build either learner, and batches for it, without an agent."""

import numpy as np
from gymnasium import spaces

from paceline.envs.layout import describe_spaces
from paceline.envs.transitions import Plan
from paceline.ppo.compute import Compute
from paceline.ppo.learners import make_learner
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Batch
from paceline.ppo.state import TrainingState

LEARNERS = ["fused", "torch"]


def mlp_learner(kind, architecture, weights, settings, threads=1):
    actions = [
        spaces.Box(-1, 1, (architecture.n_gaussian,)),
        *map(spaces.Discrete, architecture.heads),
    ]
    plan = Plan(describe_spaces(spaces.Box(-1, 1, architecture.actor[:1]), spaces.Tuple(actions)))
    state = TrainingState(Policy(plan, architecture, weights, None))
    return make_learner(state, settings, Compute(kind, "cpu", threads), print)


def batch_of(inputs, *targets, pixels=None):
    """A batch for a network with no memory."""
    none = np.zeros((len(inputs), 0), np.float32)
    pixels = none.astype(np.uint8) if pixels is None else pixels
    return Batch(inputs, *targets, pixels, none, np.zeros(0, np.int64))
