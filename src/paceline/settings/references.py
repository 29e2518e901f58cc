"""References such as `module:name` or `file.py:name`, by which a file can name a function.

A value that no reference can name, such as a lambda, is stored as a "not repeatable" placeholder.
"""

import importlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from paceline.base.errors import InputError, did_you_mean
from paceline.base.paths import as_path

_REFERENCE = re.compile(r"(.+\.py|[^\W\d][\w.]*):[^\W\d][\w.]*")
_PLACEHOLDER_PREFIX = "<not repeatable: "
UNITY = "unity:"
UNITY_EDITOR = "unity:editor"
COPIES = "PACELINE_COPIES"
"""On a Ray node, this environment variable names the folder with copies of the driver's files."""
# The module of each file that a reference has loaded. With this, a file runs only once, and
# `reference_to` can name its functions by the file's path.
_LOADED_FILES: dict[Path, ModuleType] = {}


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def is_unity(env: object) -> bool:
    """Whether `env` is `unity:BUILD` or `unity:editor`.

    A module that is itself called `unity` keeps its names. A build then needs `./` before its own.
    """
    if not isinstance(env, str) or not env.startswith(UNITY):
        return False
    target = env.removeprefix(UNITY)
    if env == UNITY_EDITOR or target.startswith((".", "~")) or Path(target).is_absolute():
        return True
    spec = importlib.util.find_spec("unity")
    is_installed = spec is not None and spec.origin is not None  # A mere folder has no origin.
    return not (is_installed or Path("unity.py").is_file() or Path("unity/__init__.py").is_file())


def unity_build(path: str) -> str:
    """The name of the build at `path`, which works from any folder."""
    if not path.strip():
        raise InputError(f"Name the build too, as in {UNITY}builds/3DBall, or use {UNITY_EDITOR}.")
    # A link is not followed, since a player looks for its data beside the name that it runs under.
    return f"{UNITY}{as_path(path, 'The build').absolute()}"


def label(name: str) -> str:
    """Shorten an environment's name for display: `/home/me/sim.py:Rover` gives `sim.py:Rover`."""
    if is_unity(name):
        return UNITY + Path(name.removeprefix(UNITY)).name
    return Path(name).name if ".py:" in name else name


def not_repeatable(description: str) -> str:
    """The placeholder that is stored instead of a value that a file cannot hold."""
    return f"{_PLACEHOLDER_PREFIX}{description}>"


def is_not_repeatable(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_PLACEHOLDER_PREFIX)


def reference_to(function: Any) -> str:
    """The reference by which another program can import `function`, or else a placeholder."""
    name = getattr(function, "__qualname__", type(function).__name__)
    module = sys.modules.get(getattr(function, "__module__", None) or "__main__")
    if module is None or module.__name__ == "__main__":
        return not_repeatable(name)
    if _get_attribute(module, name) is not function:
        return not_repeatable(name)
    files = [path for path, loaded in _LOADED_FILES.items() if loaded is module]
    return f"{files[0] if files else module.__name__}:{name}"


def find(reference: str) -> Any:
    """Import what `module:name` or `file.py:name` names. This runs the user's code."""
    source, _, name = reference.rpartition(":")
    module = load_module(source)
    found = _get_attribute(module, name)
    if not callable(found):
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(
            f"{source} has no function or class {name!r}.{did_you_mean(name, functions)}"
        )
    return found


def load_module(source: str) -> ModuleType:
    """Import a module by name, looking in the current folder last, or run a `.py` file."""
    if source.endswith(".py"):
        return _load_file(source)
    if not all(part.isidentifier() for part in source.split(".")):
        raise InputError(f"{source!r} is neither a module's name nor a .py file.")
    _add_to_path(Path.cwd())
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise  # The module exists, and one of its own imports failed.
        hint = did_you_mean(source, (path.stem for path in Path.cwd().glob("*.py")))
        raise InputError(
            f"There is no module {source!r}, installed or in the current folder.{hint}"
        ) from None


def _load_file(given: str) -> ModuleType:
    original = _resolve(given)
    if original in _LOADED_FILES:
        return _LOADED_FILES[original]
    has_copy = COPIES in os.environ and copy_of(original).exists()
    path = copy_of(original) if has_copy else original
    if not path.is_file():
        hint = did_you_mean(path.name, (each.name for each in path.parent.glob("*.py")))
        if Path(path.name).is_file():
            hint = f" If it is now ./{path.name}, name it again, as with --env."
        raise InputError(f"There is no file {given}.{hint}")
    _add_to_path(path.parent)
    _add_to_path(Path.cwd())
    name = _module_name(path)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    _LOADED_FILES[original] = module
    return module


def _module_name(path: Path) -> str:
    """The file's own name if `import` would load this very file by it, or else a unique name."""
    if path.stem.isidentifier() and path.stem not in sys.modules:
        spec = importlib.util.find_spec(path.stem)
        if spec is not None and spec.origin == str(path):
            return path.stem
    return f"_paceline_file_{len(_LOADED_FILES)}"


def _resolve(file: str) -> Path:
    return as_path(file, "file").resolve()


def copy_of(path: Path) -> Path:
    """Where a Ray node keeps its copy of the driver's file at the absolute `path`."""
    return Path(os.environ[COPIES], *path.parts[1:])


def _add_to_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _get_attribute(module: ModuleType, name: str) -> Any:
    """Look up a dotted name such as `Class.method`. Return None if there is no such attribute."""
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def with_absolute_path(name: str) -> str:
    """Make the path in `file.py:name` or `unity:BUILD` absolute, to work from any folder."""
    if is_unity(name):
        return UNITY_EDITOR if name.lower() == UNITY_EDITOR else unity_build(name[len(UNITY) :])
    source, _, attribute = name.rpartition(":")
    return f"{_resolve(source)}:{attribute}" if source.endswith(".py") else name


UNKNOWN_ENV = not_repeatable("an SB3 model does not name its environment")
"""This is stored as the environment of a model that was converted without one."""
