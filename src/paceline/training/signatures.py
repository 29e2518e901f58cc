"""Give an algorithm's agent class a constructor and a `learn` that know its settings."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from paceline.base.errors import InputError
from paceline.settings import sb3_habits
from paceline.settings.schema import Schema


def specialize(agent_type: Any, schema: Schema) -> None:
    """Wrap `__init__` and `learn`, so that a call written for SB3 is told what to write instead.

    The checks need wrappers, because Python would refuse such a call before the method's first
    line. The constructor's signature also lists every setting, for `help` and for completion.
    """
    agent_type.__init__ = _checked_constructor(agent_type.__init__, schema)
    agent_type.learn = _checked_learn(agent_type.learn, schema)
    for method in (agent_type.__init__, agent_type.learn):
        method.__module__ = agent_type.__module__  # Pickle finds a function by these two.
        method.__qualname__ = f"{agent_type.__qualname__}.{method.__name__}"


def _checked_constructor(constructor: Callable[..., None], schema: Schema) -> Callable[..., None]:
    @functools.wraps(constructor)
    def checked(self: Any, /, *args: Any, **kwargs: Any) -> None:
        sb3_habits.refuse_policy_argument(schema.class_name, args, kwargs)
        constructor(self, *args, **kwargs)

    *named, _settings = inspect.signature(constructor).parameters.values()
    settings = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in schema.plain({}).items()
    ]
    checked.__signature__ = inspect.Signature([*named, *settings])  # type: ignore[attr-defined]
    return checked


def _checked_learn(learn: Callable[..., Any], schema: Schema) -> Callable[..., Any]:
    agent = schema.class_name

    @functools.wraps(learn)
    def checked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        sb3_habits.refuse_keywords(agent, kwargs, schema.fields)
        settings = [name for name in kwargs if name in schema.fields]
        if settings:
            raise InputError(
                f"{settings[0]} is a setting. Pass it to {agent}: {agent}(env, {settings[0]}=...)."
            )
        # SB3's `learn` takes the callback as its second argument.
        sb3_habits.refuse_callbacks(agent, [*args[1:], kwargs.get("callback")])
        return learn(self, *args, **kwargs)

    return checked
