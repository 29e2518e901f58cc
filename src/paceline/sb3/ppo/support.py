"""Check that the fused kernels would compute just what SB3 does for a PPO model, or say why not."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces
from stable_baselines3.common import torch_layers
from torch import nn

from paceline.sb3 import support
from paceline.sb3.networks import tensors_of

_ADAM_EPSILON = 1e-5
_MAX_ONE_HOT_VALUES = 32_000_000
"""The fused actor stores a whole rollout as one-hot, where SB3 stores only the indices."""
_POLICIES = (
    "ActorCriticPolicy",
    "MultiInputActorCriticPolicy",
    "MaskableActorCriticPolicy",
    "MaskableMultiInputActorCriticPolicy",
)
_DISTRIBUTIONS = (
    "CategoricalDistribution",
    "MultiCategoricalDistribution",
    "DiagGaussianDistribution",
    "MaskableCategoricalDistribution",
    "MaskableMultiCategoricalDistribution",
)
_BUFFERS = (
    "RolloutBuffer",
    "DictRolloutBuffer",
    "MaskableRolloutBuffer",
    "MaskableDictRolloutBuffer",
)


def unsupported_in_network(model: Any) -> Iterator[str]:
    """Yield what keeps paceline from acting as the model does. See `support` for the order."""
    policy = model.policy
    yield from support.unsupported_in_policy(model, *_POLICIES)
    if not support.is_sb3s(policy.action_dist, *_DISTRIBUTIONS):
        yield f"the distribution {type(policy.action_dist).__name__}"
    if policy.squash_output:
        yield "squashed actions"
    mlps = policy.mlp_extractor
    if type(mlps) is not torch_layers.MlpExtractor:
        yield support.CHANGED_NETWORK
    for hidden, output in (
        (mlps.policy_net, policy.action_net),
        (mlps.value_net, policy.value_net),
    ):
        if not support.is_plain_mlp(hidden, output, policy.activation_fn):
            yield support.CHANGED_NETWORK
    if any(map(support.is_patched, (*policy.modules(), policy.action_dist))):
        yield "replaced methods"


def unsupported_features(model: Any) -> Iterator[str]:
    """This is called for each rollout and each update, since a script may change its model."""
    policy = model.policy
    yield from unsupported_in_network(model)
    if not support.is_sb3s(model.rollout_buffer, *_BUFFERS):
        yield f"the rollout buffer {type(model.rollout_buffer).__name__}"
    if support.is_patched(model.rollout_buffer):
        yield "replaced methods"
    n_one_hot_values = model.n_steps * model.n_envs * _one_hot_size(model.observation_space)
    if n_one_hot_values > _MAX_ONE_HOT_VALUES:
        yield "discrete observations with so many options that a rollout would fill the memory"
    parameters = list(policy.parameters())
    tensors = tensors_of(model)
    n_linear_layers = sum(isinstance(module, nn.Linear) for module in policy.modules())
    if len(parameters) != len(tensors) or 2 * n_linear_layers > len(tensors):
        yield "shared or added parameters"
    yield from support.unsupported_in_optimizer(policy.optimizer, parameters, _ADAM_EPSILON)


def _one_hot_size(space: spaces.Space[Any]) -> int:
    """The number of values in the one-hot parts of an observation."""
    if isinstance(space, spaces.Dict):
        return sum(map(_one_hot_size, space.values()))
    return spaces.flatdim(space) if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else 0
