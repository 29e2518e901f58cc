"""Check that the fused kernels would compute what SB3's SAC, TD3 or DQN does, or say why not."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import nn

from paceline.sb3 import support
from paceline.sb3.networks import tensors_of

_ADAM_EPSILON = 1e-8
_POLICIES = ("SACPolicy", "TD3Policy", "DQNPolicy", "MultiInputPolicy")
_ALIASES = ("actor", "critic", "actor_target", "critic_target", "q_net", "q_net_target")
"""A model has these of its policy's networks as attributes too, and trains them through those."""


def networks_of(model: Any) -> dict[str, Any]:
    return {name: module for name, module in model.policy._modules.items() if name in _ALIASES}


def optimizers_of(model: Any) -> dict[str, Any]:
    """Each optimiser, under the start of the names of the weights that it trains."""
    if hasattr(model, "q_net"):
        return {"actor": model.policy.optimizer}
    optimizers = {"actor": model.actor.optimizer, "critic": model.critic.optimizer}
    if getattr(model, "ent_coef_optimizer", None) is not None:
        optimizers["log_ent_coef"] = model.ent_coef_optimizer
    return optimizers


def unsupported_in_network(model: Any) -> Iterator[str]:
    """Yield what keeps paceline from acting as the model does. See `support` for the order."""
    policy = model.policy
    yield from support.unsupported_in_policy(model, *_POLICIES)
    parts = list(policy.modules())
    for name, network in networks_of(model).items():
        if not support.is_sb3s(network, "Actor", "ContinuousCritic", "QNetwork"):
            yield f"the network class {type(network).__name__}"
        if name.startswith("critic") and len(network.q_networks) != 2:
            yield f"n_critics={len(network.q_networks)}" + (
                ", as in DDPG" if len(network.q_networks) == 1 else ""
            )
        if getattr(model, name) is not network or not _is_as_built(network, policy.activation_fn):
            yield support.CHANGED_NETWORK
        distribution = getattr(network, "action_dist", None)
        if distribution is not None:
            if not support.is_sb3s(distribution, "SquashedDiagGaussianDistribution"):
                yield f"the distribution {type(distribution).__name__}"
            parts.append(distribution)
    if any(map(support.is_patched, parts)):
        yield "replaced methods"


def _is_as_built(network: Any, activation: type) -> bool:
    def is_mlp(layers: Any) -> bool:
        return type(layers) is nn.Sequential and support.is_plain_mlp(
            layers[:-1], layers[-1], activation
        )

    if hasattr(network, "latent_pi"):
        outputs = (network.mu, network.log_std)
        return all(support.is_plain_mlp(network.latent_pi, each, activation) for each in outputs)
    if hasattr(network, "mu"):
        layers = network.mu
        return type(layers) is nn.Sequential and type(layers[-1]) is nn.Tanh and is_mlp(layers[:-1])
    return all(map(is_mlp, getattr(network, "q_networks", None) or [network.q_net]))


def unsupported_features(model: Any) -> Iterator[str]:
    yield from unsupported_in_network(model)
    if np.any(getattr(model.action_space, "start", 0)):
        yield "a discrete action that does not start at 0"
    weights, targets = tensors_of(model), tensors_of(model, are_targets=True)
    tensors = [each for parts in (*weights.values(), *targets.values()) for each in parts]
    yield from support.unsupported_in_tensors(tensors)
    n_in_policy = len(tensors) - ("log_ent_coef" in weights)
    is_distinct = len({each.data_ptr() for each in tensors}) == len(tensors)
    if not is_distinct or len(list(model.policy.parameters())) != n_in_policy:
        yield "shared or added parameters"
    shapes = {name: parts[0].shape for name, parts in weights.items()}
    twins = {name: weights.get(name.replace("critic_2", "critic_1")) for name in weights}
    if any(
        parts is None or parts[0].shape != shapes.get(name)
        for name, parts in (*targets.items(), *twins.items())
    ):
        yield support.CHANGED_NETWORK
    steps = {}
    for prefix, optimizer in optimizers_of(model).items():
        own = [each for name, parts in weights.items() if name.startswith(prefix) for each in parts]
        yield from support.unsupported_in_optimizer(optimizer, own, _ADAM_EPSILON)
        steps[prefix] = float(optimizer.state.get(own[0], {}).get("step", 0))
    if steps.get("log_ent_coef", steps["actor"]) != steps["actor"]:
        yield "an actor and an entropy coefficient that have had different numbers of Adam's steps"
