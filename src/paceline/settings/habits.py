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
    "total_timesteps": "Use learn({})",
    "eval_freq": "Use PPO(env, eval_every={} * n_envs)",
    "n_eval_episodes": "Use PPO(env, eval_episodes={})",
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
    settings = {name: _setting(name, value) for name, value in given.items()}
    known = list(filter(None, settings.values()))
    others = [f"{name}={_text(given[name])}" for name in given if settings[name] is None]
    lacking = f"; there is no setting for {', '.join(others)}" * bool(others)
    return (f"Use PPO(env, {', '.join(known)})" if known else "Leave it out") + lacking


def _setting(name: str, value: Any) -> str | None:
    if name == "activation_fn":
        value = _text(value).lower()
    elif name == "share_features_extractor":
        value = "encoder" if value else "none"
    elif name == "net_arch" and isinstance(value, list) and value and isinstance(value[-1], dict):
        value = {key: [*value[:-1], *value[-1].get(key, ())] for key in ("pi", "vf")}  # SB3 1's.
    is_ours = name != "activation_fn" or value in ("tanh", "relu", "silu")
    return (
        f"{_IN_POLICY_KWARGS[name]}={_text(value)}"
        if name in _IN_POLICY_KWARGS and is_ours
        else None
    )


def _text(value: Any) -> str:
    return getattr(value, "__name__", None) or repr(value)[:200]
