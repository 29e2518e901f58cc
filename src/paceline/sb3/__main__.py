"""`python -m paceline.sb3`: run a program with the drop-ins in place of SB3's classes."""

import importlib.abc
import importlib.util
import runpy
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import paceline.sb3
from paceline.base.text import printable

_USAGE = """Usage: python -m paceline.sb3 SCRIPT [ARGUMENTS]
       python -m paceline.sb3 -m MODULE [ARGUMENTS]

Run a Stable-Baselines3 program unchanged, with paceline's drop-ins in place of PPO, SAC, TD3, DQN
and MaskablePPO.

Example: python -m paceline.sb3 -m rl_zoo3.train --algo sac --env Pendulum-v1"""
_EXIT_BAD_INPUT = 2
_CLASSES_BY_PACKAGE = {
    "stable_baselines3": ("PPO", "SAC", "TD3", "DQN"),
    "sb3_contrib": ("MaskablePPO",),
}


class _ReplaceOnImport(importlib.abc.MetaPathFinder):
    """Replaces a package's classes as soon as the program has imported it."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _CLASSES_BY_PACKAGE:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is not None:
            loader: Any = spec.loader
            run_package = loader.exec_module

            def run_and_replace(module: ModuleType) -> None:
                run_package(module)
                _replace_classes(name)

            loader.exec_module = run_and_replace
        return spec


def _replace_classes(package: str) -> None:
    """Put each drop-in in the module that defines its base class, and in the packages above."""
    drop_ins = {name: getattr(paceline.sb3, name) for name in _CLASSES_BY_PACKAGE[package]}
    for name, drop_in in drop_ins.items():
        module_name = drop_in.__bases__[-1].__module__
        while module_name:
            setattr(sys.modules[module_name], name, drop_in)
            module_name = module_name.rpartition(".")[0]


def _can_run_module(name: str) -> bool:
    """This imports the packages above the module, which is why it comes after the hook."""
    if not all(map(str.isidentifier, name.split("."))):
        return False
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The package exists, and one of its own imports failed.
        return False
    if spec is None or spec.submodule_search_locations is None:
        return spec is not None
    return _can_run_module(f"{name}.__main__")


def _refuse(problem: str) -> int:
    print(f"Error: {printable(problem)}\n\n{_USAGE}", file=sys.stderr)
    return _EXIT_BAD_INPUT


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    is_module = arguments[:1] == ["-m"]
    program = arguments[1:] if is_module else arguments
    if not program:
        return _refuse("Name the script or the module to run.")
    name = program[0]
    sys.meta_path.insert(0, _ReplaceOnImport())
    sys.argv[:] = program
    if is_module:
        if not _can_run_module(name):
            return _refuse(f"There is no module {name!r} to run.")
        runpy.run_module(name, run_name="__main__", alter_sys=True)
        return 0
    if not Path(name).is_file():
        return _refuse(f"There is no file {name}.")
    if not sys.flags.safe_path:  # Python starts a script's path with its folder, and not with ours.
        sys.path[0] = str(Path(name).resolve().parent)
    runpy.run_path(str(Path(name).absolute()), run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
