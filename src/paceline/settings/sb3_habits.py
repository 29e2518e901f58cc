"""Recognise calls and names from Stable-Baselines3 (SB3), and say what replaces each here.

A few names from other libraries are listed too. In every function, `agent` is the name of the class
that the user called, such as `PPO`, and `settings` are the names of its settings. Nothing here
imports SB3.
"""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from paceline.base.errors import InputError, short_repr
from paceline.settings.values import parse
from paceline.settings.zoo.arguments import as_arguments, normalize_settings, policy_settings
from paceline.settings.zoo.literals import as_dict


class _Replacement(NamedTuple):
    name: str | None = None
    """Our name for it. It is listed where the nearest spelling would suggest something else."""
    advice: str | None = None
    """What to write instead. `{agent}` and `{value}` are filled in."""


_NO_SDE = "Leave it out: there is no gSDE here"
_USE_TENSORBOARD = "Use learn(out={value}, tensorboard=True)"
_REPLACEMENTS = {
    # The arguments of SB3's constructors.
    "policy": _Replacement(advice="Leave it out: the observations choose the network"),
    "policy_kwargs": _Replacement("net_arch"),  # Its advice depends on what it holds.
    "use_sde": _Replacement(advice=_NO_SDE),
    "sde_sample_freq": _Replacement(advice=_NO_SDE),
    "verbose": _Replacement(advice="Leave it out. learn(progress=False) is silent"),
    "tensorboard_log": _Replacement(advice=_USE_TENSORBOARD),
    "stats_window_size": _Replacement(advice="Leave it out: means are of the last 100 episodes"),
    # The keys of its `policy_kwargs` that have another name here.
    "activation_fn": _Replacement("activation"),
    "features_extractor_class": _Replacement("encoder"),
    "share_features_extractor": _Replacement("shared"),
    # The arguments of its `learn`, callbacks and wrappers.
    "total_timesteps": _Replacement("steps", "Use learn({value})"),
    "eval_freq": _Replacement("eval_every", "Use {agent}(env, eval_every={value} * n_envs)"),
    "n_eval_episodes": _Replacement(advice="Use {agent}(env, eval_episodes={value})"),
    "progress_bar": _Replacement(advice="Use learn(progress={value})"),
    "log_interval": _Replacement(advice="Leave it out: every iteration is logged"),
    "tb_log_name": _Replacement(advice=_USE_TENSORBOARD),
    "reset_num_timesteps": _Replacement(
        advice="Leave it out: learn always goes on from where it was"
    ),
    "save_freq": _Replacement("save_every"),
    "info_keywords": _Replacement("log_info"),
    "action_repeat_probability": _Replacement("sticky_actions"),
    # Names from RL Zoo, ML-Agents, ale-py and elsewhere.
    "algorithm": _Replacement("algo"),
    "env_wrapper": _Replacement("wrappers"),
    "wrapper_class": _Replacement("wrappers"),
    "noise_type": _Replacement("action_noise"),
    "noise_std": _Replacement("action_noise"),
    "n_timesteps": _Replacement("steps"),
    "timesteps": _Replacement("steps"),
    "max_steps": _Replacement("steps"),
    "eval_interval": _Replacement("eval_every"),
    "checkpoint_interval": _Replacement("save_every"),
    "lr": _Replacement("learning_rate"),
    "lstm": _Replacement("lstm_hidden_size"),
    "memory": _Replacement("lstm_hidden_size"),
    "recurrent": _Replacement("lstm_hidden_size"),
    "repeat_action_probability": _Replacement("sticky_actions"),
    "episodic_life": _Replacement("terminal_on_life_loss"),
}
_ONE_KIND_OF_BUFFER = "Leave it out: there is one kind of replay buffer, and no HER"
_OFF_POLICY_ADVICE = {
    "replay_buffer_class": f"{_ONE_KIND_OF_BUFFER}. For n-step returns, use n_steps",
    "replay_buffer_kwargs": f"{_ONE_KIND_OF_BUFFER}. Time limits are always bootstrapped",
    "optimize_memory_usage": "Leave it out. A lower buffer_size takes less memory",
    "use_sde_at_warmup": _NO_SDE,
    "n_critics": "Leave it out: SAC and TD3 always have two critics",
}
"""What to write instead of the arguments that only algorithms with a replay buffer have."""
_POLICY_NAME = re.compile("(Mlp|Cnn|MultiInput)(Lstm)?Policy")


def our_name_for(foreign_name: str) -> str | None:
    """The setting that another library's name stands for, if its spelling would mislead."""
    return _REPLACEMENTS.get(foreign_name, _Replacement()).name


def refuse_keywords(agent: str, given: Mapping[str, Any], settings: Container[str]) -> None:
    """Raise if `given` has a keyword argument that only SB3 takes."""
    _refuse_nested_arguments(agent, given, settings)
    if "action_noise" in settings:
        _refuse_noise(agent, given)
    for name, value in given.items():
        template = _REPLACEMENTS.get(name, _Replacement()).advice
        if "buffer_size" in settings:
            template = _OFF_POLICY_ADVICE.get(name, template)
        if template is not None:
            raise _habit_error(
                agent, f"{name}=", template.format(agent=agent, value=short_repr(value))
            )


