"""Stable-Baselines3's ways of calling `PPO`, and what replaces each here."""

from collections.abc import Mapping
from typing import Any

from paceline.base.errors import InputError, brief

DROP_IN = "To keep an SB3 script as it is, use the drop-in: from paceline.sb3 import PPO"
_NO_SDE = "Leave it out: there is no gSDE here"
_REPLACED = {
    "policy": "Leave it out: the observations choose the network",
    "use_sde": _NO_SDE,
    "sde_sample_freq": _NO_SDE,
    "verbose": "Leave it out. learn(progress=False) is silent",
    "tensorboard_log": "Use learn(out={}, tensorboard=True)",
    "stats_window_size": "Leave it out: means are of the last 100 episodes",
    "total_timesteps": "Use steps={}",
    "progress_bar": "Use learn(progress={})",
    "log_interval": "Leave it out: every iteration is logged",
    "tb_log_name": "Use learn(out={}, tensorboard=True)",
    "reset_num_timesteps": "Leave it out: learn always goes on from where it was",
}
_IN_POLICY_KWARGS = {
    **{name: name for name in ("net_arch", "log_std_init", "ortho_init", "lstm_hidden_size")},
    "activation_fn": "activation",
    "features_extractor_class": "encoder",
    "share_features_extractor": "shared",
}


def habit(what: str, replacement: str) -> InputError:
    return InputError(f"{what} is SB3's way. {replacement}. {DROP_IN}")


def refuse_arguments(given: Mapping[str, Any]) -> None:
    if "policy_kwargs" in given:
        raise habit("policy_kwargs=", _flattened(given["policy_kwargs"]))
    for name in given.keys() & _REPLACED:
        raise habit(f"{name}=", _REPLACED[name].format(brief(given[name])))


def _flattened(policy_kwargs: Any) -> str:
    given = policy_kwargs if isinstance(policy_kwargs, Mapping) else {}
    known = [_setting(name, value) for name, value in given.items() if name in _IN_POLICY_KWARGS]
    others = [str(name) for name in given if name not in _IN_POLICY_KWARGS]
    lacking = f"; there is no setting for {', '.join(others)}" * bool(others)
    return (f"Use PPO(env, {', '.join(known)})" if known else "Leave it out") + lacking


def _setting(name: str, value: Any) -> str:
    text = getattr(value, "__name__", None) or repr(value)[:200]
    if name == "activation_fn":
        text = repr(text.lower())
    elif name == "share_features_extractor":
        text = repr("encoder" if value else "none")
    return f"{_IN_POLICY_KWARGS[name]}={text}"
