"""Whether the fused learner computes just what SB3 would for a model, and if not, why."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common import buffers, distributions, policies, torch_layers
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from paceline.envs.layout import describe_spaces
from paceline.envs.observations import ObservationPlan

ACTIVATIONS: dict[type, str] = {nn.Tanh: "tanh", nn.ReLU: "relu", nn.SiLU: "silu"}
_HOMES = (*stable_baselines3.__path__, *torch.__path__)
_MAX_ONE_HOT = 32_000_000
_POLICIES = (policies.ActorCriticPolicy, policies.MultiInputActorCriticPolicy)
_EXTRACTORS = (torch_layers.FlattenExtractor, torch_layers.CombinedExtractor)
_DISTRIBUTIONS = (
    distributions.CategoricalDistribution,
    distributions.MultiCategoricalDistribution,
    distributions.DiagGaussianDistribution,
)
_ADAM: dict[str, Any] = {
    "betas": (0.9, 0.999),
    "eps": 1e-5,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


def obstacle(model: Any) -> str | None:
    """It is asked anew for each rollout and update, since a script may change its model."""
    return next(_obstacles(model), None)


def _obstacles(model: Any) -> Iterator[str]:
    """Each check may count on those before it."""
    policy = model.policy
    if any(isinstance(each, nn.Conv2d) for each in policy.modules()):
        yield "a CNN"
    if type(policy) not in _POLICIES:
        yield f"the policy class {type(policy).__name__}"
    if model.use_sde:
        yield "gSDE"
    for each in (policy.pi_features_extractor, policy.vf_features_extractor):
        if type(each) not in _EXTRACTORS:
            yield f"the features extractor {type(each).__name__}"
    yield from _in_spaces(model.observation_space, model.action_space)
    if type(policy.action_dist) not in _DISTRIBUTIONS:
        yield f"the distribution {type(policy.action_dist).__name__}"
    if type(model.rollout_buffer) not in (buffers.RolloutBuffer, buffers.DictRolloutBuffer):
        yield f"the rollout buffer {type(model.rollout_buffer).__name__}"
    if policy.squash_output:
        yield "squashed actions"
    one_hot = model.n_steps * model.n_envs * _width(model.observation_space)
    if one_hot > _MAX_ONE_HOT:
        yield "discrete observations with so many options that a rollout would fill the memory"
    yield from _in_network(policy)
    if any(map(_is_patched, (*policy.modules(), policy.action_dist, model.rollout_buffer))):
        yield "replaced methods"
    yield from _in_optimizer(policy.optimizer, list(policy.parameters()))


def _width(space: spaces.Space[Any]) -> int:
    """Of the one-hot parts of an observation."""
    if isinstance(space, spaces.Dict):
        return sum(map(_width, space.values()))
    return spaces.flatdim(space) if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else 0


def _is_patched(part: object) -> bool:
    """Whether a method that would be passed over is no longer SB3's, on the object or its class."""
    if any(callable(getattr(type(part), name, None)) for name in vars(part)):
        return True
    classes = [each for each in type(part).__mro__ if each.__module__.startswith("stable_base")]
    codes = (getattr(each, "__code__", None) for kind in classes for each in vars(kind).values())
    return not all(each.co_filename.startswith(_HOMES) for each in codes if each)


def _in_spaces(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> Iterator[str]:
    if isinstance(actions, spaces.MultiBinary):
        yield "MultiBinary actions"
    parts = observations.values() if isinstance(observations, spaces.Dict) else [observations]
    plan = ObservationPlan(describe_spaces(observations, actions).observation)
    if plan.images or any(map(is_image_space, parts)):
        yield "images"
    if any(np.any(getattr(each, "start", 0)) for each in parts):
        yield "a discrete observation that does not start at 0"


def _in_network(policy: Any) -> Iterator[str]:
    if policy.activation_fn not in ACTIVATIONS:
        yield f"the activation {getattr(policy.activation_fn, '__name__', policy.activation_fn)}"
    hidden = policy.mlp_extractor
    if type(hidden) is not torch_layers.MlpExtractor:
        yield "a network that was changed"
    for layers, last in (
        (hidden.policy_net, policy.action_net),
        (hidden.value_net, policy.value_net),
    ):
        kinds = [type(each) for each in (*layers, last)] if type(layers) is nn.Sequential else []
        if kinds != [nn.Linear, policy.activation_fn] * (len(kinds) // 2) + [nn.Linear]:
            yield "a network that was changed"
    extracting = (*policy.pi_features_extractor.modules(), *policy.vf_features_extractor.modules())
    if any(type(each) not in (*_EXTRACTORS, nn.ModuleDict, nn.Flatten) for each in extracting):
        yield "a network that was changed"
    for each in policy.modules():
        if each._forward_hooks or each._forward_pre_hooks or each._backward_hooks:
            yield "hooks on the policy"
        if isinstance(each, nn.Linear) and each.bias is None:
            yield "a network that was changed"
    layers = [each for each in policy.modules() if isinstance(each, nn.Linear)]
    parameters = list(policy.parameters())
    expected = len(hidden.policy_net) + len(hidden.value_net) + 4 + hasattr(policy, "log_std")
    if not len(parameters) == expected >= 2 * len(layers):
        yield "shared or added parameters"
    for each in parameters:
        if each.device.type != "cpu":
            yield f"the device {each.device}"
        if each.dtype != torch.float32:
            yield f"parameters of {each.dtype}"
        if not each.requires_grad or each._backward_hooks:
            yield "frozen parameters, or hooks on them"


def _in_optimizer(optimizer: Any, parameters: list[nn.Parameter]) -> Iterator[str]:
    if type(optimizer) is not torch.optim.Adam:
        yield f"the optimiser {type(optimizer).__name__}"
    step = vars(optimizer).get("step")  # PyTorch's schedulers wrap it, only to count its calls.
    is_patched = step is not None and not hasattr(step, "_wrapped_by_lr_sched")
    if is_patched or optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        yield "hooks on the optimiser"
    first, *others = optimizer.param_groups
    if others or set(first["params"]) != set(parameters):
        yield "an optimiser with other parameter groups"
    for name, usual in _ADAM.items():
        if not np.array_equal(first[name], usual):
            yield f"Adam with {name}={first[name]}"
    steps = {float(optimizer.state.get(each, {}).get("step", 0)) for each in parameters}
    if len(steps) > 1:
        yield "parameters that have had different numbers of Adam's steps"
