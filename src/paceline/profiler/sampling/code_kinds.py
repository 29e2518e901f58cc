"""Classify a function's code: whose it is, and what kind of work it does."""

import opcode
import os
import re
import sys
import sysconfig
from types import CodeType, FrameType
from typing import Any, NamedTuple

from paceline.profiler.hooking import env_packages
from paceline.timing.data.evidence import Cause

_MAX_CACHED_CODES = 20_000

# These are compared with `co_filename`, so they use `os.path`, which normalises nothing.
_PROFILER_FOLDER = os.path.dirname(os.path.dirname(__file__))  # noqa: PTH120
_PACELINE_FOLDER = os.path.dirname(_PROFILER_FOLDER)  # noqa: PTH120
_MEASURING_FOLDERS = (_PROFILER_FOLDER, os.path.join(_PACELINE_FOLDER, "timing"))  # noqa: PTH118
_SCRIPTS_FOLDER = sysconfig.get_path("scripts") + os.sep
_LIBRARY_PREFIXES = (sysconfig.get_path("stdlib"), _SCRIPTS_FOLDER, _PACELINE_FOLDER, "<frozen")

# A frame's cause is the first of these that matches its `module:function`. If the frames of a stack
# have several causes, the stack's is the one that comes first here.
CAUSES: dict[Cause, re.Pattern[str]] = {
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
_FUNCTION_THAT_FORMATS = re.compile(
    r"numpy\.[\w.]*arrayprint:|torch\._tensor:Tensor\.__(repr|format)__"
    r"|(json|pathlib|pickle|gzip|codecs|encodings)[.:]"
)
_NAME_OF_AN_UPDATE = re.compile(
    r"_?(\w+_)?(update|train|learn|optimi[sz]e|backward|backprop|fit|sgd|finish_episode)(_\w+)?"
)


class CodeKind(NamedTuple):
    code: CodeType
    """Keeping the code object alive stops another from taking its id."""
    is_users: bool
    is_measuring: bool
    """Whether it is part of paceline's own measuring, which stacks leave out."""
    cause: Cause
    is_named_like_update: bool
    is_formatting: bool
    """Whether it turns values into text or bytes, as printing and saving do."""
    library_name: str
    """Its package and its qualified name, such as `pandas.NDFrame.describe`."""
    entry_offset: int
    """The offset of the instruction with which its own work begins."""
    env_packages: tuple[str, ...]
    """The packages of environments that were known when it was classified."""


_kinds: dict[int, CodeKind] = {}
"""A cache, by the id of the code object."""


def kind_of(frame: FrameType) -> CodeKind:
    return kind_of_code(frame.f_code, frame.f_globals)


def kind_of_code(code: CodeType, module_variables: dict[str, Any]) -> CodeKind:
    kind = _kinds.get(id(code))
    if kind is None or kind.env_packages is not env_packages.prefixes:
        if len(_kinds) >= _MAX_CACHED_CODES:
            _kinds.clear()
        kind = _kinds[id(code)] = _classify(code, str(module_variables.get("__name__")))
    return kind


def _classify(code: CodeType, module: str) -> CodeKind:
    file = code.co_filename
    name = f"{module}:{code.co_qualname}"
    is_installed = file.startswith(_LIBRARY_PREFIXES) or "-packages" in file
    # Code that a library generates, such as a dataclass's `__init__`, has a file like `<string>`.
    is_generated = file.startswith("<") and module != "__main__"
    is_env_package = f"{module}.".startswith(env_packages.prefixes)
    is_program = module.partition(".")[0] == _program_package()
    is_users = (is_env_package or is_program or not is_installed) and not is_generated
    matching_causes = (cause for cause, pattern in CAUSES.items() if pattern.match(name))
    may_be_update = (is_users and not is_installed) or name == "torch.autograd:backward"
    return CodeKind(
        code,
        is_users=is_users,
        is_measuring=file.startswith(_MEASURING_FOLDERS),
        cause="" if is_users else next(matching_causes, ""),
        is_named_like_update=may_be_update and bool(_NAME_OF_AN_UPDATE.fullmatch(code.co_name)),
        is_formatting=bool(_FUNCTION_THAT_FORMATS.match(name)),
        library_name=f"{module.partition('.')[0]}.{code.co_qualname}",
        entry_offset=2 * code.co_code[::2].find(opcode.opmap["RESUME"]),
        env_packages=env_packages.prefixes,
    )


def _program_package() -> str | None:
    """The package of a program that was run with -m. Its code counts as the user's."""
    package = sys.orig_argv[2].partition(".")[0] if sys.orig_argv[1:2] == ["-m"] else None
    return None if package == "paceline" else package
