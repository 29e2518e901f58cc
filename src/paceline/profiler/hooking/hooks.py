"""Hooks: each takes a method, and returns a replacement that times its calls.

Only the outermost call of each kind is timed and counted, so a step through five wrappers is one
step. Every replacement calls its first parameter `self`, which the sampler reads from its frame.
"""

import functools
import sys
import threading
from collections.abc import Callable
from inspect import CO_VARARGS, CO_VARKEYWORDS
from time import perf_counter
from types import CodeType, FunctionType
from typing import Any

from paceline.profiler.hooking.readings import (
    EVALUATION,
    EVALUATION_STEP,
    GAP,
    OFF,
    SINGLE_STEP,
    UPDATE,
    VECTOR_STEP,
    not_recording,
)
from paceline.timing.data.evidence import Phase, Training
from paceline.timing.recording.recorder import announce_training

Function = Callable[..., Any]
Hook = Callable[[Function], Function]
_StepCounter = Callable[[Any, Any], int]
"""Takes an environment and the action, and returns how many steps that call of `step` makes."""

current_thread = not_recording()
"""Where the hooks record. The running `ProcessMonitor` replaces it."""
thread_end_listeners: list[Callable[[], None]] = []
"""Functions to call in each thread as it ends."""

_THREAD_START = threading.Thread.start.__code__
_BETWEEN_STEPS = frozenset({GAP, UPDATE})
_STATES_THAT_IGNORE_STEPS = frozenset(
    {SINGLE_STEP, EVALUATION_STEP, "env_reset", "render", "wait", OFF}
)
_TIMED_IN_STATES: dict[Phase, frozenset[str]] = {
    "env_reset": frozenset({GAP, UPDATE, VECTOR_STEP, SINGLE_STEP}),
    "render": frozenset({GAP, UPDATE, VECTOR_STEP, SINGLE_STEP, "env_reset"}),
    "wait": frozenset({GAP, VECTOR_STEP}),  # A single environment's waiting is part of its step.
}


def single_step(function: Function) -> Function:
    return _hook_step(function, SINGLE_STEP, None)


def vector_step(function: Function) -> Function:
    return _hook_step(function, VECTOR_STEP, lambda env, _: int(getattr(env, "num_envs", 1)))


def torchrl_step(function: Function) -> Function:
    return _hook_step(function, VECTOR_STEP, lambda env, _: int(env.batch_size.numel()))


def turn_based_step(function: Function) -> Function:
    """PettingZoo steps a finished agent with None, which is no decision."""
    return _hook_step(function, SINGLE_STEP, lambda _, action: int(action is not None))


def parallel_step(function: Function) -> Function:
    """Each agent that acts in a step of PettingZoo makes one decision."""
    return _hook_step(function, SINGLE_STEP, _count_decisions)


def _count_decisions(env: Any, actions: Any) -> int:
    """Some loops also pass actions for agents that have left, which the environment ignores."""
    groups = (actions, getattr(env, "agents", None))
    return min((len(each) for each in groups if isinstance(each, dict | list | tuple)), default=1)


