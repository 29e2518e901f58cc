"""Send the user's own Python files to a node that may share no disk with the driver."""

import contextlib
import importlib.resources
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.base.variables import environment_variables
from paceline.base.version import __version__
from paceline.collection.ray.cluster import users_home
from paceline.settings import references

MAX_BYTES = 32 * 1024 * 1024
# WANDB_API_KEY is left out on purpose: a node uses its own key.
_FORWARDED_VARIABLES = ("WANDB_MODE", "WANDB_ENTITY", "WANDB_BASE_URL", "WANDB_ERROR_REPORTING")
_INSTALL_FOLDER_NAMES = {"site-packages", "dist-packages"}


class CodeBundle(NamedTuple):
    """What a node needs from the driver in order to run the user's code."""

    version: str
    """The driver's version of paceline, which the node must have too."""
    files: dict[str, bytes]
    """The source of each module that is imported but not installed, by its absolute path."""
    search_path: list[str]
    """The entries of the driver's `sys.path` that lead to those files."""
    variables: dict[str, str]
    """The environment variables that the driver passes on."""

    @classmethod
    def pack(cls) -> "CodeBundle":
        """On the driver, gather the user's modules that have been imported so far."""
        paths = _users_files()
        size = sum(path.stat().st_size for path in paths)
        if size > MAX_BYTES:
            raise InputError(
                f"Your own modules take {size:,} bytes, and at most {MAX_BYTES:,} are sent to Ray. "
                "Install them as a package on every node."
            )
        files = {str(path): path.read_bytes() for path in paths}
        parents = {parent for path in paths for parent in path.parents}
        folders = [Path(entry).absolute() for entry in sys.path]
        search_path = [str(folder) for folder in folders if folder in parents]
        variables = {name: os.environ[name] for name in _FORWARDED_VARIABLES if name in os.environ}
        return cls(__version__, files, search_path, variables)

    @contextlib.contextmanager
    def unpacked(self, scratch: Path) -> Iterator[None]:
        """On a node, let the processes that start in this block import the user's modules.

        If the node has the same files at the same paths, those are used. Otherwise copies are
        written under `scratch`.
        """
        if self.version != __version__:
            raise InputError(f"A node has paceline {__version__}, and the driver {self.version}.")
        has_files = all(_has_content(Path(name), source) for name, source in self.files.items())
        variables = self.variables | users_home()
        if not has_files:
            variables[references.COPIES] = str(scratch)
        with environment_variables(variables):
            folders = self.search_path if has_files else self._write_copies()
            old_search_path = sys.path.copy()
            sys.path[:0] = folders
            try:
                yield
            finally:
                sys.path[:] = old_search_path  # Ray reuses this process for other tasks.

    def _write_copies(self) -> list[str]:
        """Write the files under the folder in `references.COPIES`, and return their search path."""
        for name, source in self.files.items():
            write_atomically(references.copy_of(Path(name)), source)
        return [str(references.copy_of(Path(folder))) for folder in self.search_path]


def _users_files() -> list[Path]:
    """Return the source files of the imported modules that are not installed."""
    paths = set()
    for module in list(sys.modules.values()):
        # Reading `__dict__` avoids the `__getattr__` of a module that loads lazily.
        file_name = str(getattr(module, "__dict__", {}).get("__file__"))
        if file_name.endswith(".py"):
            paths.add(Path(file_name).absolute())
    # paceline itself is outside site-packages if it is installed in editable mode.
    own_package = Path(str(importlib.resources.files("paceline")))
    system_folders = (Path(sysconfig.get_path("stdlib")), Path(sys.prefix, "bin"), own_package)
    return [path for path in paths if not _is_installed(path, system_folders) and path.is_file()]


def _is_installed(path: Path, system_folders: tuple[Path, ...]) -> bool:
    if _INSTALL_FOLDER_NAMES.intersection(path.parts):
        return True
    return any(path.is_relative_to(folder) for folder in system_folders)


def _has_content(path: Path, source: bytes) -> bool:
    return os.access(path, os.R_OK) and path.read_bytes() == source