def refuse_policy_argument(agent: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Raise for a constructor call that starts with a policy, as in `PPO("MlpPolicy", env)`."""
    policy = args[0] if args else None
    is_name = isinstance(policy, str) and bool(_POLICY_NAME.fullmatch(policy))
    if not is_name and not _is_from_sb3(policy, "BasePolicy"):
        return
    env = args[1] if len(args) > 1 else kwargs.get("env")
    env_text = short_repr(env) if isinstance(env, str) else "env"
    policy_text = repr(policy) if is_name else "Policy"
    call = f"{agent}({env_text})"
    if "Lstm" in policy_text:  # Only PPO has LSTMs.
        call = f"PPO({env_text}, lstm_hidden_size=256)"
    advice = f"Use {call}: the observations choose the network"
    raise _habit_error(agent, f"{agent}({policy_text}, {env_text})", advice)


def refuse_callbacks(agent: str, callback: Any) -> None:
    """Raise if `callback` is one of SB3's callbacks, or a list that holds one."""
    is_callback_list = _is_from_sb3(callback, "CallbackList")
    members = getattr(callback, "callbacks", ()) if is_callback_list else callback
    if isinstance(members, list | tuple):
        for member in members:
            refuse_callbacks(agent, member)
    if _is_from_sb3(callback, "BaseCallback"):
        call = f"callback={type(callback).__name__}(...)"
        raise _habit_error(agent, call, _advice_for_callback(agent, callback))


def _habit_error(agent: str, habit: str, advice: str) -> InputError:
    return InputError(
        f"{habit} is SB3's way. {advice}. To keep an SB3 script as it is, use the drop-in: "
        f"from paceline.sb3 import {agent}"
    )


def _is_from_sb3(value: Any, class_name: str) -> bool:
    """Whether `value` is an instance or a subclass of SB3's class of that name."""
    kind = value if isinstance(value, type) else type(value)
    return any(
        base.__name__ == class_name and base.__module__.partition(".")[0] == "stable_baselines3"
        for base in kind.__mro__
    )


def _refuse_noise(agent: str, given: Mapping[str, Any]) -> None:
    """Raise for the ways in which SB3 and RL Zoo ask for noise in exploration."""
    noise = given.get("action_noise")
    if _is_from_sb3(noise, "ActionNoise") and not isinstance(noise, type):
        habit = f"action_noise={type(noise).__name__}(...)"
        raise _habit_error(agent, habit, _advice_for_noise(getattr(noise, "base_noise", noise)))
    if "noise_type" in given or "noise_std" in given:
        is_correlated = "ornstein" in str(given.get("noise_type")).lower()
        kind = "ornstein-uhlenbeck" if is_correlated else "normal"
        text = f"{kind} {given.get('noise_std', 0.1)}"
        raise InputError(
            f"noise_type and noise_std are RL Zoo's way. Use action_noise={short_repr(text)}."
        )
    if given.get("use_sde"):
        advice = "For noise that is correlated in time, use action_noise='ornstein-uhlenbeck 0.5'"
        raise _habit_error(agent, "use_sde=", f"There is no gSDE here. {advice}")


def _advice_for_noise(noise: Any) -> str:
    is_correlated = _is_from_sb3(noise, "OrnsteinUhlenbeckActionNoise")
    if not is_correlated and not _is_from_sb3(noise, "NormalActionNoise"):
        return "Use action_noise='normal 0.1' or action_noise='ornstein-uhlenbeck 0.5'"
    import numpy as np  # SB3 has imported it.

    sigmas = np.ravel(noise._sigma)
    kind = "ornstein-uhlenbeck" if is_correlated else "normal"
    advice = f"Use action_noise='{kind} {sigmas.mean():.6g}'"
    if np.ptp(sigmas) or np.any(noise._mu):
        advice += "; it has a mean of 0, and one sigma for all dimensions"
    if is_correlated and (noise._theta, noise._dt) != (0.15, 0.01):
        advice += "; theta and dt are always SB3's defaults"
    return advice


def _advice_for_callback(agent: str, callback: Any) -> str:
    """SB3's intervals count calls of the vector's `step`, and ours count environment steps."""
    if _is_from_sb3(callback, "EvalCallback") and hasattr(callback, "eval_freq"):
        return (
            f"Use {agent}(env, eval_every={callback.eval_freq} * n_envs, "
            f"eval_episodes={callback.n_eval_episodes}, eval_env=...)"
        )
    if _is_from_sb3(callback, "CheckpointCallback") and hasattr(callback, "save_freq"):
        return f"Use {agent}(env, save_every={callback.save_freq} * n_envs) and learn(out=...)"
    return (
        "Use a function f(agent, metrics), which is called once an iteration and stops with False"
    )


def _refuse_nested_arguments(
    agent: str, given: Mapping[str, Any], settings: Container[str]
) -> None:
    """Raise for `policy_kwargs` and RL Zoo's `normalize`, with the settings that replace both."""
    translators = {
        "policy_kwargs": lambda value: policy_settings(as_dict(value or {}), settings),
        "normalize": normalize_settings,
    }
    names = [name for name in translators if name in given]
    if not names:
        return
    translated: dict[str, Any] = {}
    left_over: dict[str, Any] = {}
    for name in names:
        result = parse(name, translators[name], given[name])
        translated |= result.settings
        left_over |= result.left_over
    advice = f"Use {agent}(env, {as_arguments(translated)})" if translated else "Leave it out"
    if left_over:
        advice += f"; there is no setting for {as_arguments(left_over)}"
    raise _habit_error(agent, " with ".join(f"{name}=" for name in names), advice)