def _hook_step(function: Function, state: str, count_steps: _StepCounter | None) -> Function:
    """Passing `*args` on would double a hook's cost, so `step(self, action)` has a fast path."""
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    has_optional_arguments = function.__defaults__ or code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)
    if parameters == ("self", "action") and not has_optional_arguments:
        return functools.wraps(function)(_timed_step(function, state, count_steps))

    @functools.wraps(function)
    def unpack_and_step(self: Any, packed: tuple[tuple[Any, ...], dict[str, Any]]) -> Any:
        return function(self, *packed[0], **packed[1])

    def unpack_and_count(self: Any, packed: tuple[tuple[Any, ...], dict[str, Any]]) -> int:
        assert count_steps is not None
        return count_steps(self, next(iter([*packed[0], *packed[1].values()]), None))

    timed = _timed_step(unpack_and_step, state, count_steps and unpack_and_count)

    @functools.wraps(function)
    def step_with_any_arguments(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return timed(self, (args, kwargs))

    return step_with_any_arguments


def _timed_step(function: Function, state: str, count_steps: _StepCounter | None) -> Function:
    def step(self: Any, action: Any) -> Any:
        readings = current_thread.readings
        outer_state = readings.state
        if outer_state in _STATES_THAT_IGNORE_STEPS:
            result = function(self, action)
            perf_counter()  # A call lets Python take a sample that is due, while it can be placed.
            return result
        if outer_state is VECTOR_STEP:  # The vector environment around this one is being timed.
            readings.state = state
            try:
                result = function(self, action)
                perf_counter()
                return result
            finally:
                readings.state = outer_state
        steps = 1 if count_steps is None else count_steps(self, action)
        if outer_state is EVALUATION:
            readings.state = EVALUATION_STEP
            readings.evaluation_steps += steps
            try:
                return function(self, action)
            finally:
                readings.state = outer_state
        now = perf_counter()
        if readings.can_end_gap_quickly:
            readings.gaps.append(now - readings.interval_start)
        else:
            readings.end_gap(now)
        readings.interval_start = now
        readings.state = state
        readings.step_calls += 1
        try:
            if readings.step_calls < readings.tracer.next_call:
                result = function(self, action)
            else:
                result = readings.tracer.trace(function, self, action)
            if steps != 1:
                readings.extra_steps += steps - 1
            return result
        except BaseException:
            readings.extra_steps -= 1
            raise
        finally:
            now = perf_counter()
            readings.step_times.append(now - readings.interval_start)
            readings.interval_start = now
            readings.state = outer_state

    return step


def reset(function: Function) -> Function:
    return _hook_phase(function, "env_reset")


def render(function: Function) -> Function:
    return _hook_phase(function, "render")


def wait(function: Function) -> Function:
    return _hook_phase(function, "wait")


def _hook_phase(function: Function, phase: Phase) -> Function:
    """Time each call as `phase`, and leave that time out of the step or the gap around it."""
    timed_in_states = _TIMED_IN_STATES[phase]

    @functools.wraps(function)
    def timed(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        readings = current_thread.readings
        outer_state = readings.state
        if outer_state not in timed_in_states or (phase == "wait" and _is_no_wait(args, kwargs)):
            return function(self, *args, **kwargs)
        if phase == "env_reset":
            readings.gaps_with_reset.append(readings.step_calls)
        elif phase == "render" and _is_in_human_mode(self):
            readings.is_rendering_for_human = True
        interval_start = readings.interval_start
        call_start = perf_counter()
        readings.state = phase
        try:
            return function(self, *args, **kwargs)
        finally:
            seconds = perf_counter() - call_start
            nested_s = readings.interval_start - interval_start  # Timed by hooks inside this call.
            readings.durations.append((phase, seconds - nested_s))
            readings.interval_start = interval_start + seconds
            readings.state = outer_state

    return timed


def observation(function: Function) -> Function:
    """A turn-based environment makes an observation on request. That counts towards its steps."""

    @functools.wraps(function)
    def timed_observation(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        readings = current_thread.readings
        if readings.state is not GAP or not readings.step_calls:
            return function(self, *args, **kwargs)
        call_start = perf_counter()
        interval_start = readings.interval_start
        readings.state = SINGLE_STEP
        try:
            return function(self, *args, **kwargs)
        finally:
            seconds = perf_counter() - call_start
            readings.observing_s += seconds - (readings.interval_start - interval_start)
            readings.interval_start = interval_start + seconds
            readings.state = GAP

    return timed_observation


def _is_no_wait(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a call is a poll that does not block, or `Thread.start` waiting for the GIL."""
    block_or_timeout = args[0] if args else kwargs.get("block", kwargs.get("timeout"))
    if isinstance(block_or_timeout, int | float) and block_or_timeout <= 0:
        return True
    # `Thread.start` calls `Event.wait`, which calls the hook on `Condition.wait`.
    hooks_caller = sys._getframe(1).f_back
    if hooks_caller is None or hooks_caller.f_back is None:
        return False
    return hooks_caller.f_back.f_code is _THREAD_START


def _is_in_human_mode(env: Any) -> bool:
    """Read `render_mode` without running a property or a wrapper's `__getattr__`."""
    return bool(getattr(env, "__dict__", {}).get("render_mode") == "human")


def update(function: Function) -> Function:
    """Hook a library's method that is known to perform one whole update."""
    # SB3 and sb3-contrib have each algorithm in a module of its name, such as `ppo.ppo`.
    names = str(function.__module__).split(".")
    algorithm = names[-1] if names[0] in ("stable_baselines3", "sb3_contrib") else None

    @functools.wraps(function)
    def timed_update(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        readings = current_thread.readings
        if readings.state is not GAP:
            return function(self, *args, **kwargs)
        if algorithm is not None:
            announce_training(Training(algorithm))
        readings.count_gap_as_update(perf_counter())
        readings.state = UPDATE
        try:
            return function(self, *args, **kwargs)
        finally:
            readings.count_gap_as_update(perf_counter())
            readings.end_update()
            readings.state = GAP

    return timed_update


def evaluation(function: Function, has_own_span: bool = False) -> Function:
    """Hook a function that plays evaluation episodes, to keep them apart from the training.

    Before any other step, it is not known whether the program trains at all. So such an evaluation
    is timed step by step, and set apart if training follows.
    """

    @functools.wraps(function)
    def timed_evaluation(*args: Any, **kwargs: Any) -> Any:
        readings = current_thread.readings
        if readings.state is not GAP:
            return function(*args, **kwargs)
        is_early = readings.step_calls + readings.extra_steps == readings.early_evaluation_steps
        call_start = perf_counter()
        if not is_early:
            readings.state = EVALUATION
        try:
            return function(*args, **kwargs)
        finally:
            seconds = perf_counter() - call_start
            if not has_own_span:
                readings.spans.span("evaluation").add(seconds)
            if is_early:
                readings.early_evaluation_steps = readings.step_calls + readings.extra_steps
                readings.listener.on_early_evaluation_end()
            else:
                readings.durations.append(("other", seconds))
                readings.interval_start += seconds
                readings.state = GAP

    return timed_evaluation


def thread_end(function: Function) -> Function:
    """Hook the method that a thread calls last."""

    @functools.wraps(function)
    def notify_and_end(self: Any) -> Any:
        for listener in thread_end_listeners:
            listener()
        return function(self)

    return notify_and_end


def after_optimizer_step(*_: Any) -> None:
    """Count the current gap as an update, up to the PyTorch optimiser step that just ended."""
    readings = current_thread.readings
    if readings.state in _BETWEEN_STEPS:
        seconds = readings.count_gap_as_update(perf_counter())
        if seconds:
            readings.optimizer_times.append(seconds)


def after_span(name: str, seconds: float) -> None:
    """Record a span that just ended. A span called "update" also counts as an update."""
    readings = current_thread.readings
    readings.spans.span(name).add(seconds)
    if name != "update" or readings.state is not GAP:
        return
    now = perf_counter()
    span_start = now - seconds
    if span_start < readings.interval_start:  # Hooks have already timed a part of the span.
        readings.count_gap_as_update(now)
        return
    # Only the span is an update. The time before it stays in the gap.
    readings.end_setup(span_start)
    before_span_s = span_start - readings.interval_start
    readings.interval_start = span_start
    readings.count_gap_as_update(now)
    readings.interval_start -= before_span_s


def _code_of_every_hook() -> dict[int, CodeType]:
    """All replacements of one kind share a code object, so one example of each kind finds them."""
    kinds: list[Hook] = [single_step, reset, observation, update, evaluation, thread_end]
    examples = [hook(lambda self: None) for hook in kinds]
    examples.append(single_step(lambda self, action: None))
    return {id(example.__code__): example.__code__ for example in examples}


HOOK_CODES = _code_of_every_hook()
"""The code objects of the replacements, by id."""


def is_hook(value: object) -> bool:
    return isinstance(value, FunctionType) and id(value.__code__) in HOOK_CODES
