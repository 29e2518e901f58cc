"""Read a live stack: which lines a thread is in, and what kind of work it is doing there."""

import functools
import linecache
import re
from types import CodeType, FrameType
from typing import Any, NamedTuple

from paceline.profiler.hooking import hooks
from paceline.profiler.sampling.code_kinds import CAUSES, kind_of, kind_of_code
from paceline.timing.data.evidence import Cause, SourceLocation

SIGNAL_SAMPLER_NAME = "_sample_main_thread"
"""The name of the `Sampler` method that a signal runs on top of the program's own frames."""

_MAX_USER_CALLERS = 5
_MAX_SOURCE_LENGTH = 200
_WRAPPER_CLASS_ENDINGS = ("Wrapper", "TransformedEnv", "BatchedEnvBase")

_SAYS_NOTHING = re.compile(r"<|_call_impl$")
"""The names of a decorator's inner function, and of what PyTorch runs before `forward`."""
_LINE_THAT_WRITES = re.compile(
    r"\b(print|fsync|savez?(_compressed)?|savetxt|dump|to_csv|writerows?)\("
    r"|\.(flush|write_text|write_bytes|writelines)\(|\b(stdout|stderr|f|fp|\w*(file|log)\w*)\.write\("
    r"""|\bopen\(.*["'][wa]b?\+?["']"""
)


class Stack(NamedTuple):
    places: tuple[SourceLocation, ...]
    """The running line, and then the user's lines that led to it."""
    cause: Cause
    wrapper: str
    """The class of the environment wrapper whose own code was running, or an empty string."""
    update_code_id: int
    """The id of the innermost code object that is named like an update, or 0 if there is none."""
    call: str = ""
    """The library's function that the innermost of the user's lines called, if it was running."""
    is_in_hook: bool = False
    """Whether a hook was running. Such a sample is mostly owed to the step that just returned."""


class Sample(NamedTuple):
    """A thread's stack at one moment, and the seconds since its previous sample."""

    time: float
    state: str
    gap_number: int
    stack: Stack
    on_cpu_s: float
    off_cpu_s: float


def read_sampled_stack(frame: FrameType | None) -> Stack:
    """Summarise the stack of a thread that was interrupted in `frame`.

    Python lets a signal or another thread in only at certain instructions, such as a function's
    first. A sample that was taken there fell due in the caller.
    """
    while frame and kind_of(frame).is_measuring and id(frame.f_code) not in hooks.HOOK_CODES:
        frame = frame.f_back
    if frame is not None and frame.f_back and frame.f_lasti <= kind_of(frame).entry_offset:
        frame = frame.f_back
    return read_stack(frame)


def read_stack(frame: FrameType | None) -> Stack:
    """Summarise the stack from `frame` outwards."""
    places: list[SourceLocation] = []
    causes: set[Cause] = set()
    wrapper: str | None = None  # It stays None until the innermost hook is reached.
    update_code_id = 0
    call = ""
    has_users_line = is_in_hook = False
    may_be_writing = True  # A line can be writing if it is the innermost, or calls a formatter.
    while frame is not None:
        kind = kind_of(frame)
        code, cause = kind.code, kind.cause
        if not kind.is_measuring:
            if not places or (kind.is_users and len(places) <= _MAX_USER_CALLERS):
                line = frame.f_lineno or _line_before(code, frame.f_lasti)
                place = _location(code.co_qualname, code.co_filename, line, kind.is_users)
                if may_be_writing and _writes(place.source):
                    cause = "logging"
                places.append(place)
            may_be_writing = kind.is_formatting
            has_users_line = has_users_line or kind.is_users
            if not has_users_line and not (call and _SAYS_NOTHING.search(kind.library_name)):
                call = kind.library_name
            if wrapper is None:  # The code that calls an environment says nothing about its work.
                # The user's own code is not a library's work, even when a library calls it.
                if cause == "logging" or not places[0].is_users:
                    causes.add(cause)
                if kind.is_named_like_update and not update_code_id:
                    update_code_id = id(code)
        elif code.co_name == SIGNAL_SAMPLER_NAME:  # The frames so far were the sampler's own calls.
            return read_stack(frame.f_back)
        elif wrapper is None and id(code) in hooks.HOOK_CODES:
            is_in_hook = not places
            if is_in_hook and (returned := _line_of_return(frame)):
                places.append(returned)
                has_users_line = True
            wrapper = _wrapper_name(frame.f_locals.get("self"))
        frame = frame.f_back
    cause = next((each for each in CAUSES if each in causes), "")
    call = call if has_users_line else ""
    return Stack(tuple(places), cause, wrapper or "", update_code_id, call, is_in_hook)


def _line_before(code: CodeType, offset: int) -> int:
    """The line that precedes an instruction which has none, such as the jump that ends a loop."""
    lines = [line for start, _, line in code.co_lines() if start <= offset and line]
    return lines[-1] if lines else code.co_firstlineno


def _line_of_return(hook: FrameType) -> SourceLocation | None:
    """Place a sample that fell due as the user's `step` or `reset` returned to a hook.

    It goes to the method's final `return`, or to its `def` if it ends in another way.
    """
    variables = hook.f_locals
    if "function" not in variables or {"result", "call_start"}.isdisjoint(variables):
        return None
    function = getattr(variables["function"], "__wrapped__", variables["function"])
    code = getattr(function, "__code__", None)
    if code is None or not kind_of_code(code, function.__globals__).is_users:
        return None
    last_line = max(number or 0 for _, _, number in code.co_lines())
    last = _location(code.co_qualname, code.co_filename, last_line, True)
    if last.source.startswith("return"):
        return last
    return _location(code.co_qualname, code.co_filename, code.co_firstlineno, True)


@functools.lru_cache(maxsize=8192)
def _location(function: str, file: str, line: int, is_users: bool) -> SourceLocation:
    source = linecache.getline(file, line).strip()[:_MAX_SOURCE_LENGTH] if is_users else ""
    return SourceLocation(function, file, line, is_users, source)


@functools.lru_cache(maxsize=4096)
def _writes(source: str) -> bool:
    """Judge by the source text, since `print` and the methods of a file have no frames."""
    return bool(_LINE_THAT_WRITES.search(source.partition("#")[0]))


def _wrapper_name(env: Any) -> str:
    """Return the class name of `env` if it is a wrapper, and otherwise an empty string."""
    class_names = (cls.__name__ for cls in type(env).__mro__)
    is_wrapper = any(name.endswith(_WRAPPER_CLASS_ENDINGS) for name in class_names)
    return type(env).__name__ if is_wrapper else ""
