"""Turn calls that were written for SB3 into directions, before Python refuses them its own way."""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from paceline.base.errors import InputError, brief
from paceline.settings.habits import habit, refuse_arguments
from paceline.settings.schema import FIELDS

_Method = TypeVar("_Method", bound=Callable[..., Any])
_POLICY = re.compile("(Mlp|Cnn|MultiInput)(Lstm)?Policy")


def _is_a(value: Any, class_name: str) -> bool:
    """Without importing SB3."""
    kinds = (value if isinstance(value, type) else type(value)).__mro__
    return any(f"{k.__module__.partition('.')[0]}.{k.__name__}" == class_name for k in kinds)


def checked_by(check: Callable[..., None]) -> Callable[[_Method], _Method]:
    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def checked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            check(*args, **kwargs)
            return method(self, *args, **kwargs)

        return cast(_Method, checked)

    return decorate


def check_constructor(first: Any = None, /, *rest: Any, **given: Any) -> None:
    is_named = isinstance(first, str) and bool(_POLICY.fullmatch(first))
    if is_named or _is_a(first, "stable_baselines3.BasePolicy"):
        env = rest[0] if rest else given.get("env")
        shown = brief(env) if isinstance(env, str) else "env"
        memory = ", lstm_hidden_size=256" * (is_named and "Lstm" in first)
        policy = repr(first) if is_named else "Policy"
        replacement = f"Use PPO({shown}{memory}): the observations choose the network"
        raise habit(f"PPO({policy}, {shown})", replacement)


def check_learn(*args: Any, **given: Any) -> None:
    refuse_arguments(given)
    for name in given.keys() & FIELDS:
        raise InputError(f"{name} is a setting. Pass it to PPO: PPO(env, {name}=...).")
    _check_callback([*args[1:], given.get("callback")])


def _check_callback(callback: Any) -> None:
    is_list = _is_a(callback, "stable_baselines3.CallbackList")
    inside = getattr(callback, "callbacks", ()) if is_list else callback
    for each in inside if isinstance(inside, list | tuple) else ():
        _check_callback(each)
    if _is_a(callback, "stable_baselines3.BaseCallback"):
        raise habit(f"callback={type(callback).__name__}(...)", _callback_replacement(callback))


def _callback_replacement(callback: Any) -> str:
    """SB3 counts steps of the whole vector, and we those of each environment."""
    if _is_a(callback, "stable_baselines3.EvalCallback") and hasattr(callback, "eval_freq"):
        every, episodes = f"{callback.eval_freq} * n_envs", callback.n_eval_episodes
        return f"Use PPO(env, eval_every={every}, eval_episodes={episodes}, eval_env=...)"
    if _is_a(callback, "stable_baselines3.CheckpointCallback") and hasattr(callback, "save_freq"):
        return f"Use PPO(env, save_every={callback.save_freq} * n_envs) and learn(out=...)"
    return (
        "Use a function f(agent, metrics), which is called once an iteration and stops with False"
    )
