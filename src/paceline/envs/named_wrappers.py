"""Apply the wrappers that the setting `wrappers` names."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from paceline.base.errors import InputError, short_repr
from paceline.envs.adapters.detection import is_pettingzoo
from paceline.envs.names import explain_arguments
from paceline.settings import references
from paceline.settings.fields import holds_not_repeatable
from paceline.settings.wrappers import Wrapper


def maker_of(wrapper: Wrapper) -> Callable[..., Any]:
    """Return the wrapper's class or function. One that is named is imported here."""
    if holds_not_repeatable(wrapper):
        raise InputError(
            f"A wrapper could not be stored: {short_repr(tuple(wrapper))}. Pass wrappers again, or "
            "put it in a file and name it as file.py:name."
        )
    return references.find(wrapper.maker) if isinstance(wrapper.maker, str) else wrapper.maker


def wrappers_around(env: Any) -> list[Any]:
    found = []
    while isinstance(env, gym.Wrapper):
        found.append(env)
        env = env.env
    return found


def is_among(maker: Any, kwargs: dict[str, Any], applied: list[Any]) -> bool:
    """Whether the environment came with this wrapper, as one that is given to `load` may.

    Classes are compared by name, since a file that is loaded twice makes two of each. Arguments are
    compared as far as the wrapper has kept them.
    """
    for each in applied:
        kept = vars(each) | getattr(each, "_saved_kwargs", {})
        has_same_arguments = all(
            repr(kept.get(name, value)) == repr(value) for name, value in kwargs.items()
        )
        if type(each).__name__ == getattr(maker, "__name__", None) and has_same_arguments:
            return True
    return False


def wrap(env: Any, maker: Any, kwargs: dict[str, Any]) -> Any:
    """Wrap an environment of Gymnasium or PettingZoo. The result is of the same library."""
    name = getattr(maker, "__name__", type(maker).__name__)
    if isinstance(maker, type) and issubclass(maker, gym.vector.VectorEnv):
        raise InputError(f"{name} wraps a vector, but wrappers are for single environments.")
    if is_pettingzoo(env) and isinstance(maker, type) and issubclass(maker, gym.Wrapper):
        raise InputError(
            f"{name} wraps Gymnasium's environments. For PettingZoo's, use a wrapper from "
            "pettingzoo.utils or SuperSuit."
        )
    if problem := explain_arguments(maker, kwargs, env):
        raise InputError(
            f"The wrapper {name} cannot be made with {short_repr(kwargs)}: {problem} Give its "
            f"arguments as 'MODULE:{name}: {{argument: value}}'."
        )
    try:
        wrapped = maker(env, **kwargs)
    except (AssertionError, TypeError, ValueError, gym.error.Error) as error:
        if not str(getattr(maker, "__module__", "")).startswith("gymnasium."):
            raise  # The user's own code keeps its traceback.
        raise InputError(
            f"The wrapper {name} refuses this environment or these arguments: {short_repr(error)}"
        ) from None
    library = "PettingZoo" if is_pettingzoo(env) else "Gymnasium"
    if not (is_pettingzoo(wrapped) if library == "PettingZoo" else isinstance(wrapped, gym.Env)):
        raise InputError(
            f"The wrapper {name} returned {short_repr(wrapped)}, and not a {library} environment."
        )
    return wrapped
