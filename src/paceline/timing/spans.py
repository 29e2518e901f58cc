"""Time a named part of your own code."""

import functools
import inspect
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar, cast

from paceline.base.errors import InputError, short_repr
from paceline.timing.recording.recorder import record_span

_Function = TypeVar("_Function", bound=Callable[..., Any])
MAX_NAME_LENGTH = 200


class span:  # noqa: N801
    """Time a block, or every call of a function, into the time account of the current run.

        with span("physics"):
            ...

        @span("reward")
        def reward(state): ...

    Spans may nest, and lie inside the phases. Outside a run they record nothing.
    """

    __slots__ = ("_name", "_starts")

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise InputError(
                f'span needs a name, as in @span("physics"), but got {short_repr(name)}.'
            )
        self._name = name[:MAX_NAME_LENGTH]
        self._starts: list[float] = []  # A stack, so that a span can be entered inside itself.

    def __enter__(self) -> None:
        self._starts.append(perf_counter())

    def __exit__(self, *_: object) -> None:
        record_span(self._name, perf_counter() - self._starts.pop())

    def __call__(self, function: _Function) -> _Function:
        name = self._name

        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            with span(name):
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def timed_coroutine(*args: Any, **kwargs: Any) -> Any:
            with span(name):
                return await function(*args, **kwargs)

        return cast(_Function, timed_coroutine if inspect.iscoroutinefunction(function) else timed)
