"""The timed stand-ins for methods. Only the outermost call of each kind is timed and counted."""

import functools
import sys
import threading
from collections.abc import Callable
from inspect import CO_VARARGS, CO_VARKEYWORDS
from time import perf_counter
from types import CodeType, FunctionType
from typing import Any

from paceline.profiler.track import BETWEEN_STEPS, GAP, STEP, UPDATE, VECTOR, nowhere
from paceline.timing.evidence import Phase

Function = Callable[..., Any]
Hook = Callable[[Function], Function]

here = nowhere()
"""Replaced by the tracker that is running."""
thread_end_listeners: list[Callable[[], None]] = []
"""These are called in each thread as it ends."""
_THREAD_START = threading.Thread.start.__code__
_NO_NEW_STEP = frozenset({STEP, "env_reset", "render", "wait", "off"})
_TIMED_WITHIN: dict[Phase, frozenset[str]] = {
    "env_reset": frozenset({GAP, UPDATE, VECTOR, STEP}),
    "render": frozenset({GAP, UPDATE, VECTOR, STEP, "env_reset"}),
    "wait": frozenset({GAP, VECTOR}),  # An environment's own waiting is part of its step.
}


def _stepping(function: Function, inside: str, width: Callable[[Any], int] | None) -> Function:
    """Passing `*args` on would double the cost, so the usual signature has a hook to itself."""
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    has_more = function.__defaults__ or code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)
    if parameters == ("self", "action") and not has_more:
        return functools.wraps(function)(_timed_step(function, inside, width))
    timed = _timed_step(lambda self, given: function(self, *given[0], **given[1]), inside, width)

    @functools.wraps(function)
    def any_step(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return timed(self, (args, kwargs))

    return any_step


def _timed_step(function: Function, inside: str, width: Callable[[Any], int] | None) -> Function:
    def step(self: Any, action: Any) -> Any:
        track = here.track
        if (outside := track.state) in _NO_NEW_STEP:
            return function(self, action)
        if outside is VECTOR:
            track.state = inside
            try:
                return function(self, action)
            finally:
                track.state = outside
        now = perf_counter()
        if track.is_plain:
            track.gaps.append(now - track.since)
        else:
            track.end_gap(now)
        track.since, track.state = now, inside
        track.calls += 1
        try:
            result = function(self, action)
            if width is not None:
                track.extra_steps += width(self) - 1
            return result
        except BaseException:
            track.extra_steps -= 1
            raise
        finally:
            now = perf_counter()
            track.step_times.append(now - track.since)
            track.since, track.state = now, outside

    return step


def single_step(function: Function) -> Function:
    return _stepping(function, STEP, None)


def vector_step(function: Function) -> Function:
    return _stepping(function, VECTOR, lambda env: int(getattr(env, "num_envs", 1)))


def torchrl_step(function: Function) -> Function:
    return _stepping(function, VECTOR, lambda env: int(env.batch_size.numel()))


def _timing(phase: Phase, function: Function) -> Function:
    within = _TIMED_WITHIN[phase]

    @functools.wraps(function)
    def timed(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        track = here.track
        if (outside := track.state) not in within or (
            phase == "wait" and _is_no_wait(args, kwargs)
        ):
            return function(self, *args, **kwargs)
        if phase == "env_reset":
            track.reset_gaps.append(track.calls)
        elif phase == "render" and vars_of(self).get("render_mode") == "human":
            track.is_rendering_for_human = True
        track.state, since, start = phase, track.since, perf_counter()
        try:
            return function(self, *args, **kwargs)
        finally:
            seconds = perf_counter() - start
            track.durations.append((phase, seconds - (track.since - since)))
            track.since, track.state = since + seconds, outside

    return timed


def _is_no_wait(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """A look that does not block, or the start of a thread, which only waits for the GIL."""
    limit = args[0] if args else kwargs.get("block", kwargs.get("timeout"))
    if isinstance(limit, int | float) and limit <= 0:
        return True
    caller = sys._getframe(1).f_back
    return bool(caller and caller.f_back and caller.f_back.f_code is _THREAD_START)


reset, render, wait = (functools.partial(_timing, phase) for phase in _TIMED_WITHIN)


def update(function: Function) -> Function:
    """For a library's method that is known to be a whole update."""

    @functools.wraps(function)
    def updating(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        track = here.track
        if track.state is not GAP:
            return function(self, *args, **kwargs)
        track.has_updated(perf_counter())
        track.state = UPDATE
        try:
            return function(self, *args, **kwargs)
        finally:
            track.has_updated(perf_counter())
            track.end_update()
            track.state = GAP

    return updating


def thread_end(function: Function) -> Function:
    @functools.wraps(function)
    def ending(self: Any) -> Any:
        for listener in thread_end_listeners:
            listener()
        return function(self)

    return ending


def after_optimizer_step(*_: Any) -> None:
    track = here.track
    if track.state in BETWEEN_STEPS and (seconds := track.has_updated(perf_counter())):
        track.optimizer_times.append(seconds)


def after_span(name: str, seconds: float) -> None:
    track = here.track
    track.spans.span(name).add(seconds)
    if name == "update" and track.state is GAP:
        now = perf_counter()
        if now - seconds >= track.since:  # Then the time before the span is no part of it.
            track.end_setup(now - seconds)
            track.since, before_s = now - seconds, now - seconds - track.since
            track.has_updated(now)
            track.since -= before_s
        else:
            track.has_updated(now)


def vars_of(env: Any) -> dict[str, Any]:
    """Its own attributes, without running a property or a wrapper's `__getattr__`."""
    return getattr(env, "__dict__", {})


_EXAMPLES = [hook(vars_of) for hook in (single_step, reset, update, thread_end)]
_EXAMPLES.append(single_step(lambda self, action: None))
CODES: dict[int, CodeType] = {id(each.__code__): each.__code__ for each in _EXAMPLES}
"""What every hook runs, by id."""


def is_hook(value: object) -> bool:
    return isinstance(value, FunctionType) and id(value.__code__) in CODES
