"""Check that paceline would compute just what SB3 does for the parts of a model, or say why not.

Each function yields reasons. Only the first is ever taken, so a check may assume that the earlier
ones have passed.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common import torch_layers
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from paceline.envs.spaces.layout import describe_spaces
from paceline.envs.spaces.observations import ObservationPlan
from paceline.sb3.networks import ACTIVATIONS

CHANGED_NETWORK = "a network that was changed"
_LIBRARY_PACKAGES = ("stable_baselines3", "sb3_contrib")
_EXTRACTORS = (torch_layers.FlattenExtractor, torch_layers.CombinedExtractor)
_ADAM_OPTIONS: dict[str, Any] = {
    "betas": (0.9, 0.999),
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


def is_sb3s(part: object, *class_names: str) -> bool:
    """Whether `part` is of exactly one of these classes of SB3's or sb3-contrib's."""
    kind = type(part)
    return kind.__name__ in class_names and kind.__module__.startswith(_LIBRARY_PACKAGES)


def unsupported_in_policy(model: Any, *policy_classes: str) -> Iterator[str]:
    policy = model.policy
    if any(isinstance(module, nn.Conv2d) for module in policy.modules()):
        yield "a CNN"
    if not is_sb3s(policy, *policy_classes):
        yield f"the policy class {type(policy).__name__}"
    if model.use_sde:
        yield "gSDE"
    flattening_types = (*_EXTRACTORS, nn.ModuleDict, nn.Flatten)
    for name, extractor in policy.named_modules():
        if not name.endswith("features_extractor"):
            continue
        if type(extractor) not in _EXTRACTORS:
            yield f"the features extractor {type(extractor).__name__}"
        if any(type(module) not in flattening_types for module in extractor.modules()):
            yield CHANGED_NETWORK
    yield from _unsupported_in_spaces(model.observation_space, model.action_space)
    if policy.activation_fn not in ACTIVATIONS:
        yield f"the activation {getattr(policy.activation_fn, '__name__', policy.activation_fn)}"
    for module in policy.modules():
        if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks:
            yield "hooks on the policy"
        if _has_other_options(module):
            yield CHANGED_NETWORK


def _has_other_options(module: nn.Module) -> bool:
    if isinstance(module, nn.ELU):
        return module.alpha != 1
    if isinstance(module, nn.GELU):
        return module.approximate != "none"
    return isinstance(module, nn.Linear) and module.bias is None


def _unsupported_in_spaces(
    observations: spaces.Space[Any], actions: spaces.Space[Any]
) -> Iterator[str]:
    if isinstance(actions, spaces.MultiBinary):
        yield "MultiBinary actions"
    parts = observations.values() if isinstance(observations, spaces.Dict) else [observations]
    plan = ObservationPlan(describe_spaces(observations, actions).observation)
    if plan.images or any(map(is_image_space, parts)):
        yield "images"
    if any(np.any(getattr(part, "start", 0)) for part in parts):
        yield "a discrete observation that does not start at 0"


def is_plain_mlp(hidden_layers: Any, output_layer: Any, activation: type) -> bool:
    """Whether the layers are linear ones, with `activation` after each but the last."""
    if type(hidden_layers) is not nn.Sequential:
        return False
    expected = [nn.Linear, activation] * (len(hidden_layers) // 2) + [nn.Linear]
    return [type(layer) for layer in (*hidden_layers, output_layer)] == expected


def is_patched(part: object) -> bool:
    """Whether a method was replaced, on the object or its class. The kernels would not call it."""
    shadows_a_method = any(callable(getattr(type(part), name, None)) for name in vars(part))
    if shadows_a_method:
        return True
    for cls in type(part).__mro__:
        package = cls.__module__.partition(".")[0]
        if package not in _LIBRARY_PACKAGES:
            continue
        folders = (*sys.modules[package].__path__, *torch.__path__)
        for attribute in vars(cls).values():
            code = getattr(attribute, "__code__", None)
            if code and not code.co_filename.startswith(folders):
                return True
    return False


def unsupported_in_tensors(tensors: Iterable[torch.Tensor]) -> Iterator[str]:
    for tensor in tensors:
        if tensor.device.type != "cpu":
            yield f"the device {tensor.device}"
        if tensor.dtype != torch.float32:
            yield f"parameters of {tensor.dtype}"


def unsupported_in_optimizer(
    optimizer: Any, parameters: list[Any], epsilon: float
) -> Iterator[str]:
    """`parameters` are those that the kernels would train, with Adam and this `epsilon`."""
    yield from unsupported_in_tensors(parameters)
    if any(not each.requires_grad or each._backward_hooks for each in parameters):
        yield "frozen parameters, or hooks on them"
    if type(optimizer) is not torch.optim.Adam:
        yield f"the optimiser {type(optimizer).__name__}"
    step = vars(optimizer).get("step")  # PyTorch's schedulers wrap it, only to count its calls.
    has_other_step = step is not None and not hasattr(step, "_wrapped_by_lr_sched")
    if (
        has_other_step
        or optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
    ):
        yield "hooks on the optimiser"
    group, *other_groups = optimizer.param_groups
    if other_groups or set(group["params"]) != set(parameters):
        yield "an optimiser with other parameter groups"
    for name, supported in {**_ADAM_OPTIONS, "eps": epsilon}.items():
        if not np.array_equal(group[name], supported):
            yield f"Adam with {name}={group[name]}"
    steps = {float(optimizer.state.get(parameter, {}).get("step", 0)) for parameter in parameters}
    if len(steps) > 1:
        yield "parameters that have had different numbers of Adam's steps"
