"""Name a function as `module:name` so that a file can hold it, and find it again."""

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
_MARK = "<not repeatable: "
COPIES = "PACELINE_COPIES"
"""On a Ray node, this variable names a folder that holds the driver's files under their paths."""
# The modules that `file.py:name` has run, so that each runs once and keeps its file's name.
_FILES: dict[Path, ModuleType] = {}


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def label(name: str) -> str:
    """An environment's name without the folder of its file."""
    return Path(name).name if ".py:" in name else name


def not_repeatable(description: str) -> str:
    """What a file holds in place of a value that cannot be written down."""
    return f"{_MARK}{description}>"


def is_not_repeatable(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_MARK)


def name_of(function: Any) -> str:
    """`module:name` if another program could import `function` so, or else the mark."""
    name = getattr(function, "__qualname__", type(function).__name__)
    module = sys.modules.get(getattr(function, "__module__", None) or "__main__")
    if module is None or module.__name__ == "__main__" or _follow(module, name) is not function:
        return not_repeatable(name)
    files = [path for path, loaded in _FILES.items() if loaded is module]
    return f"{files[0] if files else module.__name__}:{name}"


def find(reference: str) -> Any:
    """Import what `module:name` or `file.py:name` names. This runs the user's code."""
    place, _, name = reference.rpartition(":")
    module = load_module(place)
    found = _follow(module, name)
    if not callable(found):
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(
            f"{place} has no function or class {name!r}.{did_you_mean(name, functions)}"
        )
    return found


def load_module(place: str) -> ModuleType:
    """Import a module by name, looking in the current folder last, or run a `.py` file."""
    if place.endswith(".py"):
        return _load_file(place)
    if not all(part.isidentifier() for part in place.split(".")):
        raise InputError(f"{place!r} is neither a module's name nor a .py file.")
    _add_to_path(Path.cwd())
    try:
        return importlib.import_module(place)
    except ModuleNotFoundError as error:
        if not f"{place}.".startswith(f"{error.name}."):
            raise  # The module exists, and one of its own imports failed.
        nearby = did_you_mean(place, (path.stem for path in Path.cwd().glob("*.py")))
        raise InputError(
            f"There is no module {place!r}, installed or in the current folder.{nearby}"
        ) from None


def _load_file(given: str) -> ModuleType:
    named = _real(given)
    if named in _FILES:
        return _FILES[named]
    path = copy_of(named) if COPIES in os.environ and copy_of(named).exists() else named
    if not path.is_file():
        nearby = did_you_mean(path.name, (each.name for each in path.parent.glob("*.py")))
        if Path(path.name).is_file():
            nearby = f" If it is now ./{path.name}, name it again, as with --env."
        raise InputError(f"There is no file {given}.{nearby}")
    _add_to_path(path.parent)
    _add_to_path(Path.cwd())
    own_name = path.stem.isidentifier() and path.stem not in sys.modules
    found = importlib.util.find_spec(path.stem) if own_name else None
    own_name = found is not None and found.origin == str(path)
    name = path.stem if own_name else f"_paceline_file_{len(_FILES)}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    _FILES[named] = module
    return module


def _real(file: str) -> Path:
    return as_path(file, "file").resolve()


def copy_of(path: Path) -> Path:
    return Path(os.environ[COPIES], *path.parts[1:])


def _add_to_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _follow(module: ModuleType, name: str) -> Any:
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def portable(name: str) -> str:
    """The name with a file's path made absolute, so that it works from any folder."""
    place, _, last = name.rpartition(":")
    return f"{_real(place)}:{last}" if place.endswith(".py") else name
