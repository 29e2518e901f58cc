"""Find the layers of an SB3 model, under the names that a `NetworkSpec` gives them."""

from typing import Any

from torch import nn

from paceline.networks.spec import TWIN_CRITICS

ACTIVATIONS: dict[type, str] = {
    nn.Tanh: "tanh",
    nn.ReLU: "relu",
    nn.SiLU: "silu",
    nn.ELU: "elu",
    nn.GELU: "gelu",
}
Layers = dict[str, list[list[nn.Linear]]]
"""Each network's layers. A layer is a list, since SB3 has SAC's last one in two halves."""
Tensors = dict[str, list[Any]]
"""For each of our weights, the tensors that make it up, one after another along the first axis."""


def layers_of(policy: Any, are_targets: bool = False) -> Layers:
    """The networks of a policy that is as SB3 built it, or those of them that have targets."""
    if hasattr(policy, "mlp_extractor"):
        mlps = policy.mlp_extractor
        both = {
            "actor": [*_linear_layers(mlps.policy_net), [policy.action_net]],
            "critic": [*_linear_layers(mlps.value_net), [policy.value_net]],
        }
        return {} if are_targets else both
    suffix = "_target" if are_targets else ""
    if hasattr(policy, "q_net"):
        return {"actor": _linear_layers(getattr(policy, "q_net" + suffix).q_net)}
    layers = {}
    actor: Any = getattr(policy, "actor" + suffix, None)
    if hasattr(actor, "latent_pi"):
        layers["actor"] = [*_linear_layers(actor.latent_pi), [actor.mu, actor.log_std]]
    elif actor is not None:
        layers["actor"] = _linear_layers(actor.mu)
    critics = getattr(policy, "critic" + suffix).q_networks
    return layers | dict(zip(TWIN_CRITICS, map(_linear_layers, critics), strict=True))


def _linear_layers(sequence: nn.Sequential) -> list[list[nn.Linear]]:
    return [[layer] for layer in sequence if isinstance(layer, nn.Linear)]


def hidden_widths(policy: Any) -> dict[str, tuple[int, ...]]:
    return {
        network: tuple(int(parts[0].out_features) for parts in layers[:-1])
        for network, layers in layers_of(policy).items()
    }


def net_arch_of(widths: dict[str, tuple[int, ...]]) -> Any:
    """Turn each network's hidden widths into a `net_arch`, which SB3 and paceline spell alike."""
    actor = list(widths["actor"])
    if "critic" in widths:
        return {"pi": actor, "vf": list(widths["critic"])}
    if "critic_1" in widths:
        return {"pi": actor, "qf": list(widths["critic_1"])}
    return actor


def network_settings(policy: Any) -> dict[str, Any]:
    activation = ACTIVATIONS[policy.activation_fn]
    return {"net_arch": net_arch_of(hidden_widths(policy)), "activation": activation}


def tensors_of(model: Any, are_targets: bool = False) -> Tensors:
    tensors = {
        f"{network}.{index}.{kind}": [getattr(part, kind) for part in parts]
        for network, layers in layers_of(model.policy, are_targets).items()
        for index, parts in enumerate(layers)
        for kind in ("weight", "bias")
    }
    for owner, name in ((model.policy, "log_std"), (model, "log_ent_coef")):
        if not are_targets and getattr(owner, name, None) is not None:
            tensors[name] = [getattr(owner, name)]
    return tensors
