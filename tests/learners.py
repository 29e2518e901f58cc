"""Build either of PPO's learners, and batches for it, without an agent."""

import numpy as np
from gymnasium import spaces

from paceline.algorithms.ppo.backends import make_learner
from paceline.algorithms.ppo.learner import Batch
from paceline.envs.spaces.layout import describe_spaces
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.networks.spec import CategoricalHead, GaussianHead, Mlp, NetworkSpec, ValueHead


def mlp_spec(n_inputs, actor_hidden, critic_hidden, activation, categorical_sizes, n_gaussian):
    heads = (CategoricalHead(tuple(categorical_sizes)), GaussianHead(n_gaussian))
    actor = Mlp(n_inputs, tuple(actor_hidden), heads)
    critic = Mlp(n_inputs, tuple(critic_hidden), (ValueHead(),))
    return NetworkSpec({"actor": actor, "critic": critic}, activation, is_orthogonal=False)


def mlp_policy(spec, weights):
    actions = [spaces.Box(-1, 1, (spec.n_gaussian,)), *map(spaces.Discrete, spec.categorical_sizes)]
    observations = spaces.Box(-1, 1, (spec.actor.n_inputs,))
    return Policy(
        SpacePlan(describe_spaces(observations, spaces.Tuple(actions))), spec, weights, None
    )


def mlp_learner(kind, spec, weights, settings, threads=1):
    compute = Compute(kind, "cpu", threads)
    return make_learner(mlp_policy(spec, weights), None, settings, compute, print)


def batch_of(inputs, *targets, pixels=None):
    """A batch for a network with no LSTM."""
    if pixels is None:
        pixels = np.zeros((len(inputs), 0), np.uint8)
    no_hidden_states = np.zeros((len(inputs), 0), np.float32)
    return Batch(inputs, *targets, pixels, no_hidden_states, np.zeros(0, np.int64))
