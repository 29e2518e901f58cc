"""Translate SB3's `policy_kwargs`, and the arguments of `VecNormalize`, into settings."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from paceline.settings.structures import ACTIVATIONS
from paceline.settings.values import BOOLEANS
from paceline.settings.zoo.literals import as_dict

_POLICY_KWARGS = {
    "net_arch": "net_arch",
    "log_std_init": "log_std_init",
    "ortho_init": "ortho_init",
    "lstm_hidden_size": "lstm_hidden_size",
    "activation_fn": "activation",
    "features_extractor_class": "encoder",
    "features_extractor_kwargs": "features_dim",
    "share_features_extractor": "shared",
}
_NORMALIZE_KWARGS = {
    "norm_obs": "normalize_obs",
    "norm_reward": "normalize_reward",
    "clip_obs": "clip_obs",
    "clip_reward": "reward_limit",
}


class Translated(NamedTuple):
    settings: dict[str, Any]
    """The values are not parsed yet."""
    left_over: dict[str, Any]
    """The arguments for which there is no setting."""


def policy_settings(policy_kwargs: Mapping[str, Any], settings: Container[str]) -> Translated:
    """`settings` are the names of the algorithm's settings."""
    result = Translated({}, {})
    for key, value in policy_kwargs.items():
        if key == "n_critics" and value == 2:  # That is SB3's default, and always so here.
            continue
        name = _POLICY_KWARGS.get(key)
        ours = _our_value(key, value) if name in settings else None
        if name is None or ours is None:
            result.left_over[key] = value
        else:
            result.settings[name] = ours
    return result


def _our_value(key: str, value: Any) -> Any:
    """Return the value of our setting for one item of `policy_kwargs`, or None if it has none."""
    if key == "activation_fn":
        name = str(getattr(value, "__name__", value)).rpartition(".")[2].lower()
        return name if name in ACTIVATIONS else None
    if key == "share_features_extractor":
        return "encoder" if value else "none"
    if key == "features_extractor_kwargs":
        has_only_size = isinstance(value, dict) and set(value) == {"features_dim"}
        return value["features_dim"] if has_only_size else None
    if key == "net_arch" and isinstance(value, list) and value and isinstance(value[-1], dict):
        # SB3 1.x listed the shared layers, and then a dict of the separate ones.
        *shared, separate = value
        own_layers = [separate.get(network, []) for network in ("pi", "vf")]
        if all(isinstance(layers, list | tuple) for layers in own_layers):
            return {"pi": [*shared, *own_layers[0]], "vf": [*shared, *own_layers[1]]}
    return value


def normalize_settings(normalize: Any) -> Translated:
    """Translate RL Zoo's `normalize`: true, false, or the arguments of `VecNormalize`."""
    is_on = BOOLEANS.get(str(normalize).lower())
    if is_on is not None:
        return Translated({"normalize_obs": is_on, "normalize_reward": is_on}, {})
    result = Translated({"normalize_obs": True, "normalize_reward": True}, {})
    for key, value in as_dict(normalize).items():
        if key in _NORMALIZE_KWARGS:
            result.settings[_NORMALIZE_KWARGS[key]] = value
        else:
            result.left_over[key] = value
    return result


def as_arguments(values: Mapping[str, Any]) -> str:
    """Write `name=value, ...` as Python, with a class by its name."""
    return ", ".join(
        f"{name}={getattr(value, '__name__', None) or repr(value)[:400]}"
        for name, value in values.items()
    )
