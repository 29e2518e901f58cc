"""Read from a live frame where a thread is, and what it is doing there."""

import functools
import linecache
import os
import re
import sysconfig
from types import CodeType, FrameType
from typing import Any, NamedTuple

from paceline.profiler import hooks
from paceline.timing.evidence import Cause, Place

_USERS_CALLERS, _MAX_CODES = 5, 20_000
_PACKAGE = os.path.dirname(os.path.dirname(__file__))  # noqa: PTH120
_MEASURING = (os.path.dirname(__file__), os.path.join(_PACKAGE, "timing"))  # noqa: PTH118, PTH120
_NOT_THE_USERS = (sysconfig.get_path("stdlib"), _PACKAGE, "<frozen")

# The first that matches `module:function` is a frame's cause, and the first cause a stack's.
_CAUSES: dict[Cause, re.Pattern[str]] = {
    "logging": re.compile(
        r"(logging|csv|tqdm|rich|tensorboardX?|wandb|mlflow|torch\.utils\.tensorboard)[.:]"
        r"|torch\.serialization:save|numpy\.[\w.]*npyio\w*:save|json:dump$"
        r"|stable_baselines3\.common\.(logger|save_util):"
    ),
    "checks": re.compile(
        r"torch\.distributions\.(constraints:|distribution:Distribution\.(__init__|_validate))"
    ),
    "network": re.compile(r"torch\.(nn|autograd|optim)[.:]"),
    "library": re.compile(
        r"(torch|torchrl|tensordict|stable_baselines3|sb3_contrib|sbx|tianshou|jax|flax|optax)[.:]"
    ),
}
_WRITES = re.compile(
    r"\b(print|fsync|savez?(_compressed)?|savetxt|dump|to_csv|writerows?)\("
    r"|\.(flush|write_text|write_bytes|writelines)\(|\b(stdout|stderr|f|fp|\w*(file|log)\w*)\.write\("
    r"""|\bopen\(.*["'][wa]b?\+?["']"""
)
_FORMATS = re.compile(
    r"numpy\.[\w.]*arrayprint:|torch\._tensor:Tensor\.__(repr|format)__"
    r"|(json|pathlib|pickle|gzip|codecs|encodings)[.:]"
)
_UPDATE_NAME = re.compile(
    r"_?(\w+_)?(update|train|learn|optimi[sz]e|backward|backprop|fit|sgd|finish_episode)(_\w+)?"
)


class Stack(NamedTuple):
    places: tuple[Place, ...]
    cause: Cause
    wrapper: str
    update_code: int
    """The id of the innermost code with the name of an update, or 0."""


class _Code(NamedTuple):
    code: CodeType  # Held, so that its id stays its own.
    is_users: bool
    is_measuring: bool
    cause: Cause
    is_named_update: bool
    is_formatting: bool


_codes: dict[int, _Code] = {}


def read_stack(frame: FrameType | None) -> Stack:
    places: list[Place] = []
    causes: set[Cause] = set()
    wrapper, update_code, may_write = None, 0, True
    while frame is not None:
        code, is_users, is_measuring, cause, is_named_update, is_formatting = _codes.get(
            id(frame.f_code)
        ) or _learn(frame)
        if not is_measuring:
            if not places or (is_users and len(places) <= _USERS_CALLERS):
                line = frame.f_lineno or code.co_firstlineno
                if may_write and is_users and _is_writing(code.co_filename, line):
                    cause = "logging"
                places.append(Place(code.co_qualname, code.co_filename, line, is_users))
            may_write = is_formatting  # What the user's line called may be a part of writing.
            if wrapper is None:  # What calls an environment is not what the environment does.
                causes.add("" if cause != "logging" and places[0].is_users else cause)
                update_code = update_code or (id(code) if is_named_update else 0)
        elif code.co_name == "_on_tick":  # All so far was our own sampling.
            places, causes, may_write = [], set(), True
        elif wrapper is None and id(code) in hooks.CODES:
            wrapper = _wrapper_name(frame.f_locals.get("self")) if places else ""
        frame = frame.f_back
    cause = next((each for each in _CAUSES if each in causes), "")
    return Stack(tuple(places), cause, wrapper or "", update_code)


def _learn(frame: FrameType) -> _Code:
    code, file = frame.f_code, frame.f_code.co_filename
    name = f"{frame.f_globals.get('__name__')}:{code.co_qualname}"
    is_users = not file.startswith(_NOT_THE_USERS) and "-packages" not in file
    causes = (cause for cause, pattern in _CAUSES.items() if pattern.match(name))
    cause: Cause = "" if is_users else next(causes, "")
    is_named_update = (is_users or name == "torch.autograd:backward") and bool(
        _UPDATE_NAME.fullmatch(code.co_name)
    )
    if len(_codes) >= _MAX_CODES:
        _codes.clear()
    known = _codes[id(code)] = _Code(
        code,
        is_users,
        file.startswith(_MEASURING),
        cause,
        is_named_update,
        bool(_FORMATS.match(name)),
    )
    return known


@functools.lru_cache(maxsize=4096)
def _is_writing(file: str, line: int) -> bool:
    """`print` and a file's methods have no frames, so only the line's text tells."""
    return bool(_WRITES.search(linecache.getline(file, line).partition("#")[0]))


def _wrapper_name(env: Any) -> str:
    names = (each.__name__ for each in type(env).__mro__)
    is_wrapper = any(name.endswith(("Wrapper", "TransformedEnv")) for name in names)
    return type(env).__name__ if is_wrapper else ""
